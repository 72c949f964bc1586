"""Starts our own span, and writes a call that has ended onto ours or onto an adopted one.

Everything is written at the end, with the timestamps of when it happened. That keeps OpenTelemetry
out of the chunk loop, and no other tool's events can push ours out of the span's bounded list.
"""

import itertools
import operator
import traceback
from collections.abc import Callable

from opentelemetry import baggage, context, trace
from opentelemetry.trace import INVALID_SPAN, Span, SpanKind, StatusCode

from firsttoken.facts import Request
from firsttoken.guard import guarded, report_fault
from firsttoken.telemetry import own_providers
from firsttoken.telemetry.attributes import reply_attributes, request_attributes, stream_attributes
from firsttoken.telemetry.labels import IN_CONTEXT, labels_from
from firsttoken.telemetry.pipeline import Pipeline
from firsttoken.timing.measure import Result

_NO_CONTEXT = context.Context()
_NO_METRICS: frozenset[str] = frozenset()
_destination_of = operator.attrgetter("provider", "model", "host", "port", "parameters")


class OwnSpan:
    """A call's own span. It starts when it is first needed, dated back to the call's start.

    This is also the trivial span chooser, for a call in which no other tool takes part.
    """

    #: Whether another tool's span is yet to start, so that the choice waits for the first read.
    waits_for_first_read = False
    #: Gives a parent for a span that has none.
    find_parent: Callable[[], Span] | None = None

    def __init__(self, pipeline: Pipeline, request: Request, start_ns: int) -> None:
        self._pipeline, self._request, self._start_ns = pipeline, request, start_ns
        #: The context in which the program made the call, and the span that was current there.
        self.parent = context.get_current()
        self.caller = trace.get_current_span(self.parent) if self.parent else INVALID_SPAN
        # Labels are taken now, as the stream may be read in another context.
        keys, of_blocks = pipeline.settings.baggage_labels, self.parent.get(IN_CONTEXT)
        if of_blocks or (keys and baggage.get_all(self.parent).keys() & keys):
            request.labels = labels_from(of_blocks, baggage.get_all(self.parent), keys) or ()
        #: None until the span is started, or is known not to be needed.
        self.started: Span | None = None
        self._started_for: object = None

    def span(self) -> Span:
        if self.started is None:
            self.started = self._start()
        return self.started

    def span_for_request(self) -> Span | None:
        """The span to make current while a request is sent, if any."""
        span = self.started or self.span()
        is_shared = span.get_span_context().is_valid and not self._pipeline.has_private_spans
        return span if is_shared else None

    def hand_over(self) -> Span | None:
        """Choose the span, as the program gets the stream. None if the choice has to wait."""
        span = self.started or self.span()
        self.forget_context()
        return span

    def forget_context(self) -> None:
        """Keep at most the parent's ids: the context can lead to the stream or an adopted span."""
        if self.started is None and self.parent:
            self.caller = trace.NonRecordingSpan(self.caller.get_span_context())
            self.parent = trace.set_span_in_context(self.caller, _NO_CONTEXT)
        else:
            self.caller, self.parent = INVALID_SPAN, _NO_CONTEXT

    def forgo(self) -> None:
        """Another span stands for this call, so ours will not start."""
        self.started = self.started or INVALID_SPAN

    def metrics_of_peers(self, outcome: str, while_sending: bool) -> frozenset[str]:
        """The standard metrics that other tools record for a call that ends in this way."""
        return _NO_METRICS

    def _start(self) -> Span:
        request = self._request
        self._started_for = _destination_of(request)
        try:
            parent = self.parent
            if self.find_parent is not None and not self.caller.get_span_context().is_valid:
                parent = trace.set_span_in_context(self.find_parent(), parent)
            return self._pipeline.tracer().start_span(
                request.span_name,
                parent,
                SpanKind.CLIENT,
                request_attributes(request),
                start_time=self._start_ns or None,
            )
        except Exception as error:
            report_fault("starting a span")
            # When a processor raises in on_start, the span has begun, and others expect its end.
            frames = traceback.walk_tb(error.__traceback__)
            receivers = (frame.f_locals.get("self") for frame, _ in frames)
            return next((span for span in receivers if isinstance(span, Span)), INVALID_SPAN)

    def finish(self, result: Result, *, superseded: bool = False) -> None:
        """End the span. That of a superseded call does not start now, and tells of no stream."""
        span = self.started or (INVALID_SPAN if superseded else self.span())
        if not span.is_recording():
            return
        try:
            attributes = reply_attributes(result)
            if _destination_of(self._request) != self._started_for:
                # A retry or a fallback went to another model or server than the first.
                span.update_name(self._request.span_name)
                attributes = request_attributes(self._request) | attributes
            if not superseded:
                attributes |= stream_attributes(
                    result, for_langfuse=self._pipeline.settings.langfuse
                )
                self._pipeline.events.add_all(span, result, result.end_ns)
            span.set_attributes(attributes)
            if result.error_type is not None:
                # No description: providers quote the prompt in their error messages.
                span.set_status(StatusCode.ERROR)
        finally:
            span.end(result.end_ns)


@guarded("writing to another tool's span")
def write_adopted(pipeline: Pipeline, result: Result, span: Span, span_end_ns: int) -> None:
    """Add to a span that its owner is about to end, replacing nothing of the owner's."""
    ours = stream_attributes(result, for_langfuse=pipeline.settings.langfuse)
    ours |= reply_attributes(result) | request_attributes(result.request)
    own_providers.label_names.update(dict(result.request.labels))
    theirs = getattr(span, "attributes", None) or {}
    for name in ours.keys() & theirs:
        del ours[name]
    limit = getattr(getattr(span, "_limits", None), "max_span_attributes", None)
    if limit is not None and len(theirs) + len(ours) > limit:
        ours = dict(itertools.islice(ours.items(), max(0, limit - len(theirs))))
    span.set_attributes(ours)
    first_token = result.times.time_to_first_token
    if first_token is not None and span_end_ns < result.timestamp(first_token):
        # The owner dates its end back to before the stream. Our events keep their true times.
        span_end_ns = result.end_ns or result.timestamp(first_token)
    pipeline.events.add_all(span, result, min(result.end_ns or span_end_ns, span_end_ns))
