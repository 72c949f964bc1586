"""The same scenes with us and without, on every SDK: all that the program can see is compared."""

import asyncio
import contextlib
import copy
import gc
import inspect
import logging
import sys
import time
import warnings
import weakref

import pytest

from tests.contract.test_harmless import _VARIES
from tests.support.script import Opening, Text, answer
from tests.support.server import Gate

# One API for each way in which an SDK's streams are hooked.
APIS = (
    *("openai-chat", "anthropic-messages", "groq", "litellm-openai", "mistral-chat", "cohere-v2"),
    *("google-gemini", "ollama-chat", "watsonx-generate", "bedrock-converse"),
)
pytestmark = [
    pytest.mark.also_in("each-sdk"),
    pytest.mark.drivers(only=lambda driver: driver.name in APIS),
]


def plain(value):
    return _VARIES.sub("", repr(value))


class Program:
    def __init__(self, driver, server):
        self.driver, self.server, self.seen = driver, server, []

    async def tries(self, action):
        """Note what an action gives or raises."""
        try:
            result = action()
            self.seen.append(plain(await result if inspect.isawaitable(result) else result))
        except (Exception, asyncio.CancelledError) as error:
            self.seen.append((type(error), plain(str(error)), type(error.__cause__)))

    async def half_read(self):
        reader = await self.driver.open(self.server, Opening(), Text("w0"), Gate())
        await reader.read_past("w0")
        return reader

    async def notes_connections(self):
        for _ in range(3):
            await asyncio.sleep(0.01)
        self.seen.append(("connections", self.server.connections_held()))


async def breaks_as_its_last_act(program):
    stream = (await program.driver.open(program.server, Opening(), Text("w0"), Gate())).stream
    if program.driver.is_async:
        async for _ in stream:
            break
    else:
        for _ in stream:
            break


async def reads_twice_and_closes_twice(program):
    reader = await program.driver.open(program.server, *answer())
    await program.tries(reader.read_all)
    reader._iterator = None
    await program.tries(reader.read)
    if program.driver.has("close"):
        await program.tries(reader.close)
        await program.tries(reader.close)


async def closes_half_way(program):
    reader = await program.half_read()
    await program.notes_connections()
    if program.driver.has("close"):
        await program.tries(reader.close)
    await program.notes_connections()


async def drops_half_way(program):
    await program.half_read()
    await program.notes_connections()
    gc.collect()
    await program.notes_connections()


async def treats_it_as_something_else(program):
    stream = (await program.driver.open(program.server, *answer())).stream
    program.seen.append(
        (
            type(stream),
            sorted({*dir(stream)} - {"__slotnames__"}),
            getattr(stream, "__qualname__", ""),
        )
    )
    wrong_way = iter if program.driver.is_async else aiter
    for action in (len, lambda s: s[0], lambda s: type(wrong_way(s)), lambda s: type(copy.copy(s))):
        await program.tries(lambda action=action: action(stream))


async def throws_and_sends(program):
    reader = await program.driver.open(program.server, *answer())
    await reader.read_past("w0")
    chunks, prefix = reader._iterator, "a" if program.driver.is_async else ""
    await program.tries(lambda: getattr(chunks, f"{prefix}throw")(ZeroDivisionError("mine")))
    if hasattr(chunks, f"{prefix}send"):
        await program.tries(lambda: getattr(chunks, f"{prefix}send")("more"))


async def reads_from_two_tasks_and_cancels(program):
    if program.driver.is_async:
        reader = await program.half_read()
        first = asyncio.create_task(reader.read_all())
        await asyncio.sleep(0.03)
        await program.tries(lambda: asyncio.wait_for(reader.read(), 0.1))
        first.cancel()
        await program.tries(lambda: first)
        await program.notes_connections()


async def never_awaits(program):
    if program.driver.is_async:
        program.driver.call(program.server.url)


SCENES = (
    breaks_as_its_last_act,
    reads_twice_and_closes_twice,
    closes_half_way,
    drops_half_way,
    treats_it_as_something_else,
    throws_and_sends,
    reads_from_two_tasks_and_cancels,
    never_awaits,
)


class Logged(logging.Handler):
    def __init__(self):
        super().__init__(logging.WARNING)
        self.lines = []

    def emit(self, record):
        error = record.exc_info and record.exc_info[1]
        self.lines.append((record.name, plain(record.getMessage()[:40]), plain(error)))


@contextlib.contextmanager
def complaints(monkeypatch):
    """All that would reach standard error: warnings, logs, and exceptions that Python discards."""
    logged, found = Logged(), []
    monkeypatch.setattr(sys, "unraisablehook", lambda event: found.append(plain(event.exc_value)))
    logging.getLogger("asyncio").addHandler(logged)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            # A client that a scene leaves open is collected at no fixed time.
            warnings.simplefilter("ignore", ResourceWarning)
            # Old releases of LiteLLM give this one from a background thread.
            warnings.filterwarnings("ignore", "Pydantic serializer warnings")
            yield found
    finally:
        logging.getLogger("asyncio").removeHandler(logged)
    found.extend(line for line in logged.lines if "Unclosed" not in line[1])
    found.extend({(each.category, plain(str(each.message)), each.filename) for each in caught})


class InOrder(weakref.WeakKeyDictionary):
    """For a loop's open generators, which it would close in an order that changes by chance.

    In some orders, OpenAI's SDK logs an error, with us or without.
    """

    def add(self, generator):
        self[generator] = None

    def discard(self, generator):
        self.pop(generator, None)


async def with_generators_in_order(scene):
    asyncio.get_running_loop()._asyncgens = InOrder()
    await scene


def play(scene, driver, server, monkeypatch):
    program = Program(driver, server)
    gc.collect()
    gc.disable()  # A collection at a chance moment would close what a scene has dropped.
    try:
        with complaints(monkeypatch) as found:
            asyncio.run(with_generators_in_order(scene(program)))
            gc.collect()
    finally:
        gc.enable()
    while server.gates:
        server.gates.pop().open()
    while any(each.fileno() >= 0 for each in server.connections):
        time.sleep(0.002)
    requests = [(request.path, request.body) for request in server.requests]
    server.requests.clear()
    return {"seen": program.seen, "complaints": sorted(found, key=str), "requests": requests}


@pytest.mark.parametrize("scene", SCENES, ids=lambda scene: scene.__name__)
def test_the_program_sees_the_same(scene, driver, server, instrument, monkeypatch):
    play(reads_twice_and_closes_twice, driver, server, monkeypatch)  # Some SDKs warn only once.
    without_us = play(scene, driver, server, monkeypatch)
    instrument(driver.instrumentor)

    assert play(scene, driver, server, monkeypatch) == without_us
