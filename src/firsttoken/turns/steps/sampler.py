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
#: More than this is a collection of the program's garbage that has fallen to our thread.
_LONGEST_ROUND_SECONDS = 0.005
#: Where no turn waits, a look is only to catch a blocked event loop in the act.
_WATCH_SECONDS, _CLOSE_WATCH_SECONDS = 0.125, 0.035


class Subject(Protocol):
    @property
    def has_something_to_show(self) -> bool: ...

    def sample(self, this: Round) -> None: ...

    def close(self) -> None: ...


class Watch(Protocol):
    @property
    def is_needed(self) -> bool: ...

    def is_suspect(self, now: float) -> bool: ...

    def look(self, this: Round) -> None: ...


class _Sampler:
    def __init__(self) -> None:
        self.subjects: set[Subject] = set()
        self.pace = Pace()
        self._watches: set[Watch] = set()
        self._lock = _thread.RLock()
        #: Releasing it wakes the thread. None while there is no thread.
        self._alarm: _thread.LockType | None = None
        self._is_awake = False

    def look_at(self, subject: Subject) -> None:
        self.subjects.add(subject)
        if not self._is_awake:
            self._wake()

    def keep_watch(self, watch: Watch) -> None:
        if watch not in self._watches:
            self._watches.add(watch)
            self._wake()

    def _wake(self) -> None:
        with self._lock:
            if self._is_awake:
                return
            self._is_awake = True
            if self._alarm is not None:
                if self._alarm.locked():
                    self._alarm.release()
                return
            alarm = _thread.allocate_lock()
            alarm.acquire()
            try:
                patrol.without_signals(_thread.start_new_thread, self._run, (alarm,))
                self._alarm = alarm
            except RuntimeError:  # No thread is to be had.
                self._is_awake = False
                while self.subjects:
                    self.subjects.pop().close()

    def _run(self, alarm: _thread.LockType) -> None:
        while True:
            self._sample_while_needed()
            with self._lock:
                self._is_awake = bool(self.subjects)
            if not self._is_awake and not self._sleep(alarm):
                return

    def _sample_while_needed(self) -> None:
        pace, pause, previous = self.pace, USUAL_SECONDS, clock.now()
        own_cpu, process_cpu = time.thread_time(), time.process_time()
        while self.subjects:
            due = clock.now() + pause
            time.sleep(pause)
            now, own_before, process_before = clock.now(), own_cpu, process_cpu
            own_cpu, process_cpu = time.thread_time(), time.process_time()
            used = own_cpu - own_before
            this = Round(now, due, previous, max(0.0, process_cpu - process_before - used))
            pace.earn(now - previous, len(self.subjects))
            pace.spend(min(used, _LONGEST_ROUND_SECONDS))
            self._sample(this)
            self._look_at_loops(this)
            pause, previous = pace.pause(is_eventful=this.saw_brief_stay), now
            del this  # It holds frames.

    def _sleep(self, alarm: _thread.LockType) -> bool:
        """Returns whether it was woken. Otherwise the thread is to end."""
        while True:
            previous, watches = clock.now(), tuple(self._watches)
            pause = _WATCH_SECONDS if watches else _LONGEST_IDLE_SECONDS
            if any(watch.is_suspect(previous) for watch in watches):
                pause = _CLOSE_WATCH_SECONDS
            was_woken = alarm.acquire(timeout=pause)
            self.pace.earn((now := clock.now()) - previous, 0)
            if was_woken:
                return True
            self._look_at_loops(Round(now, now, previous, 0.0))
            with self._lock:
                if not watches and not self._is_awake:
                    self._alarm = None
                    return False

    def _sample(self, this: Round) -> None:
        for subject in tuple(self.subjects):
            try:
                subject.sample(this)
                if not subject.has_something_to_show:
                    # Work that is added meanwhile either finds it gone, or is found here.
                    self.subjects.discard(subject)
                    if subject.has_something_to_show:
                        self.subjects.add(subject)
            except Exception:
                report_fault("sampling a turn's work")
                self.subjects.discard(subject)
                subject.close()

    def _look_at_loops(self, this: Round) -> None:
        for watch in tuple(self._watches):
            try:
                if not watch.is_needed:
                    self._watches.discard(watch)
                    if not watch.is_needed:
                        continue
                    self._watches.add(watch)
                watch.look(this)
            except Exception:
                report_fault("watching an event loop")
                self._watches.discard(watch)


sampler = _Sampler()
