"""Keeps OpenTelemetry out of the garbage collector.

A collection can start inside any allocation, also while its thread holds a lock of the SDK's, and
ending a span there deadlocks. So work that comes up during a collection is queued. When the
collection is over, a short-lived thread does it, and the collecting thread waits a moment for that:
long enough for the span to be there when `gc.collect()` returns, and no longer if a lock is in the
way.
"""

import _thread
import functools
import gc
import os
import sys
import time
from collections import deque
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any

_PATIENCE_SECONDS = 0.05
_LATER_SECONDS = 1.0

_pending: deque[Callable[[], object]] = deque()
_later: deque[tuple[float, Callable[[], object]]] = deque()
_collecting_thread: int | None = None
_thread_id = _thread.get_ident


def run_outside_collector(work: Callable[..., object], *args: object) -> None:
    """Run `work`, which must not raise: now, or right after this thread's collection."""
    if _collecting_thread is not None and in_collector():
        _pending.append(functools.partial(work, *args))
    else:
        work(*args)


def run_later(work: Callable[[], object]) -> None:
    """Run `work`, which must not raise, after the first collection that is a second from now."""
    _later.append((time.monotonic() + _LATER_SECONDS, work))


def in_collector() -> bool:
    return _collecting_thread == _thread_id()


def run_pending() -> None:
    while _pending:
        try:
            work = _pending.popleft()
        except IndexError:
            return
        work()


def _on_collection(phase: str, _: dict[str, Any]) -> None:
    global _collecting_thread
    if phase == "start":
        _collecting_thread = _thread_id()
        return
    _collecting_thread = None
    while _later and _later[0][0] <= time.monotonic():
        _pending.append(_later.popleft()[1])
    if _pending and not sys.is_finalizing():
        _hand_to_thread()


def _hand_to_thread() -> None:
    # `threading.Thread.start` takes locks of its own, so the low-level call is the safe one here.
    done = _thread.allocate_lock()
    done.acquire()

    def work() -> None:
        try:
            run_pending()
        finally:
            done.release()

    try:
        _thread.start_new_thread(work, ())
    except RuntimeError:
        return  # No thread to be had: the next collection, or the exit, picks the work up.
    # Under gevent that was a greenlet, and a collection is no place to switch to it.
    if isinstance(_thread.start_new_thread, BuiltinFunctionType):
        done.acquire(timeout=_PATIENCE_SECONDS)


def watch_collections() -> None:
    if _on_collection not in gc.callbacks:
        gc.callbacks.append(_on_collection)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pending.clear)
