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
from tests.benchmarks.cost.counting import SPANS, histogram_samples
from tests.benchmarks.cost.feeds import LONG, SDK_OF, SHORT, Feed, replay_in_litellm
from tests.benchmarks.cost.floor import Floor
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
        self.drains = dict.fromkeys(self.feeds, drain)

    async def start(self, models_built):
        if self.sdk == "litellm":
            replay_in_litellm(self.feeds["litellm", False])
        self.contender.switch_on(self.sdk)
        for feed in self.feeds.values():
            # Clients that were made before the switch would escape some of the peers.
            feed.renew_client(reuse_models=not models_built)
            for _ in range(30):
                await drain(feed, 20)
        if self.contender.is_floor:
            await self._become_floor()
        gc.collect()
        gc.freeze()

    async def _become_floor(self):
        for key, feed in self.feeds.items():
            floors = {words: Floor() for words in (SHORT, LONG)}
            for words, floor in floors.items():
                with floor.noting():
                    await drain(feed, words)
            self.drains[key] = lambda feed, words, floors=floors: floors[words].drain(feed, words)
        self.contender.instrumentor(self.sdk).uninstrument()
        for feed in self.feeds.values():
            feed.renew_client(reuse_models=True)

    async def cpu(self, api, is_async, words, calls):
        """The seconds of CPU for each call."""
        feed, drain = self.feeds[api, is_async], self.drains[api, is_async]
        for _ in range(2):  # The last worker has left the processor's caches full of its own.
            await drain(feed, SHORT)
        began = time.thread_time()
        for _ in range(calls):
            await drain(feed, words)
        return (time.thread_time() - began) / calls

    async def output(self, api, is_async):
        """The spans and the histogram samples that one short call gives."""
        before = SPANS.ended, histogram_samples()
        await self.drains[api, is_async](self.feeds[api, is_async], SHORT)
        return SPANS.ended - before[0], histogram_samples() - before[1]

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

    async def on_over_off(self, is_async, words, rounds):
        """The SDK's seconds for a call; and for each round, the CPU with us over the CPU without.

        With no `words`, the call does not stream.
        """
        feed, instrumentor = self.feeds["chat", is_async], self.contender.instrumentor("openai")

        async def seconds(words):
            began = time.thread_time()
            if words:
                await drain(feed, words)
            elif is_async:
                await feed.open(0, stream=False)
            else:
                feed.open(0, stream=False)
            return time.thread_time() - began

        async def after(switch):
            switch()
            feed.renew_client()
            # Patching a class makes Python specialise its code anew, over the next few calls.
            for _ in range(30):
                await seconds(min(words, SHORT))
            return statistics.median([await seconds(words) for _ in range(1 if words else 21)])

        async def pair():
            return await after(instrumentor.uninstrument), await after(instrumentor.instrument)

        found = [[await pair() for _ in range(21)] for _ in range(rounds)]
        bare = statistics.median(off for pairs in found for off, _ in pairs)
        return bare, [statistics.median(on / off for off, on in pairs) for pairs in found]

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
