"""One streaming call, from its request to its one ending."""

import contextlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from firsttoken import semconv
from firsttoken.calls import endings, open_calls
from firsttoken.calls.conclusion import conclude
from firsttoken.calls.current import current_call, take_over_from_outer_call
from firsttoken.calls.event_loops import move_to_loop
from firsttoken.calls.listeners import EndListener, StepListener
from firsttoken.calls.open_calls import Holder, call_of_holder, forget_holders
from firsttoken.calls.options import Options
from firsttoken.calls.phases import ENDED, MAYBE_SENDING, MOVES, READING, SENDING, Phase
from firsttoken.facts import Reply, Request, error_type_of
from firsttoken.guard import raise_if_interruption, report_fault
from firsttoken.interruptions import signal_again
from firsttoken.timing import clock
from firsttoken.timing.measure import Result
from firsttoken.timing.output import Reader
from firsttoken.timing.timeline import Timeline

if TYPE_CHECKING:
    from firsttoken.calls.attempts import Attempt


class Call:
    """Others read its fields and tell it of events. Only this folder and `timing` write to it.

    It holds nothing that leads to the SDK's stream, and none of its methods raises. A call without
    a reader is one whose chunks the program marks by hand.
    """

    def __init__(
        self,
        request: Request,
        read: Reader | None,
        reply: Reply | None,
        options: Options,
        stall_seconds: float,
        run_when_safe: Callable[..., None],
    ) -> None:
        """`run_when_safe` runs the telling of the end, which can come inside any other code."""
        self.request, self.reply, self.options = request, reply or Reply(request.choices), options
        self.read: Any = read
        self._ended_cleanly = options.ended_cleanly
        self.phase = (
            READING if read is None else MAYBE_SENDING if options.starts_tentative else SENDING
        )
        #: The latest try at sending the request, where those can be seen.
        self.attempt: Attempt | None = None
        #: The latest is last.
        self.holders: list[Holder] = []
        self.step_listeners: tuple[StepListener, ...] = ()
        self.end_listeners: tuple[EndListener, ...] = ()
        self._run_when_safe = run_when_safe
        #: Whoever takes the one item out makes the move to `ENDED`. That is atomic, and so needs
        #: no lock that a finaliser could meet.
        self._right_to_end = [True]
        try:
            #: The start by the wall clock, or zero if that could not be read.
            self.start_ns, start = clock.wall_ns(), clock.now()
            if (began := request.began_at) is not None:
                self.start_ns, start = self.start_ns - round((start - began) * 1e9), began
        except Exception:
            report_fault("reading the clock")
            self.start_ns, start = 0, 0.0
        self.timeline = Timeline(start, stall_seconds, counts_chunks=read is not None)
        if not self.start_ns:
            self.timeline.distrust()

    def add_listeners(
        self, of_steps: tuple[StepListener, ...], of_end: tuple[EndListener, ...]
    ) -> None:
        """Each event is told to them in the order in which they were added."""
        self.step_listeners += of_steps
        self.end_listeners += of_end

    @property
    def is_waiting(self) -> bool:
        """Whether the program is inside the SDK now, sending this call or reading from it."""
        phase = self.phase
        return phase.is_sending or (self.timeline.asked is not None and phase is not ENDED)

    @property
    def has_ended(self) -> bool:
        return self.phase is ENDED

    # The stream. An `Attempt` tells of the request, its steps and its headers.

    def recognise(
        self,
        read: Reader | None = None,
        reply: Reply | None = None,
        *,
        ended_cleanly: Callable[[], bool] | None = None,
    ) -> None:
        """A response shows that it is a model's stream, and perhaps how it is to be read.

        `ended_cleanly` is of this response alone.
        """
        self.read, self.reply = read or self.read, reply or self.reply
        self._ended_cleanly = ended_cleanly or self.options.ended_cleanly
        if self.phase.is_tentative:
            self.phase = MOVES[self.phase].recognised
            for listener in self.step_listeners:
                try:
                    listener.recognised(self)
                except Exception:
                    report_fault("recognising a stream")

    def hand_over(self, *, waiting_since: float | None = None) -> None:
        """The SDK returns to the program, whose time it is until it asks for a chunk.

        `waiting_since` is given if the program has not been waiting for all of the call so far.
        """
        self.phase = MOVES[self.phase].handed_over
        if waiting_since is not None:
            self.timeline.asked = waiting_since
        if self.read is not None:  # A program that marks by hand does not say when it waits.
            self.stop_waiting()
        if self.holders:
            open_calls.add(self)
        for listener in self.step_listeners:
            try:
                listener.handed_over(self)
            except Exception:
                report_fault("handing a stream over")

    def ends_with(self, holder: object, *, even_while_sending: bool = False) -> None:
        """The stream is abandoned when `holder` is collected, unless another has replaced it."""
        held = Holder(holder, self._holder_collected)
        held.key, held.counts_while_sending = id(holder), even_while_sending
        self.holders.append(held)
        call_of_holder[held.key] = self
        open_calls.add(self)
        if self.phase is ENDED:
            forget_holders(self)

    def _holder_collected(self, held: Holder) -> object:
        call_of_holder.pop(held.key, None)
        is_latest = self.holders[-1:] == [held]
        with contextlib.suppress(ValueError):  # Another thread may be ending the call.
            self.holders.remove(held)
        # While it is sending, middleware may throw a response away and try again.
        is_over = is_latest and (held.counts_while_sending or not self.phase.is_sending)
        return self.abandon() if is_over else None

    def ask(self, at: float | None = None) -> None:
        """The program begins to wait for a chunk: now, or at the time that is given."""
        if self.phase.is_before_first_read:
            self._begin_reading()
        try:
            self.timeline.asked = clock.now() if at is None else at
        except Exception:
            self.fault("reading the clock")
            self.timeline.asked = self.timeline.last_arrival

    def _begin_reading(self) -> None:
        self.phase = MOVES[self.phase].asked
        for listener in self.step_listeners:
            try:
                listener.first_asked(self)
            except Exception:
                report_fault("beginning to read a stream")
        if current_call.get() is not None:
            take_over_from_outer_call(self)

    def arrive(self, chunk: object) -> None:
        try:
            self.timeline.arrive(clock.now(), self.read(chunk, self.reply))
        except Exception:
            self.fault("reading a chunk", has_lost_chunk=True)

    def stop_waiting(self) -> None:
        """The program's wait is over, and has brought no chunk."""
        try:
            self.timeline.stop_waiting(clock.now())
        except Exception:
            self.fault("reading the clock")
            self.timeline.asked = None

    def fault(self, doing: str, *, has_lost_chunk: bool = False) -> None:
        """Call while handling an exception of ours: what follows it can no longer be measured."""
        timeline = self.timeline
        timeline.distrust()
        raise_if_interruption()
        if has_lost_chunk:
            timeline.chunks, timeline.asked = timeline.chunks + 1, None
        timeline.faults += 1
        if timeline.faults == 1:  # The later ones follow from it.
            report_fault(doing)

    def supersede(self) -> None:
        """A call inside this one reports the same stream, so this one will add nothing."""
        self.phase = MOVES[self.phase].superseded
        self.timeline.on_gap = self.timeline.on_output = None

    # The endings

    def exhausted(self) -> None:
        # `end` makes it complete all the same, if the reply has seen the provider's finish.
        is_whole = not self.timeline.trusted or (self._ended_cleanly and self._ended_cleanly())
        self.end(semconv.OUTCOME_COMPLETE if is_whole else semconv.OUTCOME_TRUNCATED)

    def failed(self, error: BaseException) -> None:
        if (attempt := self.attempt) is not None:
            for listener in self.step_listeners:
                try:
                    listener.call_failing()
                except Exception:
                    report_fault("ending a stream")
            if isinstance(error, Exception):
                attempt.failed(error)
        self.end(endings.outcome_of(error), error_type_of(error))

    def closed(self) -> None:
        if self.phase is not ENDED:
            self.end(endings.outcome_of_close())

    def abandon(self) -> object:
        """This runs in finalisers, which have to keep what it returns until they are done."""
        try:
            if self.phase is not ENDED:
                self.end(semconv.OUTCOME_ABANDONED)
        except BaseException as error:
            return signal_again(error)
        return None

    def unwatchable(self) -> None:
        """The SDK returned something that we cannot follow, so the call ends here."""
        self.timeline.lose_count()
        self.end(semconv.OUTCOME_COMPLETE)

    def withdraw(self) -> None:
        """End a call that has no span yet, and leave no trace of it."""
        self.supersede()
        self.read = lambda chunk, reply: None  # A reader of the program's is spared the rest.
        self.end(semconv.OUTCOME_COMPLETE)

    def end(self, outcome: str, error_type: str | None = None, *, at: float | None = None) -> None:
        """The one way a call ends. Whoever comes first, from whichever thread, decides how."""
        key, last_phase = id(self), self.phase
        try:
            self._right_to_end.pop()
        except IndexError:
            return
        finally:
            self.phase = MOVES[last_phase].ended
            open_calls.by_id.pop(key, None)
        try:
            forget_holders(self)
            result = conclude(self, outcome, error_type, at)
            if self.timeline.loop is not None:
                move_to_loop(self.timeline, None)
            # Each of these refers back to the call, which would then wait for a collection.
            self.attempt = self.timeline.on_output = None
            self._run_when_safe(self._tell_end, result, last_phase)
        except Exception:
            report_fault("ending a stream")

    def _tell_end(self, result: Result, last_phase: Phase) -> None:
        for listener in self.end_listeners:
            try:
                listener.call_ended(result, last_phase)
            except Exception:
                report_fault("reporting a stream")

    @staticmethod
    def _leave_all_to_parent() -> None:
        """In a forked child, the calls that were open end untold: their parent reports them."""
        while open_calls.by_id:
            call = open_calls.by_id.popitem()[1]
            call._right_to_end.clear()
            call.phase = MOVES[call.phase].ended
            forget_holders(call)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=Call._leave_all_to_parent)
