"""One contender's copy of the service, with its twenty users. It is a process of its own.

It warms up, says so, and then serves for as many seconds as its next line of input gives.
"""

import asyncio
import gc
import itertools
import json
import sys
import time

import openai
from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse
from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.trace import TracerProvider

from tests.benchmarks.cost.contenders import CONTENDERS, OURS
from tests.benchmarks.cost.counting import METRICS, SPANS
from tests.support.script import Finish, Opening, Text, Usage
from tests.support.wires import ChatWire

USERS, CHUNKS, SEARCH_SECONDS = 20, 300, 0.1
SYSTEM_PROMPT = "".join(f"Rule {n}: keep to the sources, and name them.\n" for n in range(440))
SENTENCE = "The river rises in the hills, and flows north to the sea."
WORDS = itertools.cycle(SENTENCE.split())
ANSWER = [Text(f" {word}") for word in itertools.islice(WORDS, CHUNKS)]
EVENTS = ChatWire.response(Opening(), *ANSWER, Finish(Usage())).body


def model_in_memory():
    httpx = sys.modules.get("httpx2") or sys.modules["httpx"]

    async def events():
        for event in EVENTS:
            await asyncio.sleep(0)  # The users' chunks take turns, as they do from a socket.
            yield event

    def answer(request):
        return httpx.Response(200, headers={"content-type": "text/event-stream"}, content=events())

    http = httpx.AsyncClient(transport=httpx.MockTransport(answer))
    return openai.AsyncOpenAI(api_key="none", base_url="http://127.0.0.1", http_client=http)


def make_service():
    app, client = FastAPI(), model_in_memory()

    async def search():
        await asyncio.sleep(SEARCH_SECONDS)

    async def relay(question):
        await search()
        messages = [{"role": "system", "content": SYSTEM_PROMPT}]
        messages.append({"role": "user", "content": question})
        stream = await client.chat.completions.create(model="m", messages=messages, stream=True)
        async for chunk in stream:
            if chunk.choices and (text := chunk.choices[0].delta.content):
                yield f"data: {json.dumps({'delta': text})}\n\n"

    @app.post("/chat")
    async def chat(request: Request):
        question = (await request.json())["question"]
        return StreamingResponse(relay(question), media_type="text/event-stream")

    return app


def instrumented_service(name):
    """No provider is global, because FastAPI would then add spans of its own for everyone."""
    providers = {"tracer_provider": TracerProvider(), "meter_provider": MeterProvider([METRICS])}
    providers["tracer_provider"].add_span_processor(SPANS)
    contender = CONTENDERS[name]
    if name == OURS:
        import firsttoken

        for each in firsttoken.__all__:
            if each.endswith("Instrumentor"):
                getattr(firsttoken, each)().instrument(**providers)
    if not contender.is_peer:
        return make_service()
    contender.instrumentor("openai").instrument(**providers)
    # By default the middleware also makes a span for each write, which would flatter us.
    return OpenTelemetryMiddleware(make_service(), exclude_spans=["receive", "send"], **providers)


async def ask(app, number):
    body = json.dumps({"question": f"Where does river number {number} rise?"}).encode()
    incoming, writes = [{"type": "http.request", "body": body}], 0

    async def receive():
        return incoming.pop() if incoming else await asyncio.Future()

    async def send(message):
        nonlocal writes
        writes += bool(message.get("body"))

    scope = {"type": "http", "method": "POST", "path": "/chat", "query_string": b""}
    await app({**scope, "headers": [], "asgi": {"spec_version": "2.3"}}, receive, send)
    assert writes == CHUNKS


async def serve(app, seconds):
    """Gives the number of requests. Each user asks again as soon as an answer has ended."""
    deadline, numbers = time.monotonic() + seconds, itertools.count()

    async def user(place):
        await asyncio.sleep(place * SEARCH_SECONDS / USERS)
        while True:
            await asyncio.create_task(ask(app, next(numbers)))
            if time.monotonic() > deadline:
                return

    await asyncio.gather(*map(user, range(USERS)))
    return next(numbers)


async def main(name):
    app = instrumented_service(name)
    for _ in range(2):
        await serve(app, 0)
    gc.collect()
    gc.freeze()
    print("ready", flush=True)
    seconds, spans, began = float(input()), SPANS.ended, time.process_time()
    requests = await serve(app, seconds)
    cpu = time.process_time() - began
    found = {"requests": requests, "cpu": cpu, "spans": SPANS.ended - spans}
    print(json.dumps(found), flush=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
