"""Pins each task, thread and pool job to the question that it is created for.

A task inherits its creator's context, so it needs pinning only on a socket, where the question
changes. A thread and a job inherit nothing, and get our one variable as they begin. The sampler
is told of the work of the turns that it samples.
"""

import contextlib
import functools
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any

from firsttoken.calls import event_loops, listeners
from firsttoken.calls.listeners import current_listener
from firsttoken.guard import guarded, report_fault
from firsttoken.patching import on_demand, patches
from firsttoken.patching.imports import after_import
from firsttoken.turns.asking.askers import Asker
from firsttoken.turns.steps import blocked_loops, recordings
from firsttoken.turns.steps.tracks import Kind
from firsttoken.turns.steps.workers import awaited_by

if TYPE_CHECKING:
    from firsttoken.turns.turn import Turn

_NO_OWN_RUN = object()


class Work:
    """One task, thread or job of a turn's. It does not keep that alive."""

    __slots__ = ("_runner",)

    def __init__(self, runner: object) -> None:
        self._runner: Any = weakref.ref(runner)

    def is_done_by(self, runner: object) -> bool:
        return self._runner() is runner

    @property
    def goes_on(self) -> bool:
        if isinstance(runner := self._runner(), threading.Thread):
            return runner in threading.enumerate()
        return runner is not None and not runner.done()


def follow_work() -> None:
    on_demand.patch_once(threading.Thread, _patch_all)


def _patch_all(thread_class: type) -> Iterator[patches.Undo]:
    undone: list[patches.Undo] = []
    is_on = [True]

    def patch_class(name: str, method: str, wrap: Callable[[Any], Any], module: ModuleType) -> None:
        if is_on and (original := getattr(owner := getattr(module, name, None), method, None)):
            is_of_class = isinstance(vars(owner).get(method), classmethod)
            original = original.__func__ if is_of_class else original
            wrapper = patches.looking_like(original, wrap(original))
            undone.append(
                patches.replace(owner, method, classmethod(wrapper) if is_of_class else wrapper)
            )

    for module, name, method, wrap in (
        ("threading", "Thread", "start", _pinning_threads),
        ("concurrent.futures.thread", "ThreadPoolExecutor", "submit", _pinning_jobs),
        ("asyncio.base_events", "BaseEventLoop", "create_task", _pinning_tasks),
        ("uvloop", "Loop", "create_task", _pinning_tasks),
        ("anyio._backends._asyncio", "AsyncIOBackend", "run_sync_in_worker_thread", _sampling_jobs),
    ):
        hook = guarded("following work")(functools.partial(patch_class, name, method, wrap))
        after_import(module, hook)

    def undo() -> None:
        is_on.clear()
        while undone:
            undone.pop()()

    yield undo
    yield patches.replace(listeners, "of_unowned_work", Asker())
    yield patches.replace(event_loops, "find_blockers", blocked_loops.watch)


def _turn_of_new_work(listener: Any) -> "Turn | None":
    try:
        return listener.turn_of_new_work()  # type: ignore[no-any-return]
    except Exception:
        report_fault("following work")
        return None


@guarded("following work")
def _note(turn: "Turn", runner: object) -> None:
    # A program's own factory or executor may give an object of any kind.
    if isinstance(runner, threading.Thread) or hasattr(runner, "done"):
        with contextlib.suppress(TypeError):
            turn.add_work(Work(runner))


def _may_be_sampled(turn: "Turn | None") -> bool:
    recording = None if turn is None else turn.recording
    return bool(awaited_by) or (recording is not None and recording.closed_at is None)


def _sampled(kind: Kind, turn: "Turn | None", function: Any) -> Any:
    return (_may_be_sampled(turn) and recordings.tracked(kind, turn, function)) or function


