"""Single events, for a span of the caller's own."""

import weakref

from opentelemetry.trace import Span

from firsttoken import semconv
from firsttoken.config import OPTIONS
from firsttoken.guard import guarded
from firsttoken.telemetry.events import EVENT_STYLES, Events, free_event_slots
from firsttoken.telemetry.finalizers import run_clear_of_locks
from firsttoken.timing import clock

_spans_with_first_token: "weakref.WeakSet[Span]" = weakref.WeakSet()


def _events() -> Events:
    return EVENT_STYLES[OPTIONS["event_names"].read()]


@guarded("adding a first-token event")
def add_first_token_event(span: Span, *, kind: str = semconv.KIND_TEXT) -> None:
    """Mark this moment as the span's first token. Only the first call on a span counts."""
    if span.is_recording() and span not in _spans_with_first_token:
        _spans_with_first_token.add(span)
        run_clear_of_locks(_events().first_token, span, clock.wall_ns(), kind)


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
        run_clear_of_locks(
            _events().chunk_received,
            span,
            clock.wall_ns(),
            chunk_index,
            chunk_size,
            (tokens, tokens_estimated),
        )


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
        tokens = total_tokens, tokens_estimated
        run_clear_of_locks(
            _events().stream_complete, span, clock.wall_ns(), outcome, total_chunks, tokens
        )
