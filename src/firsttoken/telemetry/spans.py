"""Starts our span, and writes a finished call onto ours or onto an adopted one.

Everything is written at the end, with the timestamps of when it happened. That keeps OpenTelemetry
out of the chunk loop, and no other tool's events can push ours out of the span's bounded list.
"""

import itertools
import traceback

from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN, Span, SpanKind, StatusCode, Tracer

from firsttoken.guard import guarded, report_fault
from firsttoken.telemetry.attributes import reply_attributes, request_attributes, stream_attributes
from firsttoken.telemetry.events import Events
from firsttoken.telemetry.facts import Attributes, Request, Result
from firsttoken.timing.estimate import estimate_tokens

_DEFAULT_LIMIT = 128
_MOST_EVENTS_WITHOUT_LIMIT = 100_000


def start_span(tracer: Tracer, request: Request, parent: Context | None, start_ns: int) -> Span:
    try:
        return tracer.start_span(
            request.span_name,
            parent,
            SpanKind.CLIENT,
            request_attributes(request),
            start_time=start_ns or None,
        )
    except Exception as error:
        report_fault("starting a span")
        # When a processor raises in on_start, the span has begun, and others expect its end.
        frames = traceback.walk_tb(error.__traceback__)
        receivers = (frame.f_locals.get("self") for frame, _ in frames)
        return next((span for span in receivers if isinstance(span, Span)), INVALID_SPAN)


def event_limit(span: Span) -> int:
    limit = getattr(getattr(span, "_limits", None), "max_events", _DEFAULT_LIMIT)
    return _MOST_EVENTS_WITHOUT_LIMIT if limit is None else limit


def free_event_slots(span: Span) -> int:
    return event_limit(span) - len(getattr(span, "events", ()))


def end_own_span(span: Span, result: Result, events: Events | None) -> None:
    """End our span. Without `events`, another call has told the story of its stream."""
    if not span.is_recording():
        return
    end_ns = result.end_ns
    try:
        attributes = reply_attributes(result)
        if events is not None:
            attributes.update(stream_attributes(result))
            _add_events(span, result, events, end_ns)
        span.set_attributes(attributes)
        if result.error_type is not None:
            # No description: providers quote the prompt in their error messages.
            span.set_status(StatusCode.ERROR)
    finally:
        span.end(end_ns)


def update_request(span: Span, request: Request) -> None:
    """A retry or a fallback went to another model or server than the span started with."""
    if span.is_recording():
        span.update_name(request.span_name)
        span.set_attributes(request_attributes(request))


@guarded("writing to another tool's span")
def write_adopted(span: Span, result: Result, events: Events, span_end_ns: int) -> None:
    """Add to a span that its owner is about to end, replacing nothing of the owner's."""
    ours: Attributes = {
        **stream_attributes(result),
        **reply_attributes(result),
        **request_attributes(result.request),
    }
    theirs = getattr(span, "attributes", None) or {}
    for name in theirs:
        ours.pop(name, None)
    limit = getattr(getattr(span, "_limits", None), "max_span_attributes", None)
    if limit is not None and len(theirs) + len(ours) > limit:
        ours = dict(itertools.islice(ours.items(), max(0, limit - len(theirs))))
    span.set_attributes(ours)
    _add_events(span, result, events, min(result.end_ns or span_end_ns, span_end_ns))


def _add_events(span: Span, result: Result, events: Events, end_ns: int | None) -> None:
    first_token = result.times.time_to_first_token
    if first_token is not None:
        events.first_token(span, result.timestamp(first_token), result.first_kind)
    if result.samples is not None:
        for number, at, size, tokens in result.samples.thinned(free_event_slots(span) - 1):
            events.chunk_received(
                span,
                result.timestamp(at - result.start),
                number,
                size or 0,
                estimate_tokens(size is not None, size or 0) if tokens is None else tokens,
                tokens is None,
            )
    events.stream_complete(
        span, end_ns, result.outcome, result.chunks, result.tokens, result.tokens_estimated
    )