def _pinning_tasks(original: Any) -> Any:
    def create_task(loop: Any, /, *args: Any, **kwargs: Any) -> Any:
        listener = current_listener.get()
        turn = None if listener is None else _turn_of_new_work(listener)
        token = None if turn is None or turn is listener else current_listener.set(turn)
        try:
            track = recordings.track_for_task(turn) if _may_be_sampled(turn) else None
            task = original(loop, *args, **kwargs)
            if track is not None:
                recordings.task_created(track, task)
            if turn is not None:
                _note(turn, task)
            # In debug mode a task tells where it was created, and that is not here.
            if (made_at := getattr(task, "_source_traceback", None)) and made_at[-1][0] == __file__:
                del made_at[-1]
            return task
        finally:
            task = None  # An eager task that has failed refers to this frame.
            if token is not None:
                current_listener.reset(token)

    return create_task


def _run_for(listener: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    token = current_listener.set(listener)
    try:
        return function(*args, **kwargs)
    finally:
        current_listener.reset(token)


def _pinning_jobs(original: Any) -> Any:
    def submit(executor: Any, /, *args: Any, **kwargs: Any) -> Any:
        listener = current_listener.get()
        if (listener is None and not awaited_by) or not args or _pickles_jobs(executor):
            return original(executor, *args, **kwargs)
        turn = None if listener is None else _turn_of_new_work(listener)
        job = _sampled(Kind.JOB, turn, args[0])
        if listener is None:
            return original(executor, job, *args[1:], **kwargs)
        job = functools.partial(_run_for, turn or listener, job)
        # The pool may start a thread now, which will serve everybody.
        future = _run_for(None, original, executor, job, *args[1:], **kwargs)
        if turn is not None:
            _note(turn, future)
        return future

    return submit


def _sampling_jobs(original: Any) -> Any:
    """AnyIO runs a job in a copy of its sender's context, so it needs no pinning."""

    def run_sync_in_worker_thread(backend: Any, /, *args: Any, **kwargs: Any) -> Any:
        listener = current_listener.get()
        turn = None if listener is None else _turn_of_new_work(listener)
        if args and _may_be_sampled(turn):
            args = _sampled(Kind.JOB, turn, args[0]), *args[1:]
        return original(backend, *args, **kwargs)

    return run_sync_in_worker_thread


def _pickles_jobs(executor: object) -> bool:
    module = sys.modules.get("concurrent.futures.interpreter")
    return isinstance(executor, getattr(module, "InterpreterPoolExecutor", ()))


def _is_of_a_pool(thread: object) -> bool:
    """Such a thread serves everybody, and each of its jobs is followed by itself."""
    module = getattr(vars(thread).get("_target"), "__module__", None)
    return type(thread).__module__.startswith("anyio.") or module == "concurrent.futures.thread"


def _call(function: Any) -> Any:
    return function()


class _PinnedRun:
    """Stands as a thread's `run` from its start until it runs, and then leaves no trace on it."""

    def __init__(self, thread: Any, listener: Any, call: Any) -> None:
        self._thread, self._listener, self._call = thread, listener, call
        self._own_run = vars(thread).get("run", _NO_OWN_RUN)
        vars(thread)["run"] = self

    def step_aside(self) -> None:
        fields = vars(self._thread)
        if fields.get("run") is self:
            del fields["run"]
            if self._own_run is not _NO_OWN_RUN:
                fields["run"] = self._own_run

    def __call__(self) -> Any:
        self.step_aside()
        if self._listener is None:
            return self._call(self._thread.run)
        return _run_for(self._listener, self._call, self._thread.run)


def _pinning_threads(original: Any) -> Any:
    def start(thread: Any, /) -> Any:
        listener = current_listener.get()
        if (listener is None and not awaited_by) or _is_of_a_pool(thread) or thread.ident:
            return original(thread)
        turn = None if listener is None else _turn_of_new_work(listener)
        run = _PinnedRun(thread, turn or listener, _sampled(Kind.THREAD, turn, _call))
        try:
            started = original(thread)
        except RuntimeError:
            run.step_aside()
            raise
        if turn is not None:
            _note(turn, thread)
        return started

    return start
