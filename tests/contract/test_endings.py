"""However a stream ends, its span ends once and says how."""

import asyncio
import contextlib
import threading
import time
import weakref

import pytest
from opentelemetry.trace import StatusCode

from tests.support.pauses import tolerance
from tests.support.script import Failure, Finish, Opening, Text, Usage, answer, words
from tests.support.server import Cut, Gate, refusal
from tests.support.telemetry import (
    COMPLETE,
    FIRST_TOKEN,
    collect_garbage,
    event,
    events,
    outcome,
    until,
)

pytestmark = pytest.mark.usefixtures("instrumented")
asynchronous = pytest.mark.drivers(only=lambda driver: driver.is_async)
synchronous = pytest.mark.drivers(only=lambda driver: not driver.is_async)


def assert_ended(telemetry, expected):
    span = telemetry.span
    failed = expected in ("error", "truncated")
    assert outcome(span) == expected
    assert span.status.status_code is (StatusCode.ERROR if failed else StatusCode.UNSET)
    assert ("error.type" in span.attributes) == failed
    (counted,) = telemetry.points("firsttoken.streams")
    assert (counted.attributes["outcome"], counted.value) == (expected, 1)
    assert counted.attributes.get("error.type") == span.attributes.get("error.type")
    assert telemetry.open_streams() == {}


@pytest.mark.drivers("length_limit")
async def test_a_length_limit_is_a_complete_stream(driver, server, telemetry):
    await driver.run(server, Opening(), *words(), Finish(Usage(), at_limit=True))

    assert_ended(telemetry, "complete")


@pytest.mark.drivers("close")
async def test_closing_early(driver, server, telemetry):
    reader = await driver.open(server, Opening(), Text("w0"), Gate())
    await reader.read_past("w0")
    await reader.close()

    assert_ended(telemetry, "closed")
    end = event(telemetry.span, COMPLETE).attributes
    assert end["total_chunks"] == len(reader.chunks)
    assert end["total_tokens"] == 1
    assert end.get("tokens_estimated", False) == driver.has("uncounted_chunks")


@pytest.mark.drivers("close", "eager", "span_before_output")
async def test_closing_a_stream_that_was_never_read(driver, server, telemetry):
    reader = await driver.open(server, *answer())
    await reader.close()

    assert_ended(telemetry, "closed")
    assert events(telemetry.span, FIRST_TOKEN) == []


@pytest.mark.drivers("close")
async def test_reading_closing_and_dropping_after_the_end_change_nothing(driver, server, telemetry):
    reader = await driver.open(server, *answer())
    await reader.read_all()
    assert not await reader.read()
    await reader.close()
    await reader.close()
    del reader
    await collect_garbage()

    assert_ended(telemetry, "complete")


@pytest.mark.drivers("collected")
async def test_a_dropped_stream_ends_at_its_last_activity(driver, server, telemetry):
    reader = await driver.open(server, Opening(), Text("w0"), Gate())
    await reader.read_past("w0")
    last_activity = time.time_ns()
    await asyncio.sleep(0.05)
    stream = weakref.ref(reader.stream)
    del reader
    await collect_garbage()

    assert stream() is None
    await until(lambda: telemetry.spans)
    assert_ended(telemetry, "abandoned")
    assert event(telemetry.span, FIRST_TOKEN).timestamp <= telemetry.span.end_time
    assert telemetry.span.end_time < last_activity + 25_000_000


@pytest.mark.drivers("eager", "span_before_output")
async def test_a_stream_that_is_never_read(driver, server, telemetry):
    await driver.open(server, *answer())
    await collect_garbage()

    await until(lambda: telemetry.spans)
    assert_ended(telemetry, "abandoned")
    assert event(telemetry.span, COMPLETE).attributes["total_chunks"] == 0


@pytest.mark.drivers("events")
async def test_stopping_at_the_finish_is_complete(driver, server, telemetry):
    everything = await driver.run(server, *answer())
    telemetry.exporter.clear()
    reader = await driver.open(server, *answer())
    if not driver.has("event_per_chunk"):
        await reader.read_past("message_stop")
    while driver.has("event_per_chunk") and len(reader.chunks) < len(everything):
        await reader.read()
    del reader
    await collect_garbage()

    await until(lambda: telemetry.spans)
    assert outcome(telemetry.span) == "complete"


@asynchronous
async def test_cancelling_a_read(driver, server, telemetry):
    reader = await driver.open(server, Opening(), Text("w0"), Gate())
    await reader.read_past("w0")
    reading = asyncio.create_task(reader.read_all())
    await until(lambda: telemetry.open_streams() == {"flowing": 1})
    await asyncio.sleep(0.1)
    reading.cancel()
    with pytest.raises(asyncio.CancelledError):
        await reading

    assert_ended(telemetry, "cancelled")
    with tolerance():
        assert telemetry.span.attributes["firsttoken.longest_gap"] >= 0.09


