"""`observe`: the contract, for a stream that no instrumentor covers."""

import asyncio
import contextlib
import io
import time
from collections.abc import AsyncIterable, Iterable

import pytest
from opentelemetry.instrumentation.utils import suppress_instrumentation

import firsttoken
from tests.contract.driver import Reader
from tests.support.script import answer
from tests.support.server import refusal
from tests.support.telemetry import (
    CHUNK,
    COMPLETE,
    FIRST_TOKEN,
    collect_garbage,
    event,
    events,
    outcome,
    until,
)

pytestmark = pytest.mark.also_in("bedrock-oldest")


def play(*steps):
    """A number is a pause, an exception is raised, and anything else is a chunk."""
    for step in steps:
        if isinstance(step, BaseException):
            raise step
        if isinstance(step, float):
            time.sleep(step)
        else:
            yield step


async def made_async(chunks):
    for chunk in chunks:
        yield chunk


async def play_async(*steps):
    """Its pauses leave the event loop free, as a provider's do."""
    for step in steps:
        if isinstance(step, float):
            await asyncio.sleep(step)
        else:
            for chunk in play(step):
                yield chunk


@pytest.fixture
def observe(telemetry):
    return lambda *args, **options: firsttoken.observe(*args, **telemetry.providers, **options)


@pytest.fixture(params=["sync", "async"])
def reader_of(request, observe):
    def make(steps, *args, **options):
        is_async = request.param == "async"
        chunks = play_async(*steps) if is_async else play(*steps)
        return Reader(observe(chunks, *args, **options), is_async)

    return make


async def test_a_whole_stream(reader_of, telemetry):
    chunks = [{}, {"text": "Hi"}, {"text": " you"}, {"done": "stop", "usage": (12, 2)}]
    began = time.perf_counter()
    reader = reader_of(
        [chunks[0], 0.05, chunks[1], 0.1, *chunks[2:]],
        lambda chunk: chunk.get("text"),
        usage=lambda chunk: chunk.get("usage"),
        finish_reason=lambda chunk: chunk.get("done"),
        model="m",
        provider="mine",
        attributes={"team": "a"},
        trace_chunks=True,
        sample_rate=1,
    )
    await reader.read_past("Hi")
    stopwatch = time.perf_counter() - began
    assert telemetry.open_streams() == {"paused": 1}
    await asyncio.sleep(0.05)

    assert list(map(id, await reader.read_all())) == list(map(id, chunks))
    span, attributes = telemetry.span, telemetry.span.attributes
    assert (span.name, outcome(span), attributes["team"]) == ("chat m", "complete", "a")
    assert 0.05 <= event(span, FIRST_TOKEN).attributes["ttfb_ms"] / 1000 <= stopwatch
    assert attributes["firsttoken.longest_gap"] >= 0.1
    assert attributes["firsttoken.app_time"] >= 0.05
    assert attributes["gen_ai.usage.input_tokens"] == 12
    assert attributes["gen_ai.response.finish_reasons"] == ("stop",)
    assert [chunk.attributes["chunk_size"] for chunk in events(span, CHUNK)] == [0, 2, 4, 0]
    end = event(span, COMPLETE).attributes
    assert (end["total_chunks"], end["total_tokens"], "tokens_estimated" in end) == (4, 2, False)
    assert telemetry.samples("firsttoken.time_to_first_token") == 1


@pytest.mark.parametrize(
    ("chunks", "kind"),
    [
        ([("reasoning", None), ("text", ""), None, "", "a"], "text"),
        ([("reasoning", "hm"), "a"], "reasoning"),
        ([("audio", None)], "audio"),
    ],
)
async def test_kinds_of_output(chunks, kind, reader_of, telemetry):
    await reader_of(chunks).read_all()

    assert event(telemetry.span, FIRST_TOKEN).attributes["kind"] == kind
    assert outcome(telemetry.span) == "complete"


async def test_a_stream_without_its_finish_is_truncated(reader_of, telemetry):
    await reader_of(["a"], finish_reason=lambda _: None).read_all()

    assert outcome(telemetry.span) == "truncated"


@pytest.mark.parametrize(
    ("error", "expected"), [(OSError(), "error"), (KeyboardInterrupt(), "cancelled")]
)
async def test_an_exception_passes_through(error, expected, reader_of, telemetry):
    with pytest.raises(type(error)) as raised:
        await reader_of(["a", error]).read_all()

    assert raised.value is error
    assert outcome(telemetry.span) == expected


async def test_closing_early(reader_of, telemetry):
    reader = reader_of(["a", "b"])
    await reader.read()
    await reader.close()

    assert not await reader.read()
    assert outcome(telemetry.span) == "closed"


async def test_dropping(reader_of, telemetry):
    await reader_of(["a", "b"]).read()
    await collect_garbage()

    await until(lambda: telemetry.spans)
    assert outcome(telemetry.span) == "abandoned"


async def test_cancelling(observe, telemetry):
    async def hanging():
        yield "a"
        await asyncio.Event().wait()

    reading = asyncio.create_task(Reader(observe(hanging()), True).read_all())
    await until(lambda: telemetry.open_streams() == {"flowing": 1})
    reading.cancel()
    await asyncio.wait([reading])

    assert outcome(telemetry.span) == "cancelled"


def test_a_stream_that_was_never_read_is_closed_too(observe, telemetry):
    with observe(source := io.StringIO("a\n")):
        pass

    assert source.closed
    assert outcome(telemetry.span) == "closed"


