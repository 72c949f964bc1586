"""The demo's chat service and its users: an ordinary web application, with no instrumentation.

The demo runs a copy of this file, as `shop.py`.
"""

import asyncio
import json
import socket
import statistics
import threading
import time
import urllib.request
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import openai
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.routing import Route

_USERS = 10
_SECONDS_BETWEEN_USERS = 0.1
# These stand for a database, an index and an API, and only take their time.
_HISTORY_SECONDS, _SEARCH_SECONDS, _TOOL_SECONDS = 0.12, 0.5, 0.2
_TOOLS = [{"type": "function", "function": {"name": "look_up_order", "parameters": {}}}]


def load_history() -> None:
    time.sleep(_HISTORY_SECONDS)


async def search_documents() -> None:
    await asyncio.sleep(_SEARCH_SECONDS)


async def look_up_order() -> None:
    await asyncio.sleep(_TOOL_SECONDS)


def create_app(client: Any, model: str) -> Starlette:
    async def answer(question: str) -> AsyncIterator[str]:
        yield _event(status="Searching")
        await asyncio.to_thread(load_history)
        await client.embeddings.create(model=f"{model}-embedder", input=question)
        await search_documents()
        messages: list[Any] = [{"role": "user", "content": question}]
        while messages[-1]["role"] != "assistant":
            reply = {"role": "assistant"}
            async for chunk in await client.chat.completions.create(
                model=model, messages=messages, tools=_TOOLS, stream=True
            ):
                if text := chunk.choices[0].delta.content:
                    yield _event(text=text)
                elif calls := chunk.choices[0].delta.tool_calls:
                    reply = {"role": "tool", "tool_call_id": calls[0].id, "content": "Shipped"}
            if reply["role"] == "tool":
                await look_up_order()
            messages.append(reply)

    async def chat(request: Request) -> StreamingResponse:
        question = (await request.body()).decode()
        return StreamingResponse(answer(question), media_type="text/event-stream")

    return Starlette(routes=[Route("/chat", chat, methods=["POST"])])


def _event(**data: str) -> str:
    return f"data: {json.dumps(data)}\n\n"


def _wait_of_user(url: str, number: int) -> float:
    time.sleep(number * _SECONDS_BETWEEN_USERS)
    start = time.perf_counter()
    with urllib.request.urlopen(url, b"Where is my order?") as response:
        next(line for line in response if b'"text"' in line)
        seconds = time.perf_counter() - start
        response.read()
    return seconds


def serve_some_users(model_url: str, model: str) -> None:
    client = openai.AsyncOpenAI(base_url=f"{model_url}/v1", api_key="none")
    _ = client.chat.completions, client.embeddings  # The SDK loads these when they are first used.
    server = uvicorn.Server(uvicorn.Config(create_app(client, model), log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/chat"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while thread.is_alive() and not server.started:
            time.sleep(0.01)
        with ThreadPoolExecutor(_USERS) as users:
            waits = list(users.map(_wait_of_user, [url] * _USERS, range(_USERS)))
        server.should_exit = True
        thread.join()
    print(
        f"\n{_USERS} users asked a chat service that searches, calls a tool and then answers.\n"
        f"By their own stopwatches, the median wait for the first word was "
        f"{statistics.median(waits):.2f} s."
    )
