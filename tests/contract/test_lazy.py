"""A generator that sends nothing until it is read: the call starts when the request does."""

import asyncio
import contextlib
import gc
import time

import pytest
from opentelemetry import trace
from opentelemetry.instrumentation.utils import suppress_instrumentation

from tests.support.script import Opening, Text, answer
from tests.support.server import Gate
from tests.support.telemetry import collect_garbage, outcome

pytestmark = [
    pytest.mark.usefixtures("instrumented"),
    pytest.mark.drivers(only=lambda driver: not driver.has("eager")),
]
LLM = {"gen_ai.operation.name": "chat"}


async def test_the_clock_starts_at_the_first_read(driver, server, telemetry):
    reader = await driver.open(server, *answer())
    await asyncio.sleep(0.05)
    assert (server.requests, telemetry.open_streams()) == ([], {})
    first_read = time.time_ns()
    await reader.read_all()

    assert telemetry.span.start_time >= first_read


@pytest.mark.parametrize("closed", [False, True], ids=["dropped", "closed"])
async def test_a_generator_that_is_never_read_is_no_call(driver, server, telemetry, closed):
    reader = await driver.open(server, *answer())
    if closed:
        await reader.close()
    del reader
    await collect_garbage()

    assert (server.requests, telemetry.spans) == ([], [])
    assert telemetry.points("firsttoken.streams") == []


@pytest.mark.parametrize("sampled", [True, False], ids=["sampled", "unsampled"])
async def test_the_parent_is_the_span_that_made_it(driver, server, telemetry, sampled):
    with telemetry.tracer.start_as_current_span("handler") as handler:
        reader = await driver.open(server, *answer())
    unsampled = trace.NonRecordingSpan(trace.SpanContext(1, 1, is_remote=False))
    with trace.use_span(telemetry.tracer.start_span("sender") if sampled else unsampled) as sender:
        await reader.read_all()
        assert trace.get_current_span() is sender

    assert telemetry.span.parent == handler.get_span_context()


async def test_made_outside_any_span_its_parent_is_the_readers(driver, server, telemetry):
    reader = await driver.open(server, *answer())
    with telemetry.tracer.start_as_current_span("sender") as sender:
        await reader.read_all()

    assert telemetry.span.parent == sender.get_span_context()


@pytest.mark.parametrize("current_while", ["made", "read"])
async def test_an_llm_span_is_adopted_wherever_it_is_current(
    driver, server, telemetry, current_while
):
    with telemetry.tracer.start_as_current_span("handler") as handler:
        theirs = telemetry.tracer.start_span("theirs", attributes=LLM)
        with trace.use_span(theirs if current_while == "made" else handler):
            reader = await driver.open(server, *answer())
        with trace.use_span(theirs if current_while == "read" else handler):
            await reader.read_all()
        theirs.end()

    assert [span.name for span in telemetry.streams] == ["theirs"]
    assert len(telemetry.spans) == 2


async def test_suppression_holds_for_a_generator_that_is_read_later(driver, server, telemetry):
    with suppress_instrumentation():
        reader = await driver.open(server, *answer())

    assert await reader.read_all()
    assert telemetry.spans == []


# Cohere's sync generator catches it, with or without us.
@contextlib.contextmanager
def collecting_at_every_chance():
    thresholds = gc.get_threshold()
    gc.collect()
    gc.set_threshold(1)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@pytest.mark.drivers(only=lambda driver: driver.is_async or driver.sdk != "cohere")
async def test_an_exception_thrown_in_comes_out_and_ends_the_call(driver, server, telemetry):
    reader = await driver.open(server, Opening(), Text("w0"), Gate())
    await reader.read_past("w0")
    # A collection while the SDK unwinds must not make the stream look abandoned.
    with collecting_at_every_chance(), pytest.raises(ZeroDivisionError):
        if driver.is_async:
            await reader.stream.athrow(ZeroDivisionError())
        else:
            reader.stream.throw(ZeroDivisionError())

    assert outcome(telemetry.span) == "closed"


@pytest.mark.drivers(only=lambda driver: driver.is_async)
def test_a_stream_left_open_as_its_event_loop_ends_is_abandoned(driver, server, telemetry):
    async def leave_open():
        reader = await driver.open(server, Opening(), Text("w0"), Gate())
        await reader.read_past("w0")
        return reader

    still_held = asyncio.run(leave_open())

    assert outcome(telemetry.span) == "abandoned"
    assert still_held.chunks
