"""A service that streams for each line of input: `MODEL COUNT`. Only its turns know firsttoken."""

import asyncio
import contextlib
import sys

import openai

import firsttoken

#: The seconds after which the program cancels a model's calls. The objective is 2.
PATIENCE = {"hedged": 0.5, "given-up": 2.1, "shown": 4}


async def stream(client, model):
    timeout = 0.3 if model == "timing-out" else None
    chunks = await client.chat.completions.create(
        model=model, messages=[], stream=True, timeout=timeout
    )
    async for chunk in chunks:
        if model == "shown" and chunk.choices and chunk.choices[0].delta.content:
            firsttoken.record_first_word()


async def attempt(client, model, slots):
    async with slots:
        turn = firsttoken.start_turn("/chat") if model == "shown" else contextlib.nullcontext()
        with contextlib.suppress(Exception), turn:
            await asyncio.wait_for(stream(client, model), PATIENCE.get(model))


async def main():
    client, slots = openai.AsyncOpenAI(max_retries=0), asyncio.Semaphore(10)
    while line := await asyncio.to_thread(sys.stdin.readline):
        model, count = line.split()
        await asyncio.gather(*(attempt(client, model, slots) for _ in range(int(count))))
        print("done", flush=True)


asyncio.run(main())
