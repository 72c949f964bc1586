"""Reads the frames of other threads and of suspended tasks, innermost first."""

import _thread
import functools
import gc
import itertools
import operator
import sys
from collections.abc import Callable
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType
from typing import Any

_DEEPEST = 400
#: The objects through which `async for` and `anext` await a generator. They have no attributes.
_STEPS_OF_GENERATORS = frozenset(
    ("async_generator_asend", "async_generator_athrow", "anext_awaitable", "coroutine_wrapper")
)
#: Cython's coroutines have no true frames, but the program's code may be behind them.
_AWAITED_BY_COMPILED_CODE = {"coroutine": "cr_await", "async_generator": "ag_await"}
#: Frames from here outwards are not the work's own: they are what runs it.
_RUNNERS = frozenset(
    (
        ("firsttoken.turns.steps.recordings", "run_on_track"),
        ("firsttoken.turns.servers.wsgi", "run"),
    )
)
_LOOPS = frozenset(
    (
        *(("asyncio.events", "_run"), ("asyncio.base_events", "_run_once")),
        *(("asyncio.runners", "run"), ("uvloop", "run")),
    )
)
_NAMES_OF_BOUNDS = frozenset(name for _, name in _RUNNERS | _LOOPS)


def why_frames_cannot_be_read() -> str | None:
    """What holds for this whole process."""
    if sys.implementation.name != "cpython":
        return "only CPython's frames can be read from another thread"
    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        return "without the GIL, reading another thread's frames can crash Python"
    gevent, eventlet = sys.modules.get("gevent.monkey"), sys.modules.get("eventlet.patcher")
    if (gevent and gevent.is_anything_patched()) or (eventlet and eventlet.already_patched):
        return "under gevent or eventlet, a thread's frames are those of any request"
    return None


def _without_collections(read: Callable[..., Any], *arguments: Any) -> Any:
    """Python 3.11 can collect garbage as it makes the object of a frame, and so let threads run.

    If the frame's own thread then leaves it, Python crashes. No bytecode runs between these calls,
    so no other thread can see that the collector is off, or switch it off meanwhile.
    """
    reading = functools.partial(read, *arguments)
    plans: Any = iter((int, reading, int)), iter((gc.disable, reading, gc.enable))
    plan = map(plans.__getitem__, map(_CALL, (gc.isenabled,)))
    _, found, _ = map(_CALL, itertools.chain.from_iterable(plan))
    return found


_CALL = operator.methodcaller("__call__")
_frame_of: Any = getattr
_current_frames: Any = getattr(sys, "_current_frames", dict)
if sys.version_info[:2] == (3, 11):
    _frame_of = functools.partial(_without_collections, getattr)
    _current_frames = functools.partial(_without_collections, _current_frames)


def innermost_frames() -> dict[int, FrameType]:
    """Those of the other threads, by the id of the thread."""
    frames: dict[int, FrameType] = _current_frames()
    # Our own frame leads back to these. That cycle would keep the program's variables alive.
    frames.pop(_thread.get_ident(), None)
    return frames


def frames_of_thread(frame: FrameType | None) -> list[FrameType]:
    return _up_to(frame, _RUNNERS, None)[0]


def frames_on_loop(frame: FrameType | None, task: Any, greenlet: Any) -> list[FrameType]:
    """Those of the running task, or of the callback if there is no task."""
    coroutine = None if task is None else task.get_coro()
    first = _frame_of(coroutine, "cr_frame") if type(coroutine) is CoroutineType else None
    frames, is_whole = _up_to(frame, _LOOPS, first)
    if not is_whole and greenlet is not None:
        # SQLAlchemy runs its sync code in a greenlet, whose frames do not lead to their caller.
        frames += _up_to(_frame_of(greenlet, "gr_frame"), _LOOPS, first)[0]
    return frames


def _up_to(
    frame: FrameType | None, bounds: frozenset[tuple[str, str]], last: FrameType | None
) -> tuple[list[FrameType], bool]:
    frames: list[FrameType] = []
    while frame is not None and len(frames) < _DEEPEST:
        name = frame.f_code.co_name
        if name in _NAMES_OF_BOUNDS and (frame.f_globals.get("__name__"), name) in bounds:
            return frames, True
        frames.append(frame)
        if frame is last:
            return frames, True
        frame = _frame_of(frame, "f_back")
    return frames, False


def frames_of_suspended(task: Any) -> list[FrameType]:
    frames: list[FrameType] = []
    link = task.get_coro()
    for _ in range(_DEEPEST):
        kind = type(link)
        if kind is CoroutineType:
            frame, link = _frame_of(link, "cr_frame"), link.cr_await
        elif kind is AsyncGeneratorType:
            frame, link = _frame_of(link, "ag_frame"), link.ag_await
        elif kind is GeneratorType:
            frame, link = _frame_of(link, "gi_frame"), link.gi_yieldfrom
        elif kind.__name__ in _STEPS_OF_GENERATORS:
            frame, link = None, next(iter(gc.get_referents(link)), None)
        elif awaited := _AWAITED_BY_COMPILED_CODE.get(kind.__name__):
            frame, link = None, getattr(link, awaited, None)
        else:
            break
        if frame is not None:
            frames.append(frame)
    frames.reverse()
    return frames


def root_greenlet() -> Any:
    """That of this thread, if greenlets are in use and their frames are safe to read."""
    module = sys.modules.get("greenlet")
    version = getattr(module, "__version__", None)
    if module is None or version is None or version.startswith("3.0."):
        return None
    greenlet = module.getcurrent()
    while greenlet.parent is not None:
        greenlet = greenlet.parent
    return greenlet
