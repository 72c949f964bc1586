"""What timing turns adds to a request and to a write, beside OpenTelemetry's ASGI middleware.

The applications are called in this process, with no server, so that microseconds can be seen. Each
figure is CPU time, the least of several rounds that take turns.
"""

import asyncio
import json
import time

from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider

import firsttoken
from firsttoken.cli.terminal import table

ROUNDS = 15
PROVIDERS = {
    "tracer_provider": TracerProvider(),
    "meter_provider": MeterProvider([InMemoryMetricReader()]),
}
SCOPE = {"type": "http", "method": "GET", "path": "/", "headers": [], "query_string": b""}
START = {"type": "http.response.start", "status": 200, "headers": []}
START["headers"].append((b"content-type", b"text/event-stream"))
WORDS = ["The", " capital", " of", " France", " is", " Paris", ",", " on", " the", " Seine."] * 2


def body(data, more=True):
    return {"type": "http.response.body", "body": data, "more_body": more}


def event(**data):
    return body(f"data: {json.dumps(data)}\n\n".encode())


async def receive():
    return {"type": "http.request"}


async def send(message):
    pass


async def health(scope, receive, send):
    await send(START)
    await send(body(b"ok", more=False))


def answering(before=(), after=()):
    """It writes `before` once the model has text, then the answer, and then `after`."""
    frames = [event(delta=word) for word in WORDS]

    async def application(scope, receive, send):
        await send(START)
        for number, _ in enumerate(firsttoken.observe(WORDS, **PROVIDERS)):
            for message in () if number else before:
                await send(message)
            await send(frames[number])
        for message in after:
            await send(message)
        await send(body(b"", more=False))

    return application


def ours(application):
    return firsttoken.ASGITurnMiddleware(application, **PROVIDERS)


async def least(applications, requests):
    found = [[] for _ in applications]
    for _ in range(ROUNDS):
        for times, application in zip(found, applications, strict=True):
            began = time.thread_time()
            for _ in range(requests):
                await application(dict(SCOPE), receive, send)
            times.append((time.thread_time() - began) / requests * 1e6)
    return map(min, found)


async def added_by_each(writes, where):
    applications = [answering(), answering(**{where: writes})]
    bare, bare_with, timed, timed_with = await least([*applications, *map(ours, applications)], 2)
    return f"{(timed_with - timed - (bare_with - bare)) / len(writes):.1f}"


async def main():
    theirs = OpenTelemetryMiddleware(health, **PROVIDERS)
    bare, with_us, with_them = await least([health, ours(health), theirs], 200)
    relay, timed = await least([answering(), ours(answering())], 20)
    rows = [
        ("a request with no model call", f"{with_us - bare:.1f}"),
        ("the same, by OpenTelemetry's ASGI middleware", f"{with_them - bare:.1f}"),
        ("ours over theirs", f"{(with_us - bare) / (with_them - bare):.3f}"),
        ("a turn: finding its first word, its span and its metrics", f"{timed - relay:.0f}"),
        ("a write after the first word", await added_by_each([event(delta=" a")] * 2000, "after")),
    ]
    for size in (100, 10_000, 1_000_000, 30_000_000):
        large = event(documents=["The capital is not named here."] * (size // 33))
        name = f"a write of {size:,} bytes before the first word"
        rows.append((name, await added_by_each([large] * 5, "before")))
    print(table([("added to", "µs of CPU"), *rows], right_aligned=(1,)))


asyncio.run(main())
