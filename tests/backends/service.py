"""A service that knows nothing of firsttoken. It streams for each line of input: `MODEL COUNT`."""

import asyncio
import contextlib
import sys

import openai


async def stream(client, model):
    timeout = 0.3 if model == "timing-out" else None
    chunks = await client.chat.completions.create(
        model=model, messages=[], stream=True, timeout=timeout
    )
    async for _ in chunks:
        pass


async def attempt(client, model, slots):
    async with slots:
        with contextlib.suppress(Exception):
            await asyncio.wait_for(stream(client, model), 0.5 if model == "given-up" else None)


async def main():
    client, slots = openai.AsyncOpenAI(max_retries=0), asyncio.Semaphore(10)
    while line := await asyncio.to_thread(sys.stdin.readline):
        model, count = line.split()
        await asyncio.gather(*(attempt(client, model, slots) for _ in range(int(count))))
        print("done", flush=True)


asyncio.run(main())
