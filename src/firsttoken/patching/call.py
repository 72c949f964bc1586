"""An instrumented call: a `Generation` that hooks feed, from the request to the stream's end."""

import weakref
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace import INVALID_SPAN, Span

from firsttoken import semconv
from firsttoken.generation import CURRENT_GENERATION, Generation, outcome_of
from firsttoken.guard import guarded, report_fault
from firsttoken.patching import endings, langchain_runs
from firsttoken.telemetry import finalizers, peers, spans
from firsttoken.telemetry.adoption import Adoption, is_free, underlying
from firsttoken.telemetry.events import Events
from firsttoken.telemetry.facts import Reply, Request, Result, error_type_of
from firsttoken.telemetry.pipeline import Pipeline
from firsttoken.timing import clock
from firsttoken.timing.output import ChunkOutput

#: Says what output a chunk holds, and notes all else that it tells in the reply.
Reader = Callable[[Any, Reply], ChunkOutput]

#: The call on whose behalf the running code sends or reads. Use `running_call` to read it.
current_call: ContextVar["Call | None"] = ContextVar("firsttoken_call", default=None)

#: Told when the running code starts a call, or first reads one. An observed stream listens here.
on_inner_call: ContextVar[Callable[[], None] | None] = ContextVar("firsttoken_inner", default=None)

# A weak reference fires only while it is itself alive, so the open calls are kept here.
_anchored: dict["Call", "weakref.ref[Any]"] = {}
_NO_CONTEXT = context.Context()
langchain_runs.watch()


def running_call() -> "Call | None":
    """The call that the current code is a part of, as OpenAI's SDK is of a call to LiteLLM."""
    call = current_call.get()
    # A background task can inherit the variable and outlive the call.
    return call if call is not None and call.is_waiting else None


def _is_unsampled(span: Span) -> bool:
    ids = span.get_span_context()
    return ids.is_valid and not ids.trace_flags.sampled and not span.is_recording()


