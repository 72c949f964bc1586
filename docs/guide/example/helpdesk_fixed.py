"""A shop's help desk, after the two fixes that the report asks for."""

import asyncio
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
    orders, articles = await asyncio.gather(load_orders(), search_articles(question))
    system = f"{POLICIES}\nIt is now {datetime.now()}."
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
