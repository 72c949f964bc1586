"""One thread that does what no request is there to do, such as ending a turn that has outlived one.

It exists only while something is due. Under gevent it is a greenlet.
"""

import _thread
import math
import os
import signal
import time
from collections.abc import Callable

from firsttoken.guard import guarded

#: Each runs on every round, and asks with `come_within` for the next round that it needs.
chores: list[Callable[[], object]] = []


class _Patrol:
    def __init__(self) -> None:
        self.due = math.inf
        self._lock = _thread.RLock()
        #: Releasing it wakes the thread. None while there is no thread.
        self._alarm: _thread.LockType | None = None

    def bring_forward(self, due: float) -> None:
        with self._lock:
            if due >= self.due:
                return
            self.due = due
            if self._alarm is None:
                self._start()
            elif self._alarm.locked():
                self._alarm.release()

    def _start(self) -> None:
        # Both are looked up now, because gevent may have replaced them since the import.
        alarm = self._alarm = _thread.allocate_lock()
        try:
            without_signals(_thread.start_new_thread, self._run, (alarm,))
        except RuntimeError:  # No thread is to be had. The exit ends the turns that are left.
            self._alarm, self.due = None, math.inf

    def _run(self, alarm: _thread.LockType) -> None:
        while True:
            with self._lock:
                if self.due == math.inf:
                    self._alarm = None
                    return
                if (pause := self.due - time.monotonic()) <= 0:
                    self.due = math.inf
            if pause > 0:
                alarm.acquire(timeout=pause)
                continue
            for chore in chores:
                guarded("looking after turns")(chore)()


def without_signals(start: Callable[..., object], *args: object) -> None:
    """A signal that went to our thread would not interrupt the program's sleep."""
    if not hasattr(signal, "pthread_sigmask"):
        start(*args)
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        start(*args)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


_patrol = _Patrol()


def come_within(seconds: float) -> None:
    if (due := time.monotonic() + seconds) < _patrol.due:
        _patrol.bring_forward(due)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_patrol.__init__)  # type: ignore[misc]
