"""What timing turns adds to a request and to a write, beside OpenTelemetry's ASGI middleware.

The applications are called in this process, with no server, so that microseconds can be seen. Each
figure is the CPU time of the process, which includes our own threads. It is the least of several
rounds that take turns.
"""

import asyncio
import contextlib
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
    return {"type": "http.request", "body": b'{"setting": "dark"}'}


async def send(message):
    pass


async def health(scope, receive, send):
    await send(START)
    await send(body(b"ok", more=False))


async def posted(scope, receive, send):
    await receive()
    await health(scope, receive, send)


def answering(before=(), after=(), content_type=b"text/event-stream"):
    """It writes `before` once the model has text, then the answer, and then `after`."""
    frames = [event(delta=word) for word in WORDS]

    async def application(scope, receive, send):
        await send({**START, "headers": [(b"content-type", content_type)]})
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
            began = time.process_time()
            for _ in range(requests):
                await application(dict(SCOPE), receive, send)
            times.append((time.process_time() - began) / requests * 1e6)
    return map(min, found)


async def added_by(writes, where, content_type=b"text/event-stream"):
    """What the writes cost us in all."""
    applications = [answering(), answering(content_type=content_type, **{where: writes})]
    bare, bare_with, timed, timed_with = await least([*applications, *map(ours, applications)], 2)
    return timed_with - timed - (bare_with - bare)


@contextlib.asynccontextmanager
async def waiting_turns(count):
    """Each has outlived its response and has text, and so looks at all other connections."""
    released, tasks = asyncio.Event(), []

    async def run():
        with firsttoken.start_generation(**PROVIDERS) as generation:
            generation.record_chunk("The")
            await released.wait()

    async def application(scope, receive, send):
        tasks.append(asyncio.create_task(run()))
        await health(scope, receive, send)

    for _ in range(count):
        await ours(application)(dict(SCOPE, method="POST"), receive, send)
    await asyncio.sleep(0)
    yield
    released.set()
    await asyncio.gather(*tasks)


async def share_of_theirs(application):
    theirs = OpenTelemetryMiddleware(application, **PROVIDERS)
    bare, with_us, with_them = await least([application, ours(application), theirs], 200)
    ratio = (with_us - bare) / (with_them - bare)
    return f"{with_us - bare:.1f} µs, {ratio:.3f} of theirs"


def hard_writes():
    snapshot = event(state=[{"page": f"The text {n} is here. " * 40} for n in range(70)])
    yield "200 snapshots of 60 kB", [snapshot] * 200, b"text/event-stream"
    yield "a CSV of 5 MB", [body(b"1,The river,12.5\n" * 3_800)] * 80, b"text/csv"
    yield "5,000 small events", [event(step=f"The {n}") for n in range(5_000)], b"text/event-stream"
    yield "markup", [body(b"<p class='a'>The<b>T</b></p>" * 2_300)] * 50, b"text/html"
    yield "JSON of 30 MB", [event(documents=["The capital."] * 2_000_000)] * 3, b"application/json"
    yield "protobuf", [body(b"\x0a\x05\x0a\x03The" * 9_000)] * 50, b"application/x-protobuf"
    yield "audio", [body(bytes(range(256)) * 16)] * 500, b"audio/mpeg"


async def main():
    rows = [
        ("a GET with no model call", await share_of_theirs(health)),
        ("a POST with no model call", await share_of_theirs(posted)),
    ]
    async with waiting_turns(200):
        rows.append(("a GET, while 200 turns wait", await share_of_theirs(health)))
    relay, timed = await least([answering(), ours(answering())], 20)
    rows.append(("a turn: its first word, its span and its metrics", f"{timed - relay:.0f} µs"))
    later = await added_by([event(delta=" a")] * 2000, "after") / 2000
    rows.append(("a write after the first word", f"{later:.2f} µs"))
    for name, writes, content_type in hard_writes():
        added = await added_by(writes, "before", content_type)
        rows.append((f"before the first word: {name}", f"{added / 1000:.1f} ms"))
    print(table([("added to", "CPU"), *rows], right_aligned=(1,)))


asyncio.run(main())
