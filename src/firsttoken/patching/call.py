"""An instrumented call: a `Generation` that hooks feed, from the request to the stream's end."""

import functools
import sys
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from opentelemetry import context
from opentelemetry.trace import Span

from firsttoken import semconv
from firsttoken.generation import outcome_of
from firsttoken.guard import guarded, report_fault
from firsttoken.patching import endings, logfire_frames
from firsttoken.patching.carrier import CarriedGeneration
from firsttoken.telemetry import peer_metrics, peers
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


def running_call() -> "Call | None":
    """The call that the current code is a part of, as OpenAI's SDK is of a call to LiteLLM."""
    call = current_call.get()
    # A background task can inherit the variable and outlive the call.
    return call if call is not None and call.is_waiting else None


@functools.cache
def _neighbours_of(sdk: str) -> tuple[str, ...]:
    return tuple({"logfire", *peers.HIDING_SPANS, *peer_metrics.packages_beside(sdk)})


def _is_alone(sdk: str, caller: Span) -> bool:
    try:
        return sys.modules.keys().isdisjoint(_neighbours_of(sdk)) and not peers.is_llm_span(caller)
    except Exception:
        return False  # The search in full meets the same fault, and reports it.


class Call(CarriedGeneration):
    """None of its methods raises, and it holds nothing that leads to the SDK's stream."""

    _waits_known = True
    _counts_chunks = True
    _faulted = False

    def __init__(
        self, pipeline: Pipeline, sdk: str, request: Request, read: Reader, reply: Reply | None
    ) -> None:
        self.has_end_marker = False
        #: Tells whether the body ended with the dialect's end marker, where it has one.
        self.saw_end_marker: Callable[[], bool] | None = None
        #: The identity of the SDK client that sends the request, where hooks need to recognise it.
        self.client_id = 0
        self._attempts = 0
        #: The other tools that record standard metrics for this call.
        self._peers: frozenset[peer_metrics.Peer] = frozenset()
        super().__init__(pipeline, request, reply or Reply(request.choices))
        self.request, self.reply, self.timeline = request, self._reply, self._timeline
        self.read = read
        self._sdk = sdk
        #: No other tool can be taking part, unless it is about to change the context.
        self._is_alone = _is_alone(sdk, self._caller_span)
        if tell := on_inner_call.get():
            tell()
        if not self._is_alone:
            self.look_for_span()

    @property
    def is_anchored(self) -> bool:
        return self in _anchored

    # The request

    @guarded("looking for other instrumentors")
    def uses_sdk(self, sdk: str) -> None:
        self._note_peers(sdk)

    def look_for_span(self) -> None:
        """Adopt the LLM span that another tool has opened for this call by now, if any."""
        try:
            if self._is_alone and context.get_current() is self._parent:
                return
            if logfire := sys.modules.get("logfire"):
                logfire_frames.hide_from(logfire)
            self._adopt_llm_span()
            self._note_peers(self._sdk)
        except Exception:
            report_fault("looking for other instrumentors")

    def _note_peers(self, sdk: str) -> None:
        if found := peer_metrics.peers_measuring(sdk, self._pipeline.meter_provider):
            self._peers = self._peers.union(found)
            self._left_to_peers = peer_metrics.recorded_by(self._peers)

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

    def headers_arrived(self) -> None:
        if self._timeline.first_token is None and self._timeline.trusted:
            try:
                self._timeline.headers = clock.now()
            except Exception:
                report_fault("reading the clock")

    @guarded("handing a stream over")
    def hand_over(self) -> None:
        """The SDK returns to the program, whose time it is until it asks for a chunk."""
        self.sending = False
        self.stop_waiting()
        self._leave_span_if_ended()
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
            if self._choice_is_put_off:
                self._choose_at_first_read()
            if tell := on_inner_call.get():
                tell()
        try:
            self._timeline.asked = clock.now()
        except Exception:
            self.asked_without_clock()

    def asked_without_clock(self) -> None:
        self.fault("reading the clock")
        # The endings still need to know that the program is inside a read.
        self._timeline.asked = self._timeline.last_arrival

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
        if self._peers:
            self._left_to_peers = peer_metrics.recorded_by(
                self._peers, result.outcome, sending=self.sending
            )
        return result
