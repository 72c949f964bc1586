"""The calls that a program makes beside another tool, and the ways in which it ends them."""

import asyncio
import contextlib
from functools import partial

from tests.contract.driver import MESSAGES, Driver
from tests.contract.drivers import anthropic, litellm, openai
from tests.support.script import MODEL, Failure, Finish, Opening, Text, Usage, answer, words
from tests.support.sdks import anthropic_client, openai_client
from tests.support.server import Cut, Gate, Pause, refusal
from tests.support.wires import ChatWire, MessagesWire

PAUSE = 0.03
LONG = 3000


def _within(manager):
    with manager as stream:
        yield from stream


async def _async_within(manager):
    async with manager as stream:
        async for item in stream:
            yield item


def _helper(sdk, is_async, url):
    if sdk == "openai":
        resource = openai_client(url, is_async).chat.completions
    else:
        resource = anthropic_client(url, is_async).messages
    manager = resource.stream(model=MODEL, messages=MESSAGES, max_tokens=50)
    return (_async_within if is_async else _within)(manager)


_HELPERS = [
    Driver(f"{sdk}-helper", sdk, "", wire, partial(_helper, sdk, is_async), is_async, sdk)
    for sdk, wire in (("openai", ChatWire), ("anthropic", MessagesWire))
    for is_async in (False, True)
]
DRIVERS = {
    f"{driver.name}/{'async' if driver.is_async else 'sync'}": driver
    for driver in (*openai.DRIVERS, *anthropic.DRIVERS, *litellm.DRIVERS, *_HELPERS)
}


async def complete(begin):
    await (await begin(Opening(), Pause(PAUSE), *words(), Finish(Usage()))).read_all()


async def long(begin):
    await (await begin(*answer(LONG))).read_all()


async def _half_read(begin):
    reader = await begin(Opening(), *words(), Text("last"), Gate())
    await reader.read_past("last")
    return reader


async def closed(begin):
    reader = await _half_read(begin)
    # Some tools give the program an object that cannot be closed.
    with contextlib.suppress(StopIteration):
        await reader.close()


async def dropped(begin):
    await _half_read(begin)


async def cancelled(begin):
    waiting = asyncio.Event()

    async def read():
        reader = await _half_read(begin)
        waiting.set()
        await reader.read_all()

    task = asyncio.create_task(read())
    await asyncio.wait([task, asyncio.create_task(waiting.wait())], return_when="FIRST_COMPLETED")
    task.cancel()
    await task


async def failed(begin):
    await (await begin(Opening(), *words(), Failure())).read_all()


async def cut(begin):
    await (await begin(Opening(), *words(), Cut())).read_all()


async def refused(begin):
    await (await begin(response=refusal(400))).read_all()


ENDINGS = {
    ending.__name__: ending
    for ending in (complete, long, closed, dropped, cancelled, failed, cut, refused)
}
#: Streams that are read to their end after a change to the set-up, in this order.
CHANGES = ("unsampled", "without_us", "without_peer")


def scenes_of(setup):
    """Names such as `openai-chat/async/closed`, in the order in which they are played."""
    return [
        f"{api}/{way}/{ending}"
        for ending in (*ENDINGS, *CHANGES)
        for api in setup.apis
        for way in ("sync", "async")
        if (way, ending) != ("sync", "cancelled")
        and (ending != "long" or _is_read_at_length(setup, api, way))
    ]


def _is_read_at_length(setup, api, way):
    """Long streams take most of the time, and LiteLLM's sync ones far the most."""
    if api.startswith("litellm"):
        return (api, way) == (setup.apis[0], "async")
    return api == setup.apis[0] or (api, way) == ("openai-responses", "sync")
