"""The numbers. A pause of the server's is a lower bound, and the program's stopwatch an upper."""

import asyncio
import time

import pytest

from tests.support.pauses import tolerance
from tests.support.script import Finish, Opening, Reasoning, Text, Tool, Usage, words
from tests.support.server import Gate, Pause, refusal
from tests.support.telemetry import COMPLETE, FIRST_TOKEN, event, events, outcome

pytestmark = pytest.mark.usefixtures("instrumented")


async def test_first_token_comes_after_the_pause_not_with_the_opening(driver, server, telemetry):
    began = time.perf_counter()
    reader = await driver.open(server, Opening(), Pause(0.3), *words(), Finish(Usage()))
    await reader.read_past("w0")
    stopwatch = time.perf_counter() - began
    await reader.read_all()

    span, first = telemetry.span, event(telemetry.span, FIRST_TOKEN)
    seconds = span.attributes["firsttoken.time_to_first_token"]
    assert 0.3 <= seconds <= stopwatch
    assert first.attributes["kind"] == driver.kind
    assert first.attributes["ttfb_ms"] == (first.timestamp - span.start_time) / 1e6
    assert first.attributes["ttfb_ms"] == pytest.approx(seconds * 1000, abs=1e-5)
    assert span.attributes["gen_ai.response.time_to_first_chunk"] == seconds
    assert span.attributes["firsttoken.time_to_first_answer"] == seconds
    if driver.has("visible_http"):
        assert 0 < span.attributes["firsttoken.time_to_headers"] <= seconds
    assert span.start_time <= first.timestamp <= event(span, COMPLETE).timestamp <= span.end_time
    for metric in ("firsttoken.time_to_first_token", "gen_ai.client.operation.time_to_first_chunk"):
        assert [(point.count, point.sum) for point in telemetry.points(metric)] == [(1, seconds)]


@pytest.mark.drivers("reasoning")
async def test_reasoning_is_the_first_token_but_not_the_first_answer(driver, server, telemetry):
    await driver.run(server, Opening(), Reasoning("hm"), Pause(0.1), Text("so"), Finish(Usage()))

    attributes = telemetry.span.attributes
    assert event(telemetry.span, FIRST_TOKEN).attributes["kind"] == "reasoning"
    assert attributes["firsttoken.time_to_first_answer"] >= 0.1
    assert (
        attributes["firsttoken.time_to_first_token"] < attributes["firsttoken.time_to_first_answer"]
    )


@pytest.mark.drivers("reasoning")
async def test_a_stream_of_reasoning_alone_has_no_first_answer(driver, server, telemetry):
    await driver.run(server, Opening(), Reasoning("hm"), Finish(Usage(), at_limit=True))

    assert event(telemetry.span, FIRST_TOKEN).attributes["kind"] == "reasoning"
    assert "firsttoken.time_to_first_answer" not in telemetry.span.attributes


@pytest.mark.drivers("tools")
async def test_a_tool_call_is_output(driver, server, telemetry):
    await driver.run(server, Opening(), Pause(0.05), Tool(), Finish(Usage()))

    first = event(telemetry.span, FIRST_TOKEN).attributes
    assert first["kind"] == "tool_call"
    assert first["ttfb_ms"] >= 50


@pytest.mark.drivers("finish")
async def test_a_stream_without_output_has_no_first_token(driver, server, telemetry):
    await driver.run(server, Opening(), Finish(Usage(output=0)))

    assert outcome(telemetry.span) == "complete"
    assert events(telemetry.span, FIRST_TOKEN) == []
    assert not [name for name in telemetry.span.attributes if "first_" in name or "gap" in name]
    assert telemetry.points("firsttoken.time_to_first_token") == []
    assert [
        point.attributes["first_token"] for point in telemetry.points("firsttoken.streams")
    ] == [False]


async def test_a_slow_reader_is_not_blamed_on_the_provider(driver, server, telemetry):
    reader = await driver.open(server, Opening(), *words(4), Finish(Usage()))
    await asyncio.sleep(0.05)
    await reader.read_past("w0")
    await asyncio.sleep(0.2)
    await reader.read_all()

    attributes = telemetry.span.attributes
    duration = (telemetry.span.end_time - telemetry.span.start_time) / 1e9
    before_first = 0.05 if driver.has("eager") else 0  # A lazy call has not begun by then.
    assert attributes["firsttoken.app_time"] >= 0.2 + before_first
    assert (
        before_first
        <= attributes["firsttoken.app_time_before_first_token"]
        <= attributes["firsttoken.app_time"] - 0.2
    )
    assert attributes["firsttoken.longest_gap"] <= duration - 0.2 - before_first
    assert "firsttoken.time_per_output_token" not in attributes


async def test_a_pause_of_the_providers_is_a_stall(driver, server, telemetry, instrument):
    instrument(driver.instrumentor, stall_seconds=0.1)
    gate = Gate()
    reader = await driver.open(
        server, Opening(), Text("w0"), gate, Pause(0.15), Text("w1"), Finish(Usage(output=5))
    )
    await reader.read_past("w0")
    gate.open()
    await reader.read_all()

    attributes = telemetry.span.attributes
    assert attributes["firsttoken.stalls"] >= 1
    assert attributes["firsttoken.longest_gap"] >= attributes["firsttoken.time_per_chunk"]
    with tolerance():
        assert attributes["firsttoken.time_per_chunk"] >= 0.1
    assert telemetry.samples("firsttoken.longest_gap") == 1


@pytest.mark.drivers("retries")
async def test_a_retry_is_counted_and_its_wait_is_included(driver, server, telemetry):
    busy = refusal(429)
    busy.before_headers = Pause(0.1)
    server.queue(busy)
    await driver.run(server, Opening(), *words(), Finish(Usage()), retries=1)

    assert outcome(telemetry.span) == "complete"
    assert telemetry.span.attributes["firsttoken.retries"] == 1
    assert telemetry.span.attributes["firsttoken.time_to_headers"] >= 0.1
