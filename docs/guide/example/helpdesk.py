"""A shop's help desk, which keeps its users waiting longer than it has to."""

import json
from datetime import datetime

import openai
from starlette.applications import Starlette
from starlette.responses import StreamingResponse
from starlette.routing import Route
from store import POLICIES, load_orders, search_articles

import firsttoken

client = openai.AsyncOpenAI()


async def answer(question, plan):
    orders = await load_orders()
    articles = await search_articles(question)
    system = f"It is now {datetime.now()}.\n{POLICIES}"
    with firsttoken.labels(plan=plan):
        stream = await client.chat.completions.create(
            model="gpt-4o",
            messages=[
                {"role": "system", "content": system},
                {"role": "user", "content": f"{orders}\n{articles}\n{question}"},
            ],
            stream=True,
            stream_options={"include_usage": True},
        )
    async for chunk in stream:
        if chunk.choices and (text := chunk.choices[0].delta.content):
            yield f"data: {json.dumps({'text': text})}\n\n"


async def chat(request):
    body = await request.json()
    return StreamingResponse(answer(body["question"], body["plan"]), media_type="text/event-stream")


app = Starlette(routes=[Route("/chat", chat, methods=["POST"])])
