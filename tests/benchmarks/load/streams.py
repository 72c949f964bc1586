"""Many streams at once, or one very long one, through OpenAI's SDK. Prints what it saw as JSON."""

import asyncio
import contextlib
import gc
import json
import resource
import ssl
import sys
import threading
import time
import urllib.request
from collections import Counter

import openai
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from firsttoken import OpenAIInstrumentor
from tests.benchmarks.server import allow_many_sockets
from tests.contract.driver import MESSAGES
from tests.support.telemetry import COMPLETE, Telemetry, event

# Of every 25 streams, one ends in each of these ways, and the rest complete.
BAD_ENDINGS = ("closed", "abandoned", "cancelled", "truncated", "error")
TLS = ssl.create_default_context()


def ending_of(number):
    return BAD_ENDINGS[number % 25] if number % 25 < len(BAD_ENDINGS) else "complete"


def request(number, parent):
    ending = ending_of(number)
    sent = ending if ending in ("complete", "truncated", "error") else "hang"
    # The seed lands on our span, and says whose child that has to be.
    seed = parent.get_span_context().span_id % 2**62
    return {"model": f"{sent}:2:0.05", "messages": MESSAGES, "stream": True, "seed": seed}


class Tally(SpanProcessor):
    def __init__(self):
        self.outcomes, self.wrong_parents, self._lock = Counter(), 0, threading.RLock()

    def on_end(self, span):
        if span.instrumentation_scope.name == "firsttoken":
            with self._lock:
                self.outcomes[span.attributes["firsttoken.outcome"]] += 1
                self.wrong_parents += (
                    span.parent.span_id % 2**62 != span.attributes["gen_ai.request.seed"]
                )


class Interrupted(BaseException):
    """What a thread has in place of a cancellation."""


def read_in_thread(client, tracer, number, all_open):
    with (
        contextlib.suppress(openai.APIError, Interrupted),
        tracer.start_as_current_span("request") as parent,
    ):
        stream = client.chat.completions.create(**request(number, parent))
        next(stream)
        if all_open:
            all_open.wait()
        if ending_of(number) == "abandoned":
            return
        with stream:
            if ending_of(number) == "cancelled":
                raise Interrupted
            if ending_of(number) != "closed":
                for _ in stream:
                    pass


async def read_in_task(client, tracer, number, all_open):
    with (
        contextlib.suppress(openai.APIError, asyncio.TimeoutError),
        tracer.start_as_current_span("request") as parent,
    ):
        stream = await client.chat.completions.create(**request(number, parent))
        await anext(stream)
        if all_open:
            await all_open()
        if ending_of(number) == "abandoned":
            return
        async with stream:
            if ending_of(number) == "cancelled":
                await asyncio.wait_for(read_rest(stream), 0.2)
            elif ending_of(number) != "closed":
                await read_rest(stream)


async def read_rest(stream):
    async for _ in stream:
        pass


class Load:
    """Each of `width` readers has a client of its own, and takes every `width`-th stream."""

    def __init__(self, url, tracer, width, note_all_open):
        self.url, self.tracer, self.width, self.note_all_open = url, tracer, width, note_all_open
        self.clients, self.loop = [], asyncio.new_event_loop()

    def _clients(self, kind, http):
        options = {"base_url": self.url, "api_key": "none", "max_retries": 0, "timeout": 300}
        self.clients = self.clients or [
            kind(**options, http_client=http(verify=TLS)) for _ in range(self.width)
        ]
        return self.clients

    def threads(self, numbers):
        barrier = threading.Barrier(self.width, self.note_all_open)

        def reader(client, mine):
            for number in mine:
                read_in_thread(client, self.tracer, number, barrier if number == mine[0] else None)

        clients = self._clients(openai.OpenAI, openai.DefaultHttpxClient)
        running = [
            threading.Thread(target=reader, args=(client, numbers[at :: self.width]))
            for at, client in enumerate(clients)
        ]
        for thread in running:
            thread.start()
        for thread in running:
            thread.join()
        gc.collect()
        time.sleep(0.5)

    def asyncio(self, numbers):
        self.loop.run_until_complete(self._tasks(numbers))

    async def _tasks(self, numbers):
        everyone, waiting = asyncio.Event(), []

        async def all_open():
            waiting.append(None)
            if len(waiting) == self.width:
                self.note_all_open()
                everyone.set()
            await everyone.wait()

        async def reader(client, mine):
            for number in mine:
                await read_in_task(
                    client, self.tracer, number, all_open if number == mine[0] else None
                )

        clients = self._clients(openai.AsyncOpenAI, openai.DefaultAsyncHttpxClient)
        await asyncio.gather(
            *(reader(client, numbers[at :: self.width]) for at, client in enumerate(clients))
        )
        for _ in range(3):
            gc.collect()
            await asyncio.sleep(0.2)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def many(style, url, is_on, streams, width):
    telemetry, provider, tally, most_open = Telemetry(), TracerProvider(), Tally(), []
    provider.add_span_processor(tally)
    if is_on:
        OpenAIInstrumentor().instrument(
            tracer_provider=provider, meter_provider=telemetry.meter_provider
        )
    load = Load(
        url,
        provider.get_tracer("application"),
        width,
        lambda: most_open.append(sum(telemetry.open_streams().values())),
    )
    warm_up, began = max(width, streams // 10), time.monotonic()
    getattr(load, style)(range(warm_up))
    blocks, megabytes = sys.getallocatedblocks(), peak_megabytes()
    getattr(load, style)(range(warm_up, streams))
    found = {
        "streams": streams,
        "seconds": round(time.monotonic() - began),
        "blocks_gained": sys.getallocatedblocks() - blocks,
        "peak_megabytes": [megabytes, peak_megabytes()],
        "connections_after": int(urllib.request.urlopen(url).read()),
    }
    counted = Counter()
    for point in telemetry.points("firsttoken.streams"):
        counted[point.attributes["outcome"]] += point.value
    ours = {
        "open_at_once": max(most_open),
        "open_streams_after": sum(telemetry.open_streams().values()),
        "expected": Counter(map(ending_of, range(streams))),
        "spans": tally.outcomes,
        "counted": counted,
        "wrong_parents": tally.wrong_parents,
    }
    return found | ours if is_on else found


def long(url, chunks):
    telemetry, blocks = Telemetry(), []
    OpenAIInstrumentor().instrument(**telemetry.providers, trace_chunks=True, sample_rate=1)
    client = openai.OpenAI(base_url=url, api_key="none")
    stream = client.chat.completions.create(
        model=f"complete:{chunks}:0", messages=MESSAGES, stream=True
    )
    for number, _ in enumerate(stream, 1):
        if number % (chunks // 10) == 0:
            gc.collect()
            blocks.append(sys.getallocatedblocks())
    span = telemetry.span
    return {
        "total_chunks": event(span, COMPLETE).attributes["total_chunks"],
        "events": len(span.events),
        "dropped_events": span.dropped_events,
        "milestones": [span.events[0].name, span.events[-1].name],
        "blocks_gained": max(blocks) - blocks[0],
    }


if __name__ == "__main__":
    allow_many_sockets()
    style, url, switch, count, width = sys.argv[1:]
    result = (
        long(url, int(count))
        if style == "long"
        else many(style, url, switch == "on", int(count), int(width))
    )
    print(json.dumps(result))