@asynchronous
@pytest.mark.drivers("span_before_output")
async def test_cancelling_before_the_headers(driver, server, telemetry):
    gate = Gate()
    server.queue(driver.wire.response(*answer(), before_headers=gate))
    calling = asyncio.create_task(driver.run(server))
    await until(gate.reached.is_set)
    await until(lambda: telemetry.open_streams() == {"waiting": 1})
    calling.cancel()
    with pytest.raises(asyncio.CancelledError):
        await calling

    assert_ended(telemetry, "cancelled")
    assert "firsttoken.time_to_headers" not in telemetry.span.attributes


@pytest.mark.drivers("close")
async def test_closing_on_the_way_out_of_an_interrupt(driver, server, telemetry):
    reader = await driver.open(server, Opening(), Text("w0"), Gate())
    await reader.read_past("w0")
    with pytest.raises(KeyboardInterrupt):
        try:
            raise KeyboardInterrupt
        finally:
            await reader.close()

    assert_ended(telemetry, "cancelled")


@pytest.mark.drivers("events")
async def test_a_body_that_ends_without_a_finish(driver, server, telemetry):
    try:
        await driver.run(server, Opening(), *words())
    except Exception:
        assert_ended(telemetry, "error")  # Some SDKs notice this themselves.
    else:
        assert_ended(telemetry, "truncated")
        assert "gen_ai.response.finish_reasons" not in telemetry.span.attributes
    assert "gen_ai.usage.output_tokens" not in telemetry.span.attributes


async def test_a_connection_that_is_cut(driver, server, telemetry):
    reader = await driver.open(server, Opening(), Text("w0"), cut_now := Gate(), Cut())
    await reader.read_past("w0")
    cut_now.open()
    try:
        await reader.read_all()
    except Exception:
        assert_ended(telemetry, "error")
    else:  # Some SDKs swallow the error, or turn it into an event.
        assert outcome(telemetry.span) in ("truncated", "error")
    assert len(events(telemetry.span, FIRST_TOKEN)) == 1


@pytest.mark.drivers("in_stream_errors")
async def test_an_error_in_the_stream(driver, server, telemetry):
    with contextlib.suppress(Exception):
        await driver.run(server, Opening(), *words(), Failure())

    assert_ended(telemetry, "error")


@pytest.mark.drivers("span_before_output")
async def test_a_refused_request(driver, server, telemetry):
    server.queue(refusal(400))
    with pytest.raises(Exception) as raised:
        await driver.run(server)

    assert_ended(telemetry, "error")
    named = driver.refused_as or type(raised.value).__name__
    assert telemetry.span.attributes["error.type"].endswith(named)
    assert telemetry.points("firsttoken.streams")[0].attributes["first_token"] is False


@pytest.mark.drivers("timeout")
async def test_a_timeout_counts_the_wait_that_it_cut_short(driver, server, telemetry):
    reader = await driver.open(server, Opening(), Text("w0"), Gate(), timeout=1)
    await reader.read_past("w0")
    with contextlib.suppress(Exception):
        await reader.read_all()

    assert_ended(telemetry, "error")
    with tolerance():
        assert telemetry.span.attributes["firsttoken.longest_gap"] >= 0.5


@synchronous
async def test_reading_in_another_thread(driver, server, telemetry):
    reader = await driver.open(server, *answer())
    thread = threading.Thread(target=lambda: asyncio.run(reader.read_all()))
    thread.start()
    thread.join()

    assert_ended(telemetry, "complete")


@asynchronous
async def test_reading_each_chunk_in_another_task(driver, server, telemetry):
    reader = await driver.open(server, *answer())
    while await asyncio.create_task(reader.read()):
        pass

    assert_ended(telemetry, "complete")


async def test_an_open_stream_shows_its_state(driver, server, telemetry, instrument):
    instrument(driver.instrumentor, stall_seconds=0.3)
    before_first, before_second = Gate(), Gate()
    steps = Opening(), before_first, Text("w0"), before_second, Text("w1"), Finish(Usage())
    seen = []

    def watch(gate, *states):
        for state in states:
            asyncio.run(until(lambda state=state: telemetry.open_streams() == {state: 1}))
            seen.append(state)
        gate.open()

    at_first = ["waiting"] if driver.has("span_before_output") else []
    threading.Thread(target=watch, args=(before_first, *at_first)).start()
    reader = await driver.open(server, *steps)
    await reader.read_past("w0")
    assert telemetry.open_streams() == {"paused": 1}
    threading.Thread(target=watch, args=(before_second, "flowing", "stalled")).start()
    await reader.read_all()

    assert seen == [*at_first, "flowing", "stalled"]
    assert_ended(telemetry, "complete")
