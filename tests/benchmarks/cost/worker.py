"""One contender on one SDK, in its own process. It answers a JSON line with a JSON line."""

import asyncio
import gc
import json
import sys
import time
import tracemalloc

from tests.benchmarks.cost.contenders import CONTENDERS
from tests.benchmarks.cost.counting import SPANS, histogram_samples
from tests.benchmarks.cost.feeds import SDK_OF, SHORT, Feed, replay_in_litellm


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

    async def start(self):
        if self.sdk == "litellm":
            replay_in_litellm(self.feeds["litellm", False])
        self.contender.switch_on(self.sdk)
        for feed in self.feeds.values():
            # Clients that were made before the switch would escape some of the peers.
            feed.renew_client()
            for _ in range(30):
                await drain(feed, 20)
        gc.collect()
        gc.freeze()

    async def cpu(self, api, is_async, words, calls):
        """The seconds of CPU for each call."""
        feed = self.feeds[api, is_async]
        for _ in range(2):  # The last worker has left the processor's caches full of its own.
            await drain(feed, SHORT)
        began = time.thread_time()
        for _ in range(calls):
            await drain(feed, words)
        return (time.thread_time() - began) / calls

    async def output(self, api, is_async):
        """The spans and the histogram samples that one short call gives."""
        before = SPANS.ended, histogram_samples()
        await drain(self.feeds[api, is_async], SHORT)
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


async def main(name, sdk):
    answers, sys.stdout = sys.stdout, sys.stderr
    worker = Worker(CONTENDERS[name], sdk)
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(await getattr(worker, method)(*arguments)), file=answers, flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
