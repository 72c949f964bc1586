"""A thread that waits for work, because Python 3.12 starts none while the exit handlers run."""

import _queue
import os
import sys
from collections.abc import Callable

from firsttoken.distro import native
from firsttoken.guard import raise_if_interruption

IS_NEEDED = sys.version_info[:2] == (3, 12)

#: The spare thread's work, by the process's id. gevent leaves this kind of queue as it is.
_work_of: "dict[int, _queue.SimpleQueue[Callable[[], object]]]" = {}


def keep_one() -> None:
    """From now on, in this process and in those that it forks."""
    _start()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_start)


def _start() -> None:
    _work_of.clear()
    waiting: _queue.SimpleQueue[Callable[[], object]] = _queue.SimpleQueue()
    try:
        native.start_thread_without_sigterm(_serve, (waiting.get,))
    except RuntimeError:  # The first stream has come in an exit handler.
        raise_if_interruption()
    else:
        _work_of[os.getpid()] = waiting


def _serve(next_work: Callable[[], Callable[[], object]]) -> None:
    while True:
        next_work()()


def run_in_a_thread(work: Callable[[], object]) -> None:
    """In a new thread, or else in the spare one."""
    try:
        native.start_thread(work, ())
    except RuntimeError:
        raise_if_interruption()
        if (waiting := _work_of.get(os.getpid())) is None:
            raise
        waiting.put(work)
