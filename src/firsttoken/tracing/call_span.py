"""The listener that gives a call its span: our own, or one that it adopts from another tool."""

import sys
from collections.abc import Callable
from typing import Any

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN_CONTEXT, Span, SpanContext

from firsttoken.calls.attempts import Attempt
from firsttoken.calls.call import Call
from firsttoken.calls.listeners import StepListener
from firsttoken.calls.phases import SUPERSEDED, Phase
from firsttoken.guard import guarded, raise_if_interruption, report_fault
from firsttoken.peers.chooser import AdoptingChooser
from firsttoken.peers.tools import LLM_SPAN_ATTRIBUTES, modules_beside
from firsttoken.telemetry.events import event_limit
from firsttoken.telemetry.pipeline import Pipeline
from firsttoken.telemetry.spans import OwnSpan
from firsttoken.timing.measure import Result
from firsttoken.timing.samples import ChunkSamples

#: The context key of the call whose span `start_as_current_generation` has made current.
CURRENT_GENERATION = context.create_key("firsttoken-generation")

# Until a span has started, its limit on events is not known. That is applied at the end.
_MOST_SAMPLES_WITHOUT_SPAN = 10_000


def span_of(call: Call) -> "CallSpan":
    """It is the first listener of every call."""
    return call.step_listeners[0]  # type: ignore[return-value]


class CallSpan(StepListener):
    def __init__(self, pipeline: Pipeline, sdk: str, call: Call, is_nested: bool) -> None:
        self._pipeline, self._sdk, self._is_nested = pipeline, sdk, is_nested
        self._own = OwnSpan(pipeline, call.request, call.start_ns)
        self.chooser: OwnSpan | AdoptingChooser = self._own
        #: Before this, starting our span could keep another tool's from being adopted.
        self._may_start = False
        #: While an attempt is sent: that, the context before it, and the one that has our span.
        self._around: tuple[Attempt, Context, Context] | None = None

    @property
    def span(self) -> Span:
        """The span that the telemetry goes on. Asking starts ours, if none has been adopted."""
        return self.chooser.span()

    @property
    def ids(self) -> SpanContext:
        """The span's ids, which are invalid until it can be chosen."""
        is_chosen = self._may_start and not self.chooser.waits_for_first_read
        return self.chooser.span().get_span_context() if is_chosen else INVALID_SPAN_CONTEXT

    def find_parent_with(self, find: Callable[[], Any]) -> None:
        self._own.find_parent = find

    # Other tools

    def look_at_caller(self, call: Call) -> None:
        """As the call starts: it may be inside a generation, or another tool may take part."""
        own = self._own
        if CURRENT_GENERATION in own.parent:
            self._take_over(own.parent[CURRENT_GENERATION], call)  # type: ignore[arg-type]
        try:
            attributes = getattr(own.caller, "attributes", None)
            may_be_llm_span = attributes and any(map(attributes.get, LLM_SPAN_ATTRIBUTES))
            if not may_be_llm_span and sys.modules.keys().isdisjoint(modules_beside(self._sdk)):
                return
        except Exception:
            raise_if_interruption()  # The search in full meets the same fault, and reports it.
        self._adopting(call)
        self.look_for_span(call)

    def _take_over(self, generation: Call, call: Call) -> None:
        """A call inside `start_as_current_generation` reports on that span, in place of marks."""
        caller = self._own.caller
        if span_of(generation).span is caller and self._pipeline.settings.adopt_spans:
            generation.supersede()
            self._adopting(call).adopt(caller)

    def _adopting(self, call: Call) -> AdoptingChooser:
        if isinstance(self.chooser, OwnSpan):
            self.chooser = AdoptingChooser(self._own, self._pipeline, call, self._is_nested)
        return self.chooser

    def look_for_span(self, call: Call, *, in_read: bool = False) -> None:
        """Adopt the LLM span that another tool has opened for this call by now, if any."""
        own = self._own
        # A tool that we do not know shows only by changing the context while the request is made.
        if self.chooser is own and (own.started is not None or context.get_current() is own.parent):
            return
        try:
            chooser = self._adopting(call)
            chooser.look_for_span(while_sending=call.phase.is_sending and not in_read)
            chooser.look_for_metrics(self._sdk)
        except Exception:
            report_fault("looking for other instrumentors")

    @guarded("looking for other instrumentors")
    def look_for_metrics(self, call: Call, sdk: str) -> None:
        """The call uses this SDK beneath its own. Note the other tools that measure that one."""
        if not sys.modules.keys().isdisjoint(modules_beside(sdk)):
            self._adopting(call).look_for_metrics(sdk)

    @guarded("starting a span")
    def choose_in_read(self, call: Call) -> None:
        """The call has started inside a read, where the current span may be an LLM span too.

        If that is unsampled, it is only the reader's, and not another tool's span of this call.
        """
        self.look_for_span(call, in_read=True)
        self.chooser.hand_over()

    # The call's events

    def attempt_began(self, call: Call, attempt: Attempt | None) -> None:
        """Make our span current, so that HTTP spans nest under it."""
        before = context.get_current()
        if self.chooser is not self._own or before is not self._own.parent:
            self.look_for_span(call)
        if not call.phase.is_tentative and (span := self.chooser.span_for_request()) is not None:
            ours = trace.set_span_in_context(span, before)
            if attempt is not None:
                self._around = attempt, before, ours
            context.attach(ours)

    def attempt_ended(self, attempt: Attempt, error: BaseException | None) -> None:
        if (around := self._around) is not None and around[0] is attempt:
            # A coroutine that is collected half-way is closed in some other task's context.
            if not isinstance(error, GeneratorExit):
                context.attach(around[1])
            self._around = None

    def call_failing(self) -> None:
        """If the exception has cut the end of an attempt short, our span is still current."""
        if (around := self._around) is not None and context.get_current() is around[2]:
            context.attach(around[1])
            self._around = None

    def handed_over(self, call: Call) -> None:
        is_tentative = call.phase.is_tentative
        # A call that gives way is tentative only in case another takes over from it.
        self._may_start = not is_tentative or call.options.gives_way
        span = None if is_tentative else self.chooser.hand_over()
        if self._pipeline.settings.trace_chunks:
            self._sample_chunks(call, span)

    def first_asked(self, call: Call) -> None:
        if self.chooser.waits_for_first_read:
            self.look_for_span(call)
            span = self.chooser.hand_over()
            if self._pipeline.settings.trace_chunks:
                self._sample_chunks(call, span)

    def recognised(self, call: Call) -> None:
        self._may_start = True
        self.chooser.hand_over()

    def call_ended(self, result: Result, last_phase: Phase) -> None:
        is_superseded = last_phase is SUPERSEDED
        self._may_start = not is_superseded
        self.chooser.finish(result, superseded=is_superseded)

    def _sample_chunks(self, call: Call, span: Span | None) -> None:
        if span is None or span.is_recording():
            most = _MOST_SAMPLES_WITHOUT_SPAN if span is None else event_limit(span)
            call.timeline.keep_samples(ChunkSamples(self._pipeline.settings.sample_rate, most))
