"""The one thread that samples. It sleeps while there is nothing to look at, and then ends."""

import _thread
import time
from typing import Protocol

from firsttoken.guard import report_fault
from firsttoken.timing import clock
from firsttoken.turns import patrol
from firsttoken.turns.steps.pace import USUAL_SECONDS, Pace
from firsttoken.turns.steps.probes import Round

_LONGEST_IDLE_SECONDS = 5.0
#: Where no turn waits, a look is only to catch a blocked event loop in the act.
_PAUSE_WITHOUT_TURNS = 0.04


class Subject(Protocol):
    counts_as_a_turn: bool

    @property
    def has_something_to_show(self) -> bool: ...

    def sample(self, this: Round) -> None: ...

    def close(self) -> None: ...


class _Sampler:
    def __init__(self) -> None:
        self.subjects: set[Subject] = set()
        self.pace = Pace()
        self._lock = _thread.RLock()
        #: Releasing it wakes the thread. None while there is no thread.
        self._alarm: _thread.LockType | None = None
        self._is_awake = False

    def look_at(self, subject: Subject) -> None:
        self.subjects.add(subject)
        if not self._is_awake:
            self._wake()

    def _wake(self) -> None:
        with self._lock:
            if self._is_awake:
                return
            self._is_awake = True
            if self._alarm is not None:
                self._alarm.release()
                return
            alarm = self._alarm = _thread.allocate_lock()
            alarm.acquire()
            try:
                patrol.without_signals(_thread.start_new_thread, self._run, (alarm,))
            except RuntimeError:  # No thread is to be had.
                self._alarm, self._is_awake = None, False
                for subject in self.subjects.copy():
                    subject.close()
                self.subjects.clear()

    def _run(self, alarm: _thread.LockType) -> None:
        while True:
            self._sample_while_needed()
            with self._lock:
                self._is_awake = False
                if self.subjects:
                    self._is_awake = True
                    continue
            slept_at = clock.now()
            if not alarm.acquire(timeout=_LONGEST_IDLE_SECONDS):
                with self._lock:
                    if not alarm.acquire(blocking=False):
                        self._alarm = None
                        return
            self.pace.earn(clock.now() - slept_at, 0)

    def _sample_while_needed(self) -> None:
        pace, pause, previous = self.pace, USUAL_SECONDS / 2, clock.now()
        own_cpu, process_cpu = time.thread_time(), time.process_time()
        while self.subjects or not pace.has_room:
            due = clock.now() + pause
            time.sleep(pause)
            now, own_before, process_before = clock.now(), own_cpu, process_cpu
            own_cpu, process_cpu = time.thread_time(), time.process_time()
            used = own_cpu - own_before
            this = Round(now, due, previous, max(0.0, process_cpu - process_before - used))
            turns = self._sample(this)
            pace.earn(now - previous, turns)
            pace.spend(used)
            pause, previous = pace.pause(is_eventful=this.saw_brief_stay), now
            if not turns and not this.saw_blocked_loop:
                pause = max(pause, _PAUSE_WITHOUT_TURNS)
            del this  # It holds frames.

    def _sample(self, this: Round) -> int:
        turns = 0
        for subject in tuple(self.subjects):
            try:
                subject.sample(this)
                if subject.has_something_to_show:
                    turns += subject.counts_as_a_turn
                    continue
                # Work that is added meanwhile either sees that it is gone, or is seen here.
                self.subjects.discard(subject)
                if subject.has_something_to_show:
                    self.subjects.add(subject)
            except Exception:
                report_fault("sampling a turn's work")
                self.subjects.discard(subject)
                subject.close()
        return turns


sampler = _Sampler()