class Call(Generation):
    """None of its methods raises, and it holds nothing that leads to the SDK's stream."""

    _waits_known = True
    _counts_chunks = True
    #: The SDK has not yet returned to the program.
    sending = True
    #: The program has asked for a chunk.
    reading_began = False
    has_end_marker = False
    #: Tells whether the body ended with the dialect's end marker, where it has one.
    saw_end_marker: Callable[[], bool] | None = None
    #: The identity of the SDK client that sends the request, where hooks need to recognise it.
    client_id = 0
    _attempts = 0
    _faulted = False
    _request_changed = False
    _adoption: Adoption | None = None
    #: A second LLM span of this call, to adopt if the first turns out not to last.
    _spare: "weakref.ref[Span] | None" = None
    #: False once our span is started, or another tool's stands for this call, sampled or not.
    _needs_span = True
    _owns_span = False

    def __init__(
        self, pipeline: Pipeline, sdk: str, request: Request, read: Reader, reply: Reply | None
    ) -> None:
        super().__init__(pipeline, request, reply or Reply(request.choices))
        self.request, self.reply, self.timeline = request, self._reply, self._timeline
        self.read = read
        self._parent = context.get_current()
        self._caller_span = trace.get_current_span(self._parent)
        self.uses_sdk(sdk)
        if tell := on_inner_call.get():
            tell()
        if pipeline.settings.adopt_spans:
            self._adopt_generation()
            self.look_for_span()

    @property
    def is_waiting(self) -> bool:
        """Whether the program is inside the SDK now, sending this call or reading from it."""
        return self._result is None and (self.sending or self._timeline.asked is not None)

    @property
    def is_anchored(self) -> bool:
        return self in _anchored

    # The request

    @guarded("looking for other instrumentors")
    def uses_sdk(self, sdk: str) -> None:
        self._left_to_peers |= peers.metrics_left_to_peers(sdk)

    def redirect(self, **changes: Any) -> None:
        """The request goes to another model, provider or server than was first thought."""
        for name, value in changes.items():
            if value is not None and getattr(self._request, name) != value:
                setattr(self._request, name, value)
                self._request_changed = True

    @guarded("starting an attempt")
    def attempt(self) -> Span | None:
        """A request is about to be sent. Returns our own span, if that should be current for it."""
        self._attempts += 1
        self.look_for_span()
        span = self._carrier()
        return span if self._owns_span and span.get_span_context().is_valid else None

    @guarded("reading the clock")
    def headers_arrived(self) -> None:
        if self._timeline.first_token is None and self._timeline.trusted:
            self._timeline.headers = clock.now()

    @guarded("handing a stream over")
    def hand_over(self) -> None:
        """The SDK returns to the program, whose time it is until it asks for a chunk."""
        self.sending = False
        self.stop_waiting()
        if self._adoption is not None and self._adoption.end_ns is not None:
            self._leave_adopted_span()
        self._prepare_for_chunks(self._carrier())
        self._let_go_of_context()

    def ends_with(self, holder: object) -> None:
        """The stream is abandoned when `holder` is collected."""
        _anchored[self] = weakref.ref(holder, self._holder_collected)
        if self._result is not None:
            _anchored.pop(self, None)

    def _holder_collected(self, _: object) -> None:
        if self.sending:  # Middleware has thrown a response away, and may try again.
            _anchored.pop(self, None)
        else:
            self._abandon()

    # The stream

    def ask(self) -> None:
        if not self.reading_began:
            self.reading_began = True
            if tell := on_inner_call.get():
                tell()
        try:
            self._timeline.asked = clock.now()
        except Exception:
            self.fault("reading the clock")

    def arrive(self, chunk: object) -> None:
        try:
            self._timeline.arrive(clock.now(), self.read(chunk, self._reply))
        except Exception:
            self.missed_chunk()

    def stop_waiting(self) -> None:
        try:
            self._timeline.stop_waiting(clock.now())
        except Exception:
            self.fault("reading the clock")
            self._timeline.asked = None

    def missed_chunk(self) -> None:
        self.fault("reading a chunk")
        self._timeline.chunks += 1
        self._timeline.asked = None

    def fault(self, doing: str) -> None:
        """Call while handling an exception of ours: what follows it can no longer be measured."""
        if not self._faulted:
            self._faulted = True
            report_fault(doing)
        self._timeline.distrust()

    def go_blind(self) -> None:
        """The stream is in a form that we cannot read, so only its ending will be known."""
        self._counts_chunks = False
        self._timeline.distrust()

    # The endings

    @guarded("ending a stream")
    def exhausted(self) -> None:
        # A reply that has seen its finish turns `truncated` into `complete`.
        if not self._timeline.trusted or (
            self.saw_end_marker is not None and self.saw_end_marker()
        ):
            self._finish(semconv.OUTCOME_COMPLETE)
        else:
            self._finish(semconv.OUTCOME_TRUNCATED)

    def failed(self, error: BaseException) -> None:
        self._finish(outcome_of(error), error_type_of(error))

    def closed(self) -> None:
        if self._result is None:
            self._finish(endings.outcome_of_close())

    def unwatchable(self) -> None:
        """The SDK returned something that we cannot follow, so the call ends here."""
        self.go_blind()
        self._finish(semconv.OUTCOME_COMPLETE)

    def dropped(self) -> None:
        self._abandon()

    def _conclude(self, outcome: str, error_type: str | None) -> Result:
        _anchored.pop(self, None)
        if self._adoption is not None:
            self._let_go_of_context()
        try:
            self._reply.review()
        except Exception:
            self.fault("reading a reply")
        result = super()._conclude(outcome, error_type)
        if self._attempts:
            result.retries = self._attempts - 1
        return result

    # The span

    def _adopt_generation(self) -> None:
        generation = self._parent.get(CURRENT_GENERATION)
        if isinstance(generation, Generation) and generation.span is self._caller_span:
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

    @guarded("looking for a span to adopt")
    def look_for_span(self) -> None:
        """Adopt the LLM span that another tool has opened for this call by now, if any."""
        if not self._needs_span or not self._pipeline.settings.adopt_spans:
            return
        if self._adoption is not None and self._adoption.end_ns is not None:
            # That span stood for an attempt that failed.
            self._leave_adopted_span()
        if self._timeline.first_token is not None:
            return  # A span that starts now would have its first token before its start.
        current = trace.get_current_span()
        if self.sending and self._adoption is None and self._is_unsampled_peer(current):
            self._needs_span = False
        for span in map(underlying, peers.llm_spans(current)):
            if not is_free(span):
                if self._adoption is None and _is_unsampled(span):
                    self._needs_span = False
                continue
            if self._adoption is None:
                self._adoption = Adoption(span, self)
            else:
                self._spare = weakref.ref(span)

    def _is_unsampled_peer(self, span: Span) -> bool:
        """Whether another tool has opened `span` since the call began, and will not export it."""
        return span is not self._caller_span and _is_unsampled(span)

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
        if self._needs_span:
            self._needs_span, self._owns_span, self._request_changed = False, True, False
            self._start_span(self._parent)
        return self._span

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


def _write_adopted(span: Span, result: Result, events: Events, end_ns: int) -> None:
    first_token = result.times.time_to_first_token
    if first_token is not None and end_ns < result.timestamp(first_token):
        # The owner dates its end back to before the stream. Our events keep their true times.
        end_ns = result.end_ns or result.timestamp(first_token)
    spans.write_adopted(span, result, events, end_ns)
