"""One contender on one SDK, in its own process. It answers a JSON line with a JSON line."""

import asyncio
import gc
import json
import ssl
import statistics
import sys
import time
import tracemalloc

from tests.benchmarks.cost.contenders import CONTENDERS
from tests.benchmarks.cost.counting import SPANS
from tests.benchmarks.cost.feeds import SDK_OF, Feed, replay_in_litellm
from tests.benchmarks.server import allow_many_sockets
from tests.contract.driver import MESSAGES


async def drain(feed, words):
    if feed.is_async:
        async for _ in await feed.open(words):
            pass
    else:
        for _ in feed.open(words):
            pass


class Worker:
    def __init__(self, contender, sdk):
        self.contender, self.sdk = contender, sdk
        self.feeds = {
            (api, is_async): Feed(api, is_async)
            for api in SDK_OF
            if SDK_OF[api] == sdk
            for is_async in (False, True)
        }

    async def start(self, models_built):
        if self.sdk == "litellm":
            replay_in_litellm(self.feeds["litellm", False])
        self.contender.switch_on(self.sdk)
        for feed in self.feeds.values():
            # Clients that were made before the switch would escape some of the peers.
            feed.renew_client(reuse_models=not models_built)
            for _ in range(30):
                await drain(feed, 20)
        gc.collect()
        gc.freeze()

    async def cpu(self, api, is_async, words, calls):
        """The seconds of CPU for each call, and the spans."""
        feed = self.feeds[api, is_async]
        for _ in range(2):  # The last worker has left the processor's caches full of its own.
            await drain(feed, 2)
        spans, began = SPANS.ended, time.thread_time()
        for _ in range(calls):
            await drain(feed, words)
        return (time.thread_time() - began) / calls, (SPANS.ended - spans) / calls

    async def held(self, api, words, streams):
        """The bytes that one open stream holds after `words` chunks."""
        feed, kept = self.feeds[api, False], []
        tracemalloc.start()
        await drain(feed, 20)
        gc.collect()
        before = tracemalloc.get_traced_memory()[0]
        for _ in range(streams):
            stream = feed.open(words + 10)
            kept.append((stream, chunks := iter(stream)))
            for _ in range(words):
                next(chunks)
        gc.collect()
        after = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return (after - before) / streams

    async def among_open(self, streams, words):
        """Seconds of CPU for each stream, with `streams` of them open and read in turn."""
        feed, began = self.feeds["chat", False], time.thread_time()
        for _ in zip(*[iter(feed.open(words)) for _ in range(streams)], strict=True):
            pass
        return (time.thread_time() - began) / streams

    async def not_streaming(self, pairs):
        """For each pair of batches, the CPU with the instrumentor over the CPU without."""
        feed, instrumentor = self.feeds["chat", False], self.contender.instrumentor("openai")

        def batch():
            times = []
            for _ in range(60):
                began = time.thread_time()
                feed.open(0, stream=False)
                times.append(time.thread_time() - began)
            # Patching a class makes Python specialise its code anew, over the next few calls.
            return statistics.median(times[30:])

        ratios = []
        for _ in range(pairs):
            instrumentor.uninstrument()
            feed.renew_client()
            without = batch()
            instrumentor.instrument()
            ratios.append(batch() / without)
        return ratios

    async def over_socket(self, url, streams, words):
        """Seconds of CPU for each chunk, with all of the streams open at once."""
        import openai

        async def read(client):
            ask = {"model": f"complete:{words}:0.05", "messages": MESSAGES, "stream": True}
            return sum([1 async for _ in await client.chat.completions.create(**ask)])

        # A client for every few streams: httpx's pool takes time by the square of its size.
        tls = ssl.create_default_context()
        clients = [
            openai.AsyncOpenAI(
                base_url=url, api_key="none", http_client=openai.DefaultAsyncHttpxClient(verify=tls)
            )
            for _ in range(streams // 10)
        ]
        began = time.process_time()
        chunks = sum(await asyncio.gather(*map(read, clients * 10)))
        spent = time.process_time() - began
        await asyncio.gather(*(client.close() for client in clients))
        return spent / chunks


async def main(name, sdk):
    answers, sys.stdout = sys.stdout, sys.stderr
    worker = Worker(CONTENDERS[name], sdk)
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(await getattr(worker, method)(*arguments)), file=answers, flush=True)


if __name__ == "__main__":
    allow_many_sockets()
    asyncio.run(main(*sys.argv[1:]))
