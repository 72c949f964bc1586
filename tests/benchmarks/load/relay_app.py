"""A service that relays a model's stream to its client. It knows nothing of firsttoken."""

import os

import openai
from fastapi import FastAPI
from fastapi.responses import StreamingResponse

app = FastAPI()
client = openai.AsyncOpenAI(base_url=os.environ["MODEL_URL"], api_key="none")


@app.get("/{how}/{model}")
async def relay(how: str, model: str):
    ask = {"model": model, "messages": [{"role": "user", "content": "hi"}], "stream": True}

    async def raw():
        async with client.chat.completions.with_streaming_response.create(**ask) as response:
            async for piece in response.iter_bytes():
                yield piece

    async def parsed():
        async with await client.chat.completions.create(**ask) as stream:
            async for chunk in stream:
                yield chunk.to_json()

    return StreamingResponse(raw() if how == "raw" else parsed())
