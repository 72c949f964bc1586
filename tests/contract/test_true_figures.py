"""Figures that a server or a proxy can make false. Each is true, or absent."""

import asyncio
import contextlib

import pytest

from tests.support.pauses import tolerance
from tests.support.script import Finish, Opening, Text, Usage, answer, words
from tests.support.server import Gate, Pause, Response
from tests.support.telemetry import COMPLETE, FIRST_TOKEN, event, outcome

pytestmark = pytest.mark.usefixtures("instrumented")
# One form of each call is enough where a test takes time: both feed the same reader.
ONLY_ASYNC = ("litellm-messages", "google-live-text", "openai-realtime-audio")
one_form = pytest.mark.drivers(only=lambda d: not d.is_async or d.name in ONLY_ASYNC)
PACE, BUFFERED = "firsttoken.time_per_output_token", "firsttoken.buffered"


def paced(texts, gap):
    return [step for text in texts for step in (Pause(gap), text)]


async def warm_up(driver, server):
    """An SDK's first chunks of each type take far longer to parse than any later one."""
    await driver.run(server, *answer())
    if driver.sdk == "litellm" and driver.is_async:
        await asyncio.sleep(1)  # It logs that call on this loop and in threads, which takes long.


@one_form
@pytest.mark.drivers("text")
async def test_an_ordinary_stream_keeps_its_pace(driver, server, telemetry):
    await warm_up(driver, server)
    await driver.run(server, Opening(), *paced(words(9), 0.04), Finish(Usage(output=9)))

    attributes = telemetry.streams[-1].attributes
    first, *_, last = server.pause_ends
    with tolerance():
        assert attributes[PACE] == pytest.approx((last - first) / 8, rel=0.3)
    assert BUFFERED not in attributes


@one_form
@pytest.mark.drivers("events")
async def test_an_answer_that_a_proxy_held_back_is_buffered(driver, server, telemetry):
    await warm_up(driver, server)
    texts = [Text("incomprehensibly ")] * 12
    whole = driver.wire.response(Opening(), *texts, Finish(Usage(output=12)))
    server.queue(Response([Pause(0.6), b"".join(whole.body)], content_type=whole.content_type))
    await driver.run(server)

    attributes = telemetry.streams[-1].attributes
    assert attributes[BUFFERED] is True
    assert PACE not in attributes


@one_form
@pytest.mark.drivers("eager")
async def test_a_late_reader_gets_no_false_pace_and_blames_no_proxy(driver, server, telemetry):
    await warm_up(driver, server)
    reader = await driver.open(server, Opening(), *paced(words(12), 0.01), Finish(Usage(output=12)))
    await asyncio.sleep(0.25)
    await reader.read_all()

    attributes = telemetry.streams[-1].attributes
    with tolerance():
        assert attributes.get(PACE, 0.01) >= 0.007  # One call sends only at the first read.
    assert BUFFERED not in attributes


@one_form
@pytest.mark.drivers("usage")
async def test_tokens_that_no_chunk_held_give_no_pace(driver, server, telemetry):
    await driver.run(server, Opening(), *paced(words(4), 0.02), Finish(Usage(output=1004)))

    assert telemetry.span.attributes["gen_ai.usage.output_tokens"] == 1004
    assert PACE not in telemetry.span.attributes


@one_form
@pytest.mark.drivers("text")
async def test_reasoning_between_tags_is_not_the_answer(driver, server, telemetry):
    thought = [Text(piece) for piece in ("<th", "ink>", "A long", " one.</", "think>", "\n\n")]
    gate = Gate()
    rest = gate, Pause(0.1), Text("Nile"), Finish(Usage())
    reader = await driver.open(server, Opening(), *thought, *rest)
    await reader.read_past("A long")
    gate.open()
    await reader.read_all()

    attributes = telemetry.span.attributes
    assert event(telemetry.span, FIRST_TOKEN).attributes["kind"] == "reasoning"
    assert attributes["firsttoken.time_to_first_answer"] >= 0.1
    assert (
        attributes["firsttoken.time_to_first_token"]
        < attributes["firsttoken.time_to_first_answer"]
        == attributes["firsttoken.time_to_first_text"]
    )


@pytest.mark.drivers("uncounted_chunks")
async def test_a_usage_of_zeros_is_no_count(driver, server, telemetry):
    await driver.run(server, Opening(), *words(), Finish(Usage(input=0, output=0)))

    complete = event(telemetry.span, COMPLETE).attributes
    assert (complete["total_tokens"], complete["tokens_estimated"]) == (3, True)
    assert "gen_ai.usage.output_tokens" not in telemetry.span.attributes
    # Some dialects have given the real count as the stream opened.
    assert telemetry.span.attributes.get("gen_ai.usage.input_tokens") in (None, Usage().input)


@pytest.mark.parametrize("opens", [False, True])
@pytest.mark.drivers("span_before_output")
async def test_a_stream_with_neither_output_nor_a_reason_did_not_complete(
    driver, server, telemetry, opens
):
    last = driver.wire.response(*answer()).body[-1]
    is_bare_marker = b"[DONE]" in last or (b"message_stop" in last and b"Metrics" not in last)
    body = driver.wire.response(*[Opening()][:opens], *[last][:is_bare_marker])
    server.queue(body)
    with contextlib.suppress(Exception):
        await driver.run(server)

    assert outcome(telemetry.span) in ("truncated", "error")
