"""A collection can start anywhere, also under a lock that ending a span needs."""

import asyncio
import gc
import threading
import weakref

import pytest
from opentelemetry.sdk.trace import SpanProcessor

from tests.support.script import Opening, Text, answer
from tests.support.server import Gate
from tests.support.telemetry import collect_garbage, outcome, until

pytestmark = [
    pytest.mark.usefixtures("instrumented"),
    pytest.mark.drivers(only=lambda driver: not driver.is_async),
]


class Locking(SpanProcessor):
    def __init__(self):
        self.lock = threading.Lock()
        self.waited_in_vain = False

    def on_end(self, span):
        if self.lock.acquire(timeout=10):
            self.lock.release()
        else:
            self.waited_in_vain = True


async def test_collecting_a_stream_under_the_sdks_lock_does_not_deadlock(driver, server, telemetry):
    telemetry.tracer_provider.add_span_processor(processor := Locking())
    reader = await driver.open(server, Opening(), Text("w0"), Gate())
    await reader.read_past("w0")
    reader.itself = reader
    with processor.lock:
        del reader
        await collect_garbage(wait_for_reports=False)  # They need the lock.

    await until(lambda: telemetry.spans or gc.collect() < 0)
    assert not processor.waited_in_vain
    assert outcome(telemetry.span) == "abandoned"


async def test_we_add_no_cycle_that_keeps_a_stream_alive(driver, server, instrumented):
    async def freed_without_a_collection():
        reader = await driver.open(server, *answer())
        await reader.read_past("w0")
        stream = weakref.ref(reader.stream)
        del reader
        await asyncio.sleep(0.05)
        return stream() is None

    gc.disable()
    try:
        with_us = await freed_without_a_collection()
        instrumented.uninstrument()
        assert with_us or not await freed_without_a_collection()
    finally:
        gc.enable()
