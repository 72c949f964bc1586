"""Generated streams and readers, with us and without."""

import asyncio
import gc
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.contract.test_harmless import _VARIES
from tests.support.script import Failure, Finish, Opening, Reasoning, Text, Tool, Usage, sse
from tests.support.telemetry import (
    COMPLETE,
    FIRST_TOKEN,
    Telemetry,
    collect_garbage,
    event,
    events,
    until,
)

APIS = (
    "openai-chat",
    "openai-completions",
    "openai-responses",
    "anthropic-messages",
    "litellm-openai",
)

texts = st.sampled_from(["", "a", " é", "\ud83d", "data: [DONE]"])
steps = st.one_of(
    st.just(Opening()),
    st.builds(Text, texts),
    st.builds(Text, texts),
    st.builds(Reasoning, texts),
    st.just(Tool()),
    st.builds(Finish, st.sampled_from([None, Usage()])),
    st.just(Failure()),
)
MISSING = object()
wrong_values = st.sampled_from(
    [MISSING, None, "", "text", 7, -1.5, True, [], [None], ["a"], {}, {"a": 1}]
)
damages = st.lists(st.tuples(st.integers(0, 999), st.integers(0, 999), wrong_values), max_size=4)
readers = st.tuples(
    st.integers(0, 8), st.sampled_from(["finish", "close", "drop", "cancel", "raise"])
)


def places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


def damaged(body, damage):
    """Remove a field of some events, or give it a value of the wrong type."""
    for which, where, wrong in damage if body else ():
        head, _, data = body[which % len(body)].partition(b"data: ")
        if data.startswith(b"{") and (found := list(places(document := json.loads(data)))):
            holder, key = found[where % len(found)]
            if wrong is MISSING:
                del holder[key]
            else:
                holder[key] = wrong
            body[which % len(body)] = head + sse(document)
    return body


def normalised(text):
    return _VARIES.sub("", text)


class ProgramError(Exception):
    pass


async def use(driver, server, response, reads, then):
    """What the program and the server see."""
    server.requests.clear()
    server.queue(response)
    chunks, kind, error = [], None, None
    try:
        reader = await driver.open(server)
        chunks, kind = reader.chunks, type(reader.stream)
        while (then == "finish" or len(chunks) < reads) and await reader.read():
            pass
        if then == "close" and driver.has("close"):
            await reader.close()
        elif then == "raise":
            raise ProgramError
        elif then == "cancel" and driver.is_async:
            asyncio.current_task().cancel()
            try:
                await asyncio.sleep(0)
            finally:
                if driver.has("close"):
                    await reader.close()
    except (Exception, asyncio.CancelledError) as raised:
        error = type(raised), normalised(str(raised)), type(raised.__cause__)
    return (
        kind,
        [(type(chunk), normalised(repr(chunk))) for chunk in chunks],
        error,
        [(r.path, r.headers, r.body) for r in server.requests],
    )


async def use_and_let_go(*arguments):
    seen = await asyncio.create_task(use(*arguments))
    await collect_garbage()
    return seen


@pytest.mark.drivers(only=lambda driver: driver.name in APIS)
@settings(max_examples=40)
@given(script=st.lists(steps, max_size=7), damage=damages, reader=readers)
def test_nothing_differs_and_one_true_span_ends(
    driver, server, instrument, instrumented, script, damage, reader
):
    response = driver.wire.response(*script)
    response.body = damaged(response.body, damage)
    telemetry = Telemetry()
    instrumented.uninstrument()
    without_us = asyncio.run(use_and_let_go(driver, server, response, *reader))
    instrument(driver.instrumentor, **telemetry.providers, trace_chunks=True, sample_rate=1)
    with_us = asyncio.run(use_and_let_go(driver, server, response, *reader))
    asyncio.run(until(lambda: telemetry.spans or gc.collect() < 0))

    assert with_us == without_us
    span = telemetry.span
    assert event(span, COMPLETE).attributes["total_chunks"] == len(with_us[1])
    assert len(events(span, FIRST_TOKEN)) <= 1
    assert all(span.start_time <= e.timestamp <= span.end_time for e in span.events)
    assert telemetry.open_streams() == {}
