"""What sampling steps costs: a waiting turn, many at once, and a request that is not sampled.

The applications are called in this process, with no server. Each figure is the CPU time of the
whole process with steps less that without, the least of several rounds that take turns.
"""

import asyncio
import os
import time

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider

import firsttoken
from firsttoken.cli.terminal import table
from firsttoken.turns.steps import recordings

PROVIDERS = {
    "tracer_provider": TracerProvider(),
    "meter_provider": MeterProvider([InMemoryMetricReader()]),
}
START = {"type": "http.response.start", "status": 200, "headers": []}
WORDS = ["The", " capital", " of", " France", " is", " Paris", ",", " on", " the", " Seine."]


async def send(message):
    pass


async def search(seconds):
    await asyncio.sleep(seconds)


async def application(scope, receive, send):
    scope["path_template"] = scope["route_of_this_path"]
    await send(START)
    if seconds := scope["wait"]:
        await asyncio.gather(search(seconds), search(seconds / 2))
        for word in firsttoken.observe(WORDS, **PROVIDERS):
            await send({"type": "http.response.body", "body": word.encode(), "more_body": True})
    await send({"type": "http.response.body", "body": b""})


async def request(app, route, wait=0.0, path=None):
    scope = {"type": "http", "method": "GET", "path": path or route, "wait": wait}
    await app({**scope, "route_of_this_path": route}, None, send)


async def with_steps(setting):
    os.environ["FIRSTTOKEN_STEPS"] = setting
    app = firsttoken.ASGITurnMiddleware(application, **PROVIDERS)
    await request(app, "/chat", 0.1)
    return app


async def added(apps, load, rounds):
    found = [[] for _ in apps]
    for _ in range(rounds):
        for times, app in zip(found, apps, strict=True):
            began = time.process_time()
            await load(app)
            times.append(time.process_time() - began)
    return min(found[1]) - min(found[0])


async def unsampled(app, route, path):
    """Against a request for which steps are not even considered."""

    async def load(begin):
        recordings.begin = begin
        for number in range(2000):
            await request(app, route, path=path.format(number))

    begin = recordings.begin
    await load(begin)
    return await added([lambda turn: None, begin], load, 25) / 2000


async def while_waiting(apps, turns):
    """The share of a core while so many turns wait, less what starting and ending them takes."""

    async def share(app):
        waiting = asyncio.gather(*(request(app, "/chat", 4.0) for _ in range(turns)))
        await asyncio.sleep(0.8)
        began, began_at = time.process_time(), time.perf_counter()
        await asyncio.sleep(1.0)
        found = (time.process_time() - began) / (time.perf_counter() - began_at)
        await waiting
        return found

    without, with_them = [await share(app) for app in apps]
    return with_them - without


async def main():
    apps = await with_steps("false"), await with_steps("true")
    rows = []
    for users, wait, times in ((1, 0.1, 5), (1, 1.0, 1), (20, 0.1, 5)):

        async def load(app, users=users, wait=wait, times=times):
            for _ in range(times):
                await asyncio.gather(*(request(app, "/chat", wait) for _ in range(users)))

        seconds = await added(apps, load, 3) / (users * wait * times / 0.1)
        name = f"each 100 ms of a wait of {wait:g} s, {users} at a time"
        rows.append((name, f"{seconds * 1e3:.2f} ms"))
    for turns in (50, 1000):
        rows.append(
            (f"{turns:,} turns that wait", f"{await while_waiting(apps, turns):.1%} of a core")
        )
    for route, path in (("/health", "/health"), ("/items/{id}", "/items/{}")):
        seconds = await unsampled(apps[1], route, path)
        rows.append((f"a request to {route}, not sampled", f"{seconds * 1e6:.2f} µs"))
    print(table([("steps add to", "CPU"), *rows], right_aligned=(1,)))


asyncio.run(main())
