"""Chooses the span that carries a call's telemetry: another tool's LLM span, or else our own."""

import weakref

from opentelemetry import context, trace
from opentelemetry.trace import INVALID_SPAN, Span

from firsttoken import semconv
from firsttoken.generation import CURRENT_GENERATION, Generation
from firsttoken.guard import guarded
from firsttoken.patching import endings
from firsttoken.telemetry import finalizers, peers, spans, wrapper_spans
from firsttoken.telemetry.adoption import Adoption, is_free, offer_to_next, underlying
from firsttoken.telemetry.events import Events
from firsttoken.telemetry.facts import Reply, Request, Result
from firsttoken.telemetry.pipeline import Pipeline

_NO_CONTEXT = context.Context()


class CarriedGeneration(Generation):
    """The half of a `Call` that deals with spans."""

    #: A second LLM span of this call, to adopt if the first turns out not to last.
    _spare: "weakref.ref[Span] | None" = None

    def __init__(self, pipeline: Pipeline, request: Request, reply: Reply) -> None:
        #: The SDK has not yet returned to the program.
        self.sending = True
        #: The program has asked for a chunk.
        self.reading_began = False
        self._request_changed = False
        self._adoption: Adoption | None = None
        #: False once our span is started, or another tool's stands for this call, sampled or not.
        self._needs_span = True
        self._owns_span = False
        #: Another tool's span is yet to start, so the choice waits for the first read.
        self._choice_is_put_off = False
        self._parent = context.get_current()
        self._caller_span = trace.get_current_span(self._parent)
        super().__init__(pipeline, request, reply)
        if CURRENT_GENERATION in self._parent:
            self._join(self._parent[CURRENT_GENERATION])

    @property
    def is_waiting(self) -> bool:
        """Whether the program is inside the SDK now, sending this call or reading from it."""
        return self._result is None and (self.sending or self._timeline.asked is not None)

    def _join(self, generation: object) -> None:
        if (
            isinstance(generation, Generation)
            and generation.span is self._caller_span
            and self._pipeline.settings.adopt_spans
        ):
            generation._supersede()
            if is_free(generation.span):
                self._adoption = Adoption(generation.span, self)

    def _let_go_of_context(self) -> None:
        """Keep only the parent's ids: the context can lead to the stream or the adopted span."""
        if self._needs_span:
            self._caller_span = trace.NonRecordingSpan(self._caller_span.get_span_context())
            self._parent = trace.set_span_in_context(self._caller_span, _NO_CONTEXT)
        else:
            self._caller_span, self._parent = INVALID_SPAN, _NO_CONTEXT

    def _adopt_llm_span(self) -> None:
        if not self._needs_span or not self._pipeline.settings.adopt_spans:
            return
        self._leave_span_if_ended()  # It stood for an attempt that failed.
        if self._timeline.first_token is not None:
            return  # A span that starts now would have its first token before its start.
        current = trace.get_current_span()
        unsampled = self.sending and current is not self._caller_span and _is_unsampled(current)
        for span in map(underlying, peers.llm_spans(current)):
            if self._adoption is None:
                offer_to_next(span)
            if not is_free(span):
                unsampled = unsampled or _is_unsampled(span)
            elif self._adoption is None:
                self._adoption = Adoption(span, self)
            else:
                self._spare = weakref.ref(span)
                if peers.may_never_end(self._adoption.span()):
                    self._leave_adopted_span()
        if unsampled and self._adoption is None:
            self._needs_span = False
        if self._adoption is None:
            self._choice_is_put_off = self.sending and wrapper_spans.is_coming()

    def _leave_span_if_ended(self) -> None:
        if self._adoption is not None and self._adoption.end_ns is not None:
            self._leave_adopted_span()

    def _leave_adopted_span(self) -> None:
        left, self._adoption = self._adoption, None
        if left is not None:
            left.release()
        spare, self._spare = self._spare() if self._spare else None, None
        if spare is not None and is_free(spare):
            self._adoption = Adoption(spare, self)

    def _carrier(self) -> Span:
        """The span that the telemetry goes on. Ours starts late, with the call's start time."""
        if self._adoption is not None:
            return self._adoption.span() or INVALID_SPAN
        if self._needs_span and not (self._choice_is_put_off and self._result is None):
            self._needs_span, self._owns_span, self._request_changed = False, True, False
            self._start_span(self._parent)
        return self._span

    @guarded("looking for a span to adopt")
    def _choose_at_first_read(self) -> None:
        self._choice_is_put_off = False
        self._adopt_llm_span()
        self._prepare_for_chunks(self._carrier())

    def on_owner_end(self) -> None:
        if self._result is not None:
            finalizers.run_outside_collector(self._write_span)
        elif not self.is_waiting:  # Otherwise the wait is about to show how the stream ended.
            outcome = endings.outcome_of_owner_end()
            if outcome is not None or self.reading_began:
                self._finish(outcome or semconv.OUTCOME_CLOSED)
            else:
                self._leave_adopted_span()

    def on_owner_gone(self) -> None:
        self._leave_adopted_span()
        self._write_span()

    def on_next_call(self) -> None:
        result = self._result
        if result and result.error_type and result.times.time_to_first_token is None:
            # The owner tries again, or another model. Its span is for the call that answers.
            self._spare = None
            self.on_owner_gone()

    @guarded("reporting a stream")
    def _report(self) -> None:
        if self._result is not None:
            self._record_metrics(self._result, self._carrier())
            self._write_span()

    @guarded("reporting a stream")
    def _write_span(self) -> None:
        result, adoption, events = self._result, self._adoption, self._pipeline.events
        if result is None:
            return
        if adoption is None:
            span = self._carrier()
            if self._request_changed:
                spans.update_request(span, self._request)
            spans.end_own_span(span, result, events)
        elif adoption.end_ns is not None:
            self._needs_span = False
            self._adoption = None
            adoption.release(lambda span, end_ns: _write_adopted(span, result, events, end_ns))


def _is_unsampled(span: Span) -> bool:
    ids = span.get_span_context()
    return ids.is_valid and not ids.trace_flags.sampled and not span.is_recording()


def _write_adopted(span: Span, result: Result, events: Events, end_ns: int) -> None:
    first_token = result.times.time_to_first_token
    if first_token is not None and end_ns < result.timestamp(first_token):
        # The owner dates its end back to before the stream. Our events keep their true times.
        end_ns = result.end_ns or result.timestamp(first_token)
    spans.write_adopted(span, result, events, end_ns)
