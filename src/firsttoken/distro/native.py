"""The operating system's threads and locks, also under gevent.

Waiting on one of gevent's would let the program's other greenlets run on in a dying process.
"""

import _thread
import signal
import sys
from collections.abc import Callable
from typing import Any


def _original(name: str) -> Any:
    monkey = sys.modules.get("gevent.monkey")
    return monkey.get_original("_thread", name) if monkey else getattr(_thread, name)


start_thread = _original("start_new_thread")
new_lock = _original("allocate_lock")


def start_thread_without_sigterm(work: Callable[..., object], args: tuple[object, ...]) -> None:
    """A thread that is still starting can take the signal, and then no handler of ours runs."""
    if not hasattr(signal, "pthread_sigmask"):
        start_thread(work, args)
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        start_thread(work, args)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def threads_are_greenlets() -> bool:
    return _thread.start_new_thread is not start_thread
