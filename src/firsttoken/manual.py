"""Instrumenting by hand: a whole `Generation`, or single events on a span of the caller's."""

import contextlib
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from opentelemetry import context, trace
from opentelemetry.instrumentation.utils import is_instrumentation_enabled
from opentelemetry.metrics import MeterProvider, NoOpMeterProvider
from opentelemetry.trace import Span, TracerProvider

from firsttoken import semconv
from firsttoken.config import OPTIONS, load_settings, sdk_disabled
from firsttoken.generation import CURRENT_GENERATION, Generation
from firsttoken.guard import guarded
from firsttoken.telemetry.attributes import known_attributes
from firsttoken.telemetry.events import EVENT_STYLES, Events
from firsttoken.telemetry.facts import Reply, Request
from firsttoken.telemetry.pipeline import Pipeline
from firsttoken.telemetry.spans import free_event_slots
from firsttoken.timing import clock

_NO_TRACES = trace.NoOpTracerProvider()
_NO_METRICS = NoOpMeterProvider()
_spans_with_first_token: "weakref.WeakSet[Span]" = weakref.WeakSet()


def start_generation(
    operation: str = "chat",
    *,
    model: str | None = None,
    provider: str | None = None,
    attributes: Mapping[str, Any] | None = None,
    tracer_provider: TracerProvider | None = None,
    meter_provider: MeterProvider | None = None,
    trace_chunks: bool | None = None,
    sample_rate: int | None = None,
    event_names: str | None = None,
) -> Generation:
    """Start the span and the clock of one streaming call. The span is not made current."""
    settings = load_settings(
        {"trace_chunks": trace_chunks, "sample_rate": sample_rate, "event_names": event_names}
    )
    if sdk_disabled() or not is_instrumentation_enabled():
        tracer_provider, meter_provider = _NO_TRACES, _NO_METRICS
    request = Request(operation, provider, model, known_attributes(attributes))
    generation = Generation(Pipeline(settings, tracer_provider, meter_provider), request, Reply())
    generation._start_span(None)
    generation._prepare_for_chunks(generation.span)
    return generation


@contextlib.contextmanager
def start_as_current_generation(operation: str = "chat", **options: Any) -> Iterator[Generation]:
    """Like `start_generation`, with the span current inside the block and ended after it.

    An instrumented call inside adopts the span, and its reading of the stream wins over marks.
    """
    with start_generation(operation, **options) as generation:
        inside = context.set_value(CURRENT_GENERATION, generation)
        token = context.attach(trace.set_span_in_context(generation.span, inside))
        try:
            yield generation
        finally:
            context.detach(token)


def _events() -> Events:
    return EVENT_STYLES[OPTIONS["event_names"].read()]


@guarded("adding a first-token event")
def add_first_token_event(span: Span, *, kind: str = semconv.KIND_TEXT) -> None:
    """Mark this moment as the span's first token. Only the first call on a span counts."""
    if span.is_recording() and span not in _spans_with_first_token:
        _spans_with_first_token.add(span)
        _events().first_token(span, clock.wall_ns(), kind)


@guarded("adding a chunk event")
def add_chunk_received_event(
    span: Span,
    chunk_index: int,
    *,
    chunk_size: int | None = None,
    tokens: int | None = None,
    tokens_estimated: bool = False,
) -> None:
    """Mark the arrival of a chunk, counted from 1, unless that would push out a milestone."""
    milestones_to_come = 1 if span in _spans_with_first_token else 2
    if span.is_recording() and free_event_slots(span) > milestones_to_come:
        _events().chunk_received(span, None, chunk_index, chunk_size, tokens, tokens_estimated)


@guarded("adding a stream-complete event")
def add_stream_complete_event(
    span: Span,
    *,
    total_chunks: int | None = None,
    total_tokens: int | None = None,
    tokens_estimated: bool = False,
    outcome: str = semconv.OUTCOME_COMPLETE,
) -> None:
    """Mark the end of the span's stream. The span itself stays open."""
    if span.is_recording():
        _events().stream_complete(span, None, outcome, total_chunks, total_tokens, tokens_estimated)
