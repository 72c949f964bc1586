"""Chooses the span that a call's telemetry goes on: another tool's LLM span, or else our own.

A call begins with `OwnSpan`, the trivial chooser. That is put inside an `AdoptingChooser` only when
another tool may be taking part.
"""

import functools
import weakref

from opentelemetry import trace
from opentelemetry.trace import INVALID_SPAN, Span

from firsttoken import semconv
from firsttoken.calls.call import Call
from firsttoken.guard import guarded
from firsttoken.peers import logfire, openllmetry, tools
from firsttoken.peers.adoption import Adoption, is_free, offer_to_next, underlying
from firsttoken.peers.owner_endings import owner_ends_span
from firsttoken.peers.tool import NONE, FindByResponse, Names, Recorder
from firsttoken.telemetry import finalizers
from firsttoken.telemetry.pipeline import Pipeline
from firsttoken.telemetry.spans import OwnSpan, write_adopted
from firsttoken.timing.measure import Result


class AdoptingChooser:
    """It has the methods of `OwnSpan`, which say what they are for, and more to find spans with."""

    def __init__(self, own: OwnSpan, pipeline: Pipeline, call: Call, is_nested: bool) -> None:
        logfire.hide_our_frames()
        self.waits_for_first_read, self._is_nested = False, is_nested
        self._own, self._pipeline, self._timeline = own, pipeline, call.timeline
        # Weak, or a call and its chooser would both wait for the garbage collector.
        self._call = weakref.ref(call)
        self._adoption: Adoption | None = None
        #: A second LLM span of this call, to adopt if the first turns out not to last.
        self._second_choice: weakref.ref[Span] | None = None
        self._recorders: frozenset[Recorder] = frozenset()
        self._result: Result | None = None
        #: While there is one, the choice waits until the span is needed, as it is at the end.
        self._find_late = tools.late_span_finder() if call.options.is_on_socket else None

    def look_for_metrics(self, sdk: str) -> None:
        if found := tools.recorders_taking_part(sdk, self._pipeline.meter_provider):
            self._recorders = self._recorders.union(found)

    def metrics_of_peers(self, outcome: str, while_sending: bool) -> Names:
        names, had_output = NONE, self._timeline.first_token is not None
        for recorder in self._recorders:
            names |= recorder.records(outcome, while_sending, had_output)
        return names

    def look_for_span(self, *, while_sending: bool) -> None:
        self.waits_for_first_read = False
        if self._own.started is not None or not self._pipeline.settings.adopt_spans:
            return
        self._leave_span_if_ended()  # It stood for an attempt that failed.
        if self._timeline.first_token is not None:
            return  # A span that starts now would have its first token before its start.
        current = trace.get_current_span()
        # An unsampled span has no attributes. If it began inside the SDK's call, it is a peer's.
        unsampled = while_sending and current is not self._own.caller and _is_unsampled(current)
        for span in map(underlying, tools.llm_spans(current)):
            if self._is_nested and _is_ours(span):
                continue  # It is that of the call in whose hook the program makes this one.
            if self._adoption is None:
                offer_to_next(span)
            if not is_free(span):
                unsampled = unsampled or _is_unsampled(span)
            elif self._adoption is None:
                self.adopt(span)
            else:
                self._second_choice = weakref.ref(span)
                if openllmetry.may_never_end(self._adoption.span()):
                    self._leave_adopted_span()
        if self._adoption is None:
            if unsampled:
                self._own.forgo()
            self.waits_for_first_read = while_sending and openllmetry.will_start_span_later()

    def adopt(self, span: Span | None) -> None:
        if span is not None and is_free(span):
            self._adoption = Adoption(span, self)

    def _leave_span_if_ended(self) -> None:
        if self._adoption is not None and self._adoption.end_ns is not None:
            self._leave_adopted_span()

    def _leave_adopted_span(self) -> None:
        left, self._adoption = self._adoption, None
        second_choice, self._second_choice = self._second_choice, None
        if left is not None:
            left.release()
        self.adopt(second_choice() if second_choice else None)

    @guarded("looking for other instrumentors")
    def _adopt_late(self, find: FindByResponse) -> None:
        """The span is dated back to the call's start, from which back ends measure the wait."""
        if (call := self._call()) is None or (found := find(call.reply.id)) is None:
            return
        state = getattr(span := underlying(found), "__dict__", {})
        if call.start_ns and state.get("_start_time") and is_free(span):
            state["_start_time"] = min(state["_start_time"], call.start_ns)
            self.adopt(span)

    def span(self) -> Span:
        find, self._find_late = self._find_late, None
        if find is not None and self._adoption is None and self._own.started is None:
            self._adopt_late(find)
        if self._adoption is not None:
            return self._adoption.span() or INVALID_SPAN
        return self._own.span()

    def span_for_request(self) -> Span | None:
        is_ours = self._adoption is None and not self.waits_for_first_read
        return self._own.span_for_request() if is_ours else None

    def hand_over(self) -> Span | None:
        self._leave_span_if_ended()
        span = None if self.waits_for_first_read or self._find_late else self.span()
        self.forget_context()
        return span

    def forget_context(self) -> None:
        self._own.forget_context()

    def finish(self, result: Result, *, superseded: bool = False) -> None:
        if superseded:
            self._second_choice = None
            self._leave_adopted_span()
            self._own.finish(result, superseded=True)
        else:
            self._result = result
            self.forget_context()
            self._write()

    @guarded("reporting a stream")
    def _write(self) -> None:
        result, adoption = self._result, self._adoption
        if result is not None and adoption is None:
            self._own.finish(result)
        elif result is not None and adoption is not None and adoption.end_ns is not None:
            self._own.forgo()
            self._adoption = None
            adoption.release(functools.partial(write_adopted, self._pipeline, result))

    def on_owner_end(self) -> None:
        """The owner wants to end the span, which waits until the adoption is released."""
        if self._result is not None:
            finalizers.run_clear_of_locks(self._write)
        elif (call := self._call()) is not None and not owner_ends_span(call):
            self._leave_adopted_span()

    def on_owner_gone(self) -> None:
        """The owner dropped the span, or the program exits, and it will never be exported."""
        self._leave_adopted_span()
        self._write()

    def on_next_call(self) -> None:
        """Another call is being made under the span, and would adopt it if it were released."""
        result = self._result
        if result and result.error_type and result.times.time_to_first_token is None:
            # The owner tries again, or another model. Its span is for the call that answers.
            self._second_choice = None
            self.on_owner_gone()


def _is_ours(span: Span) -> bool:
    return getattr(getattr(span, "instrumentation_scope", None), "name", None) == semconv.SCOPE


def _is_unsampled(span: Span) -> bool:
    ids = span.get_span_context()
    return ids.is_valid and not ids.trace_flags.sampled and not span.is_recording()