async def test_a_generators_clock_starts_at_its_first_read_under_its_parent(reader_of, telemetry):
    with telemetry.tracer.start_as_current_span("request") as parent:
        reader = reader_of(["a"])
    await asyncio.sleep(0.02)
    await reader.read_all()

    assert telemetry.span.start_time > parent.end_time
    assert telemetry.span.parent == parent.get_span_context()


def test_a_function_that_opens_the_stream_is_timed(observe, telemetry):
    def request():
        time.sleep(0.05)
        return play("a")

    assert list(observe(request)) == ["a"]
    assert telemetry.span.attributes["firsttoken.time_to_first_token"] >= 0.05


def test_a_function_that_fails_to_open_the_stream(observe, telemetry):
    with pytest.raises(ZeroDivisionError):
        observe(lambda: 1 / 0)

    assert telemetry.span.attributes["error.type"] == "ZeroDivisionError"


@pytest.mark.parametrize("called", [True, False])
async def test_a_coroutine_that_opens_the_stream_is_timed(called, observe, telemetry):
    async def request():
        await asyncio.sleep(0.06)
        return made_async("ab")

    async with observe(request() if called else request) as stream:
        assert [chunk async for chunk in stream] == ["a", "b"]
    assert telemetry.span.attributes["firsttoken.time_to_first_token"] >= 0.05


def test_it_is_sync_or_async_as_its_source_is(observe):
    assert not isinstance(observe(["a"]), AsyncIterable)
    assert not isinstance(observe(made_async("a")), Iterable)


@pytest.mark.faults
@pytest.mark.parametrize(
    ("functions", "words"),
    [
        ({"output": lambda chunk: chunk.missing}, "AttributeError"),
        ({"output": lambda chunk: 7}, "gave int"),
        ({"output": lambda chunk: ("song", chunk)}, "The kinds are"),
        ({"usage": lambda chunk: (1.5, 2)}, "`usage` must"),
        ({"finish_reason": lambda chunk: 1 / 0}, "ZeroDivisionError"),
    ],
)
async def test_a_bad_function_is_one_warning(
    functions, words, reader_of, telemetry, warnings_logged
):
    for _ in range(2):
        assert await reader_of(["a", "b"], **functions).read_all() == ["a", "b"]

    assert [words in warning for warning in warnings_logged] == [True]
    assert [events(span, FIRST_TOKEN) for span in telemetry.streams] == [[], []]


@pytest.mark.faults
def test_what_is_not_a_stream_is_given_back(observe, telemetry, warnings_logged):
    assert observe(7) == observe(lambda: 7) == 7
    assert warnings_logged == ["firsttoken.observe needs an iterable, and got int."]
    assert (telemetry.spans, telemetry.open_streams()) == ([], {})


def test_suppressed_instrumentation_is_honoured(observe, telemetry):
    with suppress_instrumentation():
        assert list(observe(play("a"))) == ["a"]

    assert telemetry.spans == []


def test_a_manual_generation_is_adopted(observe, telemetry):
    with firsttoken.start_as_current_generation(model="mine", **telemetry.providers):
        list(observe(["a"]))

    assert (telemetry.span.name, outcome(telemetry.span)) == ("chat mine", "complete")
    assert telemetry.samples("firsttoken.time_to_first_token") == 1


def assert_counted_once(telemetry, name="chat test-model"):
    assert [span.name for span in telemetry.spans] == [name]
    assert len(events(telemetry.spans[0], COMPLETE)) == 1
    assert sum(point.value for point in telemetry.points("firsttoken.streams")) == 1
    assert telemetry.open_streams() == {}


def test_observing_twice_counts_once(observe, telemetry):
    list(observe(chunk for chunk in observe(play("a"), model="test-model")))

    assert_counted_once(telemetry)


def test_a_call_after_the_first_token_is_another_stream(observe, telemetry):
    def with_a_tool():
        yield "a"
        yield "".join(observe(["b"]))

    list(observe(with_a_tool()))

    assert len(telemetry.streams) == 2


@pytest.mark.usefixtures("instrumented")
@pytest.mark.drivers("sdk", "span_before_output")
@pytest.mark.parametrize("how", ["itself", "relayed", "opened inside", "refused inside"])
async def test_an_instrumented_call_underneath_counts_once(how, driver, server, observe, telemetry):
    server.queue(refusal(400) if how == "refused inside" else driver.wire.response(*answer()))
    opened = None if "inside" in how else await driver.open(server)

    async def relay():
        reader = opened or await driver.open(server)
        while await reader.read():
            yield reader.chunks[-1]

    stream = observe(opened.stream if how == "itself" else relay(), repr)
    with pytest.raises(Exception) if how == "refused inside" else contextlib.nullcontext():
        assert await Reader(stream, driver.is_async or how != "itself").read_all()

    assert_counted_once(telemetry, f"{driver.operation} test-model")


@pytest.mark.usefixtures("instrumented")
@pytest.mark.drivers("sdk", "close")
async def test_an_instrumented_stream_that_is_half_read_counts_once(
    driver, server, observe, telemetry
):
    opened = await driver.open(server, *answer())
    await opened.read()
    rest = Reader(observe(opened.stream, repr), driver.is_async)
    await rest.read()
    await rest.close()

    assert_counted_once(telemetry, f"{driver.operation} test-model")
