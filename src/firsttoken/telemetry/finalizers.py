"""Keeps our calls to OpenTelemetry away from the locks that their own thread may be holding.

A finaliser or a signal handler can run in the middle of OpenTelemetry's SDK, and ending a span
there deadlocks. Such work is queued, and a short-lived thread does it. After a garbage collection,
the collecting thread waits a moment for that: long enough for the span to be there when
`gc.collect()` returns, and no longer if a lock is in the way.
"""

import _thread
import contextlib
import functools
import gc
import os
import sys
import time
from collections import deque
from collections.abc import Callable
from types import BuiltinFunctionType, FrameType
from typing import Any

from opentelemetry import context

from firsttoken.interruptions import signal_again

_PATIENCE_SECONDS = 0.05
_LATER_SECONDS = 1.0
_SDK_FOLDER = os.path.join("opentelemetry", "sdk", "")
# This generator of the SDK's is on the stack as a span's `with` block ends, and holds no lock.
_HOLDS_NO_LOCK = "start_as_current_span"

_pending: deque[Callable[[], object]] = deque()
_later: deque[tuple[float, Callable[[], object]]] = deque()

# The collector calls each of its callbacks with a phase, "start" or "stop", and a new dictionary.
# These three are written in C: a signal that comes during a collection is handled in the next
# Python code to run, and an exception that its handler raises in a callback is lost.
_phases: dict[str, object] = {}  # The latest phase is the last key.
# Not gevent's kind, which raises in the collections that Python runs as it shuts down.
_gevent = sys.modules.get("gevent.monkey")
_this_thread = (_gevent.get_original("_thread", "_local") if _gevent else _thread._local)()
_NOTE_PHASE = (_phases.pop, _phases.__setitem__, functools.partial(setattr, _this_thread))
#: Keeps the place of `_after_collection` while there is nothing for that to do.
_IDLE = functools.partial(slice)


def run_clear_of_locks(work: Callable[..., object], *args: object) -> None:
    """Run `work`, which must not raise: now, or as soon as this thread can hold no lock of it."""
    if in_collector():
        _pending.append(functools.partial(work, *args))
        _swap_callback(_IDLE, _after_collection)
    elif (frame := frame_in_sdk()) is None:
        try:
            _run(work, args)
        finally:
            if _pending:
                run_pending()
    else:
        _pending.append(functools.partial(work, *args))
        while frame is not None and frame.f_code is not _run.__code__:
            frame = frame.f_back
        if frame is None:  # Otherwise it has interrupted work of ours, which runs it next.
            start_thread(run_pending)


def _run(work: Callable[..., object], args: tuple[object, ...]) -> None:
    before = context.get_current()
    try:
        work(*args)
    finally:
        # A signal handler's exception can catch a span processor just as it has switched all
        # instrumentation off for its export. Nothing else would switch it on again.
        if context.get_current() is not before:
            context.attach(before)


def frame_in_sdk(caller_of: FrameType | None = None) -> FrameType | None:
    """The innermost frame of OpenTelemetry's SDK among the callers, if it may hold a lock."""
    frame = (caller_of or sys._getframe(1)).f_back
    while frame is not None:
        if _SDK_FOLDER in frame.f_code.co_filename and frame.f_code.co_name != _HOLDS_NO_LOCK:
            return frame
        frame = frame.f_back
    return None


def run_later(work: Callable[[], object]) -> None:
    """Run `work`, which must not raise, after the first collection that is a second from now."""
    _later.append((time.monotonic() + _LATER_SECONDS, work))
    _swap_callback(_IDLE, _after_collection)


def in_collector() -> bool:
    phases = _phases.copy()
    if next(reversed(phases), None) != "start":
        return False
    return getattr(_this_thread, "start", None) is phases["start"]


def run_pending() -> None:
    while _pending:
        try:
            work = _pending.popleft()
        except IndexError:
            return
        _run(work, ())


def _after_collection(phase: str, _: dict[str, Any]) -> object:
    try:
        if phase == "stop" and not sys.is_finalizing():
            _swap_callback(_after_collection, _IDLE)
            while _later and _later[0][0] <= time.monotonic():
                _pending.append(_later.popleft()[1])
            if _later:
                _swap_callback(_IDLE, _after_collection)
            # Under gevent the thread is a greenlet, and a collection is no place to switch to it.
            is_thread = isinstance(_thread.start_new_thread, BuiltinFunctionType)
            if _pending and (done := start_thread(run_pending)) and is_thread:
                done.acquire(timeout=_PATIENCE_SECONDS)
    except BaseException as error:
        return signal_again(error)
    return None


def _swap_callback(old: Any, new: Any) -> None:
    """In place, because the collector may be going through the list."""
    with contextlib.suppress(ValueError):
        gc.callbacks[gc.callbacks.index(old)] = new


def start_thread(work: Callable[[], object]) -> _thread.LockType | None:
    """Returns a lock that is released when the work is done."""
    # `threading.Thread.start` takes locks of its own, so the low-level call is the safe one here.
    done = _thread.allocate_lock()
    done.acquire()

    def run() -> None:
        try:
            work()
        finally:
            done.release()

    try:
        _thread.start_new_thread(run, ())
    except RuntimeError:
        return None  # No thread to be had: the next stream's end, or the exit, picks the work up.
    return done


def watch_collections() -> None:
    if _NOTE_PHASE[0] not in gc.callbacks:
        gc.callbacks.extend((*_NOTE_PHASE, _IDLE))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pending.clear)
