"""One streaming call, from its request to its one ending."""

import contextlib
import functools
import sys
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from opentelemetry.context import create_key, get_current
from opentelemetry.instrumentation.utils import is_instrumentation_enabled
from opentelemetry.trace import Span

from firsttoken import semconv
from firsttoken.calls import endings
from firsttoken.calls.current import current_call as current_call
from firsttoken.calls.event_loops import LoopMonitor, monitor_of_gevent, monitor_of_running_task
from firsttoken.calls.listeners import CallListener, Listener, listener_now
from firsttoken.calls.phases import (
    BEFORE_THE_FIRST_READ,
    ENDED,
    INSIDE_THE_SDK,
    MOVES,
    READING,
    SENDING,
    SUPERSEDED,
    UNREAD,
)
from firsttoken.facts import Reply, Request, error_type_of
from firsttoken.guard import guarded, raise_if_interruption, report_fault
from firsttoken.interruptions import signal_again
from firsttoken.peers.chooser import AdoptingChooser
from firsttoken.peers.tools import LLM_SPAN_ATTRIBUTES, modules_beside
from firsttoken.prompts.comparison import compare_prompt
from firsttoken.telemetry import finalizers, open_streams
from firsttoken.telemetry.events import event_limit
from firsttoken.telemetry.pipeline import Pipeline
from firsttoken.telemetry.spans import OwnSpan
from firsttoken.timing import clock
from firsttoken.timing.measure import PROGRAM, PROVIDER, SDK, Result, measure
from firsttoken.timing.output import ChunkOutput, Reader
from firsttoken.timing.samples import ChunkSamples
from firsttoken.timing.timeline import Timeline

if TYPE_CHECKING:
    from firsttoken.calls.attempts import Attempt

#: The context key of the call whose span `start_as_current_generation` has made current.
CURRENT_GENERATION = create_key("firsttoken-generation")

#: The open call that each holder belongs to, by the holder's `id`.
call_of_holder: dict[int, "Call"] = {}
# Until a span has started, its limit on events is not known. That is applied at the end.
_MOST_SAMPLES_WITHOUT_SPAN = 10_000


def running_call() -> "Call | None":
    """The call that the program is waiting for in the current code."""
    call = current_call.get()
    # A background task can inherit the variable and outlive the call.
    return call if call is not None and call.is_waiting and not call.on_inner_call else None


def enclosing_call() -> "Call | None":
    """The running call, if an SDK's method that is called now does that call's own work.

    A method that the program calls from a hook, such as a guardrail's, is a call of its own.
    """
    call = running_call()
    if call is None or call.delegates is None or call.is_in_http_client:
        return None
    return call if call.delegates() else None


def start_call(
    get_pipeline: Callable[[], Pipeline],
    sdk: str,
    request: Request,
    read: Reader,
    reply: Reply | None = None,
) -> "Call | None":
    """Start the clock on a call to an SDK; None if it is to have no span of its own."""
    try:
        if is_instrumentation_enabled() and not (current_call.get() and enclosing_call()):
            return Call(get_pipeline(), request, read, reply, sdk)
    except Exception:
        report_fault("starting a call")
    return None


def _is_alone(caller: Span, sdk: str) -> bool:
    """Whether no other tool takes part in a call that starts now, unless it changes the context."""
    try:
        attributes = getattr(caller, "attributes", None)
        may_be_llm_span = attributes and any(map(attributes.get, LLM_SPAN_ATTRIBUTES))
        return not may_be_llm_span and sys.modules.keys().isdisjoint(modules_beside(sdk))
    except Exception:
        raise_if_interruption()
        return False  # The search in full meets the same fault, and reports it.


class _Holder(weakref.ref):  # type: ignore[type-arg]
    """A weak reference to a holder, with its key in `call_of_holder`."""

    __slots__ = ("counts_while_sending", "key")
    key: int
    counts_while_sending: bool


