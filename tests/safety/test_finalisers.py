"""A collection can start anywhere, also under a lock that ending a span needs."""

import gc
import threading

import pytest
from opentelemetry.sdk.trace import SpanProcessor

from tests.support.script import Opening, Text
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
