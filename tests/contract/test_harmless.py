"""The program, and the server, cannot tell that we are there."""

import re

import pytest

from tests.support.must_run import does_not_apply
from tests.support.script import Failure, Opening, Text, answer, words
from tests.support.server import Cut, Gate, Pause, refusal
from tests.support.telemetry import outcome

# What an SDK makes up anew for each call.
_VARIES = re.compile(
    r"[0-9a-f]{8}-[0-9a-f-]{27}|0x[0-9a-f]+|\b1\d{9}(\.\d+)?\b|(resp|msg|rs|fc)_[\w=+/-]{16,}"
    r"|\w{3}, \d\d \w{3} \d{4} [\d:]{8} GMT"  # The server's date, which some chunks carry
)
_VARYING_HEADERS = ("amz-sdk-invocation-id", "x-amz-date", "authorization", "x-litellm-call-id")


async def observe(driver, server, response):
    """All that the program and the server see of one call."""
    server.requests.clear()
    server.queue(response)
    seen, reader = {}, None
    try:
        reader = await driver.open(server)
        seen["stream"] = type(reader.stream).__qualname__, type(reader.stream).__module__
        await reader.read_all()
    except Exception as error:
        seen["error"] = type(error), _VARIES.sub("", str(error)), type(error.__cause__)
    chunks = reader.chunks if reader else []
    if not driver.has("event_per_chunk"):
        chunks = [b"".join(chunks)]
    seen["chunks"] = [(type(chunk), _VARIES.sub("", repr(chunk))) for chunk in chunks]
    seen["requests"] = [
        (
            r.method,
            r.path,
            r.body,
            {k: v for k, v in r.headers.items() if k not in _VARYING_HEADERS},
        )
        for r in server.requests
    ]
    return seen


SCRIPTS = {
    "whole": answer(),
    "truncated": [Opening(), *words()],
    "cut": [Opening(), *words(), Pause(0.05), Cut()],
    "failed": [Opening(), *words(), Failure()],
    "refused": None,
}


@pytest.mark.parametrize("script", SCRIPTS)
async def test_same_objects_chunks_errors_and_requests(
    driver, server, telemetry, instrument, script
):
    if script == "failed" and not driver.has("in_stream_errors"):
        pytest.skip(does_not_apply("this dialect has no errors inside a stream"))
    steps = SCRIPTS[script]
    response = driver.wire.response(*steps) if steps else refusal(400)
    without_us = await observe(driver, server, response)
    instrument(driver.instrumentor)
    with_us = await observe(driver, server, response)

    assert with_us == without_us
    assert with_us["requests"]
    has_span = script != "refused" or driver.has("span_before_output")
    assert len(telemetry.spans) == (1 if has_span else 0)


@pytest.mark.usefixtures("instrumented")
async def test_a_chunk_is_handed_on_before_the_next_one_exists(driver, server, telemetry):
    gate = Gate()
    reader = await driver.open(server, Opening(), Text("w0"), gate, *answer()[2:])
    await reader.read_past("w0")

    assert not gate.opened.is_set()
    assert telemetry.spans == []
    gate.open()
    await reader.read_all()
    assert outcome(telemetry.span) == "complete"


async def test_a_stream_outlives_uninstrument(driver, server, telemetry, instrumented):
    reader = await driver.open(server, *answer())
    await reader.read_past("w0")
    instrumented.uninstrument()
    await reader.read_all()
    await driver.run(server, *answer())

    assert outcome(telemetry.span) == "complete"


@pytest.mark.faults
async def test_instrumenting_twice_gives_one_span(
    driver, server, telemetry, instrumented, warnings_logged
):
    type(instrumented)().instrument(**telemetry.providers)
    await driver.run(server, *answer())

    assert outcome(telemetry.span) == "complete"
    assert warnings_logged == ["Attempting to instrument while already instrumented"]