class Call:
    """It holds nothing that leads to the SDK's stream, and none of its methods raises.

    A call without a reader is one whose chunks the program marks by hand.
    """

    #: Reads the pieces of a raw body that is not made of server-sent events, such as audio.
    read_piece: Callable[[Any, Reply], Iterable[ChunkOutput]] | None = None
    #: It may yet turn out to be no call of ours, so sending its request starts no span.
    is_tentative = False
    #: It is one response on a socket, which stays open whatever becomes of another tool's span.
    is_on_socket = False

    def __init__(
        self,
        pipeline: Pipeline,
        request: Request,
        read: Reader | None = None,
        reply: Reply | None = None,
        sdk: str = "",
    ) -> None:
        self.request, self.reply = request, reply or Reply(request.choices)
        self.read: Any = read
        #: The latest try at sending the request, where those can be seen.
        self.attempt: Attempt | None = None
        #: The identity of the SDK client that sends the request, where hooks need to recognise it.
        self.client_id = 0
        #: Tells whether a stream that ran out without the provider's finish is whole all the same.
        self.ended_cleanly: Callable[[], bool] | None = None
        #: For an SDK that does its work through hooked methods, as LiteLLM does through OpenAI's
        #: SDK: tells whether the one that is being called now is such work.
        self.delegates: Callable[[], bool] | None = None
        #: The SDK may ask for the rest of the answer in further requests, which are no retries.
        self.may_continue = False
        #: For `observe`: runs when a call starts, or is first read, inside this one.
        self.on_inner_call: Callable[[Call], None] | None = None
        self._pipeline, self._sdk = pipeline, sdk
        self._phase = READING if read is None else SENDING
        #: The latest is last.
        self._holders: list[_Holder] = []
        self._loop: LoopMonitor | None = None
        self._is_nested = current_call.get() is not None
        self._has_faulted = False
        try:
            self._start_ns, start = clock.wall_ns(), clock.now()
            if (began := request.began_at) is not None:
                self._start_ns, start = self._start_ns - round((start - began) * 1e9), began
        except Exception:
            report_fault("reading the clock")
            self._start_ns, start = 0, 0.0
        self.timeline = Timeline(start, pipeline.settings.stall_seconds)
        if not self._start_ns:
            self.timeline.distrust()
        own = OwnSpan(pipeline, request, self._start_ns)
        self._chooser: OwnSpan | AdoptingChooser = own
        self._listener: CallListener | None = None
        #: Whoever takes the one item out ends the call. That is atomic, and so needs no lock.
        self._right_to_end = [True]
        if (listener := listener_now()) is not None:
            self._tell_listener_of_start(listener, own)
        if pipeline.settings.compare_prompts:
            compare_prompt(request)
        request.prompt = None
        if read is not None:
            if CURRENT_GENERATION in own.parent:
                self._take_over(own.parent[CURRENT_GENERATION], own)
            if self._is_nested:
                self.tell_outer_call()
            if "gevent.monkey" in sys.modules:
                self.watch_event_loop(monitor_of_gevent)
            if not _is_alone(own.caller, sdk):
                self._adopting()
                self.look_for_span()

    @guarded("telling a listener of a call")
    def _tell_listener_of_start(self, listener: Listener, own: OwnSpan) -> None:
        if (ours := listener.call_started(self)) is not None:
            self._listener, own.find_parent = ours, ours.parent_span
            self.timeline.on_output = guarded("telling a listener of output")(ours.output_arrived)

    def tell_outer_call(self) -> None:
        """An `observe` around the code that starts or reads this call gives way to it."""
        outer = current_call.get()
        if outer is not None and outer is not self and outer.on_inner_call is not None:
            outer.on_inner_call(outer)

    # The phase

    @property
    def is_sending(self) -> bool:
        return self._phase in INSIDE_THE_SDK

    @property
    def is_unread(self) -> bool:
        return self._phase is UNREAD

    @property
    def is_waiting(self) -> bool:
        """Whether the program is inside the SDK now, sending this call or reading from it."""
        return self._phase in INSIDE_THE_SDK or (
            self.timeline.asked is not None and self._phase is not ENDED
        )

    @property
    def is_in_http_client(self) -> bool:
        return self.attempt is not None and self.attempt.request is not None

    @property
    def has_ended(self) -> bool:
        return self._phase is ENDED

    def count_as_open(self) -> None:
        """Something is now sure to end this call: a failure of its sending, or its holder."""
        open_streams.by_id[id(self)] = self
        if not self._right_to_end:
            open_streams.by_id.pop(id(self), None)

    def stop_sending(self) -> None:
        """Until the program has the stream, an exception could leave nobody to end the call."""
        if self._phase in INSIDE_THE_SDK or not self._holders:
            open_streams.by_id.pop(id(self), None)

    def leave_to_parent(self) -> None:
        """This process is a forked child, which must not report its parent's call."""
        self._right_to_end.clear()

    def state_for(self, metrics: object) -> tuple[Request, str, float] | None:
        """This call's state and age for the gauges, if it is on those instruments."""
        is_counted = self._phase is not SUPERSEDED and not self.request.cache_hit
        if not is_counted or metrics is not self._pipeline.metrics():
            return None
        state = self.timeline.state(now := clock.now())
        cannot_stall = state == semconv.STATE_STALLED and self.read is None
        has_begun = state == semconv.STATE_WAITING and self.request.resumed
        state = semconv.STATE_FLOWING if cannot_stall or has_begun else state
        return self.request, state, now - self.timeline.start

    # The span

    @property
    def span(self) -> Span:
        """The span that the telemetry goes on. Asking starts ours, if none has been adopted."""
        return self._chooser.span()

    @property
    def has_chosen_span(self) -> bool:
        return not (self.is_sending or self.is_tentative or self._chooser.waits_for_first_read)

    def _adopting(self) -> AdoptingChooser:
        if isinstance(self._chooser, OwnSpan):
            self._chooser = AdoptingChooser(self._chooser, self._pipeline, self, self._is_nested)
        return self._chooser

    def look_for_span(self, *, in_read: bool = False) -> None:
        """Adopt the LLM span that another tool has opened for this call by now, if any."""
        own = self._chooser
        # A tool that we do not know shows only by changing the context while the request is made.
        if type(own) is OwnSpan and (own.started is not None or get_current() is own.parent):
            return
        try:
            chooser = self._adopting()
            chooser.look_for_span(while_sending=self._phase in INSIDE_THE_SDK and not in_read)
            chooser.look_for_metrics(self._sdk)
        except Exception:
            report_fault("looking for other instrumentors")

    @guarded("looking for other instrumentors")
    def look_for_metrics(self, sdk: str) -> None:
        """The call uses this SDK beneath its own. Note the other tools that measure that one."""
        if not sys.modules.keys().isdisjoint(modules_beside(sdk)):
            self._adopting().look_for_metrics(sdk)

    def _take_over(self, generation: Any, own: OwnSpan) -> None:
        """A call inside `start_as_current_generation` reports on that span, in place of marks."""
        if generation.span is own.caller and self._pipeline.settings.adopt_spans:
            generation.supersede()
            self._adopting().adopt(own.caller)

    @guarded("starting a span")
    def choose_span(self) -> Span | None:
        """Start our span unless one has been adopted. None if the choice has to wait."""
        return self._chooser.hand_over()

    # The request

    def redirect(self, **changes: Any) -> None:
        """The request goes to another model, provider or server than was first thought."""
        for name, value in changes.items():
            if value is not None:
                setattr(self.request, name, value)

    def begin_attempt(self, attempt: "Attempt") -> Span | None:
        """Returns our own span, if that should be current while the request is sent."""
        self.attempt = attempt
        if self.timeline.first_token is not None:
            self.timeline.break_off()
        self.look_for_span()
        return None if self.is_tentative else self._chooser.span_for_request()

    def hand_over(self, *, with_span: bool = True) -> None:
        """The SDK returns to the program, whose time it is until it asks for a chunk."""
        self._phase = MOVES[self._phase].sdk_returns
        try:
            self.stop_waiting()
            if self._holders:
                self.count_as_open()
            self.prepare_for_chunks(self._chooser.hand_over() if with_span else None)
        except Exception:
            report_fault("handing a stream over")

    def prepare_for_chunks(self, span: Span | None) -> None:
        """Switch on the per-chunk telemetry that the settings ask for."""
        settings = self._pipeline.settings
        if settings.trace_chunks and (span is None or span.is_recording()):
            most = _MOST_SAMPLES_WITHOUT_SPAN if span is None else event_limit(span)
            self.timeline.keep_samples(ChunkSamples(settings.sample_rate, most))
        if settings.chunk_metrics and not self.request.cache_hit:
            metrics = self._pipeline.metrics()
            left = self._chooser.metrics_of_peers(semconv.OUTCOME_COMPLETE, while_sending=False)
            if metrics.gap_metric not in left:
                self.timeline.on_gap = functools.partial(
                    finalizers.run_clear_of_locks, metrics.record_gap, self.request
                )

    def ends_with(self, holder: object, *, even_while_sending: bool = False) -> None:
        """The stream is abandoned when `holder` is collected, unless another has replaced it."""
        held = _Holder(holder, self._holder_collected)
        held.key, held.counts_while_sending = id(holder), even_while_sending
        self._holders.append(held)
        call_of_holder[held.key] = self
        self.count_as_open()
        if self._phase is ENDED:
            self.forget_holders()

    @property
    def has_holder(self) -> bool:
        return bool(self._holders)

    def forget_holders(self) -> None:
        while self._holders:
            call_of_holder.pop(self._holders.pop().key, None)

    def _holder_collected(self, held: _Holder) -> object:
        call_of_holder.pop(held.key, None)
        is_latest = self._holders[-1:] == [held]
        with contextlib.suppress(ValueError):  # Another thread may be ending the call.
            self._holders.remove(held)
        # While it is sending, middleware may throw a response away and try again.
        is_over = is_latest and (held.counts_while_sending or not self.is_sending)
        return self.abandon() if is_over else None

    # The stream

    def watch_event_loop(
        self, find: Callable[[], LoopMonitor | None] = monitor_of_running_task
    ) -> None:
        """The call is being sent or read on an event loop, perhaps another one than before."""
        try:
            if (loop := find()) is not self._loop and self._phase is not ENDED:
                self._move_to(loop)
        except Exception:
            self.fault("watching an event loop")

    def _move_to(self, loop: LoopMonitor | None) -> None:
        if self._loop is not None:
            self._loop.timelines.discard(self.timeline)
        if loop is not None:
            loop.timelines.add(self.timeline)
        self._loop = self.timeline.loop = loop

    def ask(self) -> None:
        """The program begins to wait for a chunk."""
        if self._phase is not READING and self._phase in BEFORE_THE_FIRST_READ:
            self._phase = MOVES[self._phase].chunk_is_asked_for
            if self._chooser.waits_for_first_read:
                self.look_for_span()
                self.prepare_for_chunks(self.choose_span())
            self.tell_outer_call()
        try:  # This runs for every chunk of some streams, and `now` would be one more call.
            self.timeline.asked = clock.now()
        except Exception:
            self.missed_ask()

    def missed_ask(self) -> None:
        self.fault("reading the clock")
        self.timeline.asked = self.timeline.last_arrival

    def now(self) -> float:
        try:
            return clock.now()
        except Exception:
            self.fault("reading the clock")
            return self.timeline.last_arrival

    def arrive(self, chunk: object) -> None:
        try:
            self.timeline.arrive(clock.now(), self.read(chunk, self.reply))
        except Exception:
            self.missed_chunk()

    def arrive_together(self, now: float, outputs: Iterable[ChunkOutput]) -> None:
        """One read has brought any number of chunks, as a piece of a raw body does."""
        for output in outputs:
            self.timeline.arrive(now, output)
            self.timeline.asked = now
        self.stop_waiting()

    def stop_waiting(self) -> None:
        self.timeline.stop_waiting(self.now())

    def missed_chunk(self) -> None:
        self.fault("reading a chunk")
        self.timeline.chunks += 1
        self.timeline.asked = None

    def fault(self, doing: str) -> None:
        """Call while handling an exception of ours: what follows it can no longer be measured."""
        self.timeline.distrust()
        raise_if_interruption()
        if not self._has_faulted:
            self._has_faulted = True
            report_fault(doing)

    # The endings

    def exhausted(self) -> None:
        # `end` makes it complete all the same, if the reply has seen the provider's finish.
        is_whole = not self.timeline.trusted or (self.ended_cleanly and self.ended_cleanly())
        self.end(semconv.OUTCOME_COMPLETE if is_whole else semconv.OUTCOME_TRUNCATED)

    def failed(self, error: BaseException) -> None:
        if (attempt := self.attempt) is not None:
            attempt.step_out()
            if isinstance(error, Exception):
                attempt.failed(error)
        self.end(endings.outcome_of(error), error_type_of(error))

    def closed(self) -> None:
        if self._phase is not ENDED:
            self.end(endings.outcome_of_close())

    def abandon(self) -> object:
        """This runs in finalisers, which have to keep what it returns until they are done."""
        try:
            if self._phase is not ENDED:
                self.end(semconv.OUTCOME_ABANDONED)
        except BaseException as error:
            return signal_again(error)
        return None

    def unwatchable(self) -> None:
        """The SDK returned something that we cannot follow, so the call ends here."""
        self.timeline.lose_count()
        self.end(semconv.OUTCOME_COMPLETE)

    def supersede(self) -> None:
        self._phase = MOVES[self._phase].inner_call_takes_over
        self.timeline.on_gap = self.timeline.on_output = None

    def withdraw(self) -> None:
        """End a call that has no span yet, and leave no trace of it."""
        self.supersede()
        self.read = lambda chunk, reply: None  # A reader of the program's is spared the rest.
        self.end(semconv.OUTCOME_COMPLETE)

    def owner_ends_span(self) -> bool:
        """The tool that owns the adopted span is ending it. False if the stream outlives it."""
        if self.is_on_socket:
            return self.has_ended
        if self.has_ended or self.is_waiting:  # A wait is about to show how the stream ended.
            return True
        outcome = endings.outcome_of_owner_end()
        if outcome is None and self.is_unread:
            return False
        self.end(outcome or semconv.OUTCOME_CLOSED)
        return True

    def end(self, outcome: str, error_type: str | None = None) -> None:
        """The one way a call ends. Whoever comes first, from whichever thread, decides how."""
        key = id(self)
        try:
            self._right_to_end.pop()
        except IndexError:
            return
        finally:
            open_streams.by_id.pop(key, None)
        last_phase, self._phase = self._phase, MOVES[self._phase].stream_ends
        try:
            self.forget_holders()
            result = self._conclude(outcome, error_type)
            if self._loop is not None:
                self._move_to(None)
            # Each of these refers back to the call, which would then wait for a collection.
            self.attempt = self.timeline.on_output = None
            finalizers.run_clear_of_locks(self._report, result, last_phase)
        except Exception:
            report_fault("ending a stream")

    def _conclude(self, outcome: str, error_type: str | None) -> Result:
        timeline, reply = self.timeline, self.reply
        try:
            reply.review()
        except Exception:
            self.fault("reading a reply")
        if self.request.cache_hit:
            reply.input_tokens = reply.output_tokens = reply.reasoning_tokens = None
            reply.cache_read_tokens = reply.cache_write_tokens = None
        times = measure(timeline, self._end_time(outcome), waits_known=self.read is not None)
        result = Result(self.request, reply, timeline, times, self._start_ns)
        result.end_as(outcome, error_type)
        if (attempt := self.attempt) is not None:
            result.retries, result.is_reused = len(attempt.failures), attempt.is_reused
            result.failures = attempt.failures
            if result.error_type is not None and timeline.first_token is None:
                result.failures = [*attempt.failures, attempt.failure(code=result.error_type)]
        if times.wait is not None:
            program, rest = times.wait
            # A call that knows its client would have seen a request, had one been sent.
            only_part = SDK if self.client_id or self.request.cache_hit else PROVIDER
            result.parts = attempt.parts(rest) if attempt else {only_part: rest}
            result.parts[PROGRAM] = program
        return result

    def _end_time(self, outcome: str) -> float | None:
        if not self._start_ns:
            return None
        if self.reply.ended_at is not None:
            return self.reply.ended_at
        idle = self.timeline.asked is None or self.read is None
        if outcome == semconv.OUTCOME_ABANDONED and idle and self.timeline.trusted:
            # When the object happens to be collected says nothing about the stream.
            return self.timeline.last_arrival
        try:
            return clock.now()
        except Exception:
            report_fault("reading the clock")
            return None

    def _report(self, result: Result, last_phase: str) -> None:
        is_superseded = last_phase is SUPERSEDED
        try:
            if not is_superseded and not self.request.cache_hit:
                self._record_metrics(result, last_phase in INSIDE_THE_SDK)
            self._chooser.finish(result, superseded=is_superseded)
            self.is_tentative = False
            if self._listener is not None:
                self._listener.call_ended(None if is_superseded else result)
        except Exception:
            report_fault("reporting a stream")

    def _record_metrics(self, result: Result, while_sending: bool) -> None:
        try:
            left = self._chooser.metrics_of_peers(result.outcome, while_sending)
            self._pipeline.metrics().record(result, left, self._chooser.span())
        except Exception:
            report_fault("recording metrics")  # The span is written all the same.
