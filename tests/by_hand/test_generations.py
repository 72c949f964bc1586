"""Instrumenting by hand, on a fake clock."""

import asyncio
import atexit
import itertools

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import firsttoken
from firsttoken.telemetry import buckets
from firsttoken.timing import clock
from tests.support.telemetry import CHUNK, COMPLETE, FIRST_TOKEN, Telemetry, event, events, outcome

pytestmark = pytest.mark.also_in("lowest")


@pytest.fixture
def start(telemetry, monkeypatch):
    """Starts a generation on a clock that moves a quarter of a second at each reading."""
    monkeypatch.setattr(clock, "now", itertools.count(0, 0.25).__next__)
    return lambda **options: firsttoken.start_generation(
        "chat", **{"model": "m", **telemetry.providers, **options}
    )


def test_only_the_first_mark_counts_and_untold_totals_are_left_out(start, telemetry):
    generation = start()
    for _ in range(3):
        generation.record_first_token()
    generation.end()
    generation.record_first_token()
    generation.end()

    assert dict(event(telemetry.span, FIRST_TOKEN).attributes) == {"ttfb_ms": 250, "kind": "text"}
    assert dict(event(telemetry.span, COMPLETE).attributes) == {"outcome": "complete"}
    assert telemetry.span.end_time - telemetry.span.start_time == 500_000_000
    assert "firsttoken.longest_gap" not in telemetry.span.attributes


def test_chunks_with_counts(start, telemetry):
    with start(
        trace_chunks=True, sample_rate=2, provider="mine", attributes={"team": "a"}
    ) as generation:
        generation.record_chunk("")
        generation.record_chunk("hé", tokens=2)
        generation.record_chunk("llo", tokens=4)

    span = telemetry.span
    assert event(span, FIRST_TOKEN).attributes["ttfb_ms"] == 500
    assert dict(event(span, CHUNK).attributes) == {"chunk_index": 2, "chunk_size": 3, "tokens": 2}
    assert dict(event(span, COMPLETE).attributes) == {
        "outcome": "complete",
        "total_chunks": 3,
        "chunks_received": 3,
        "total_tokens": 6,
    }
    assert span.attributes["firsttoken.time_per_output_token"] == 0.25 / 4
    assert (span.attributes["team"], span.attributes["gen_ai.provider.name"]) == ("a", "mine")


def test_hidden_reasoning_is_left_out_of_the_pace(start, telemetry):
    with start() as generation:
        generation.record_chunk("a")
        generation.record_chunk("b")
        generation.set_usage(10, 103, reasoning_tokens=100)

    assert telemetry.span.attributes["firsttoken.time_per_output_token"] == 0.25 / 2
    assert event(telemetry.span, COMPLETE).attributes["total_tokens"] == 103


@pytest.mark.parametrize(
    ("error", "expected"),
    [(ValueError("secret"), "error"), (asyncio.CancelledError(), "cancelled")],
)
def test_an_exception_passes_through_the_block(start, telemetry, error, expected):
    with pytest.raises(type(error)) as raised, start():
        raise error

    assert raised.value is error
    assert outcome(telemetry.span) == expected
    assert "secret" not in telemetry.span.to_json()


def test_a_generation_that_is_never_ended(start, telemetry):
    start().record_chunk("a")

    assert outcome(telemetry.span) == "abandoned"


@pytest.mark.faults
def test_bad_arguments_warn_and_do_not_raise(start, telemetry, warnings_logged):
    generation = start()
    generation.set_usage(output_tokens="many")
    generation.record_chunk(b"bytes", tokens="two")
    generation.end("finished")

    assert outcome(telemetry.span) == "complete"
    assert len(warnings_logged) == 3


def test_only_start_as_current_makes_the_span_current(start, telemetry):
    with start():
        assert trace.get_current_span() is trace.INVALID_SPAN
    with firsttoken.start_as_current_generation(**telemetry.providers) as generation:
        assert trace.get_current_span() is generation.span
    assert trace.get_current_span() is trace.INVALID_SPAN


def test_models_past_the_two_hundredth_count_as_other(start, telemetry):
    for number in range(203):
        start(model=f"model-{number}").end()

    counts = {
        p.attributes["gen_ai.request.model"]: p.value
        for p in telemetry.points("firsttoken.streams")
    }
    assert (len(counts), counts["_OTHER"]) == (201, 3)
    assert telemetry.spans[-1].attributes["gen_ai.request.model"] == "model-202"


@pytest.mark.parametrize(
    ("bounds", "lowest", "highest"),
    [(buckets.WAIT_SECONDS, 0.01, 300), (buckets.TOKEN_SECONDS, 0.0005, 1)],
)
def test_no_fine_bucket_is_over_a_tenth_wide(bounds, lowest, highest):
    fine = bounds[bounds.index(lowest) : bounds.index(highest) + 1]
    assert all(1 < upper / lower < 1.100001 for lower, upper in itertools.pairwise(fine))


def test_the_event_helpers(telemetry):
    with telemetry.tracer.start_as_current_span("mine") as span:
        for index in range(1, 300):
            firsttoken.add_chunk_received_event(span, index, chunk_size=4)
            if index > 200:
                firsttoken.add_first_token_event(span, kind="audio")
        firsttoken.add_stream_complete_event(span, total_chunks=299)
    firsttoken.add_stream_complete_event(span)

    (ended,) = telemetry.spans
    first = event(ended, FIRST_TOKEN)
    assert dict(first.attributes) == {
        "kind": "audio",
        "ttfb_ms": (first.timestamp - ended.start_time) / 1e6,
    }
    assert (len(events(ended, CHUNK)), ended.dropped_events) == (126, 0)
    assert event(ended, COMPLETE).attributes["chunks_received"] == 299


def test_an_unsampled_generation_still_has_metrics():
    telemetry = Telemetry(sampler=ALWAYS_OFF)
    with firsttoken.start_generation(**telemetry.providers) as generation:
        generation.record_first_token()

    assert (telemetry.spans, telemetry.samples("firsttoken.time_to_first_token")) == ([], 1)


def test_plain_event_names(start, telemetry, monkeypatch):
    monkeypatch.setenv("FIRSTTOKEN_EVENT_NAMES", " Plain ")
    with start(trace_chunks=True, sample_rate=1) as generation:
        generation.record_chunk("a")

    assert [e.name for e in telemetry.span.events] == [
        "first_token",
        "chunk_received",
        "stream_complete",
    ]


@pytest.mark.parametrize("disabled", ["false", "true"])
def test_streams_do_not_pile_up_exit_handlers(start, telemetry, monkeypatch, disabled):
    monkeypatch.setenv("OTEL_SDK_DISABLED", disabled)
    start().end()
    handlers = atexit._ncallbacks()
    for _ in range(3):
        start().end()
        list(firsttoken.observe(["a"], **telemetry.providers))

    assert atexit._ncallbacks() == handlers
