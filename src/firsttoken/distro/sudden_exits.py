"""Exports what is left when a process ends without running its exit handlers.

`os._exit` ends the workers of `multiprocessing`, Celery and RQ. SIGTERM's default action ends
uvicorn, which raises the signal again after its own shutdown, and a pool that is terminated.
"""

import contextlib
import functools
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from opentelemetry import metrics

from firsttoken.distro import connections, export_threads, native, normal_exits, spare_thread
from firsttoken.guard import guarded
from firsttoken.patching import patches
from firsttoken.telemetry import exits, finalizers, inherited_counts, own_providers


class _Exit:
    """One way out, with the export that comes before it.

    The handler of SIGTERM can interrupt any of this, and then does the same from the start.
    """

    def __init__(self, end: Callable[[], object], seconds: float) -> None:
        self.end = end
        self._deadline = time.monotonic() + seconds
        self._begun, self._done = native.new_lock(), native.new_lock()
        self._done.acquire()
        self._is_done = False

    def export(self, *, report_open: bool) -> None:
        """In a thread, as the caller may hold any lock, and an exporter may hang."""
        if not self._begun.locked():
            spare_thread.run_in_a_thread(functools.partial(self._export, report_open))

    def wait(self) -> None:
        # Once it is done, the lock may be held by the very code that this has interrupted.
        seconds = max(0, self._deadline - time.monotonic())
        if not self._is_done and self._done.acquire(timeout=seconds):
            self._done.release()

    def _export(self, report_open: bool) -> None:
        if not self._begun.acquire(blocking=False):
            return
        try:
            if report_open:
                exits.report_what_is_open()
            _flush_all()
        finally:
            self._is_done = True
            self._done.release()


#: The first way out that this process took, by the process's id.
_exit_of: dict[int, _Exit] = {}


def export_before_them(seconds: float) -> None:
    """Call once the SDK is set up. The same limit then holds for a normal exit too."""

    def os_exit(wrapped: Any, _: Any, args: Any, kwargs: Any) -> None:
        end = functools.partial(wrapped, *args, **kwargs)
        if [isinstance(status, int) for status in (*args, *kwargs.values())] == [True]:
            _leave(end, seconds)
        end()  # With any other arguments it raises, and the process lives on.

    def on_sigterm(die: Callable[[], object]) -> None:
        if os.getpid() != 1:
            _once_clear_of_the_sdk(functools.partial(_leave, die, seconds))
        else:  # A container's first process survives the signal, until SIGKILL follows.
            guarded("exporting on SIGTERM")(_Exit(die, seconds).export)(report_open=False)

    normal_exits.limit_the_wait_for(own_providers.made.values(), seconds)
    _prepare_at_first_record_of(own_providers.made.get("logs"))
    patches.wrap(os, "_exit", os_exit)
    if spare_thread.IS_NEEDED:
        exits.on_first_use.append(spare_thread.keep_one)
    if sys.platform != "win32":
        from firsttoken.distro import sigterm

        os.register_at_fork(after_in_child=_forget_parents_counts)
        if stand_in := sigterm.stand_in_for_default(on_sigterm):
            exits.on_first_use.append(stand_in.arm)


def _prepare_at_first_record_of(logger_provider: object) -> None:
    """A process that has a log record to export has something to lose, even with no stream."""

    def watch(batches: Any) -> None:
        def first_emit(*args: Any, **kwargs: Any) -> Any:
            with contextlib.suppress(AttributeError):  # Two threads can come here at once.
                undo()
            exits.report_before_shutdown_of(None, None)
            return emit(*args, **kwargs)

        emit = batches.emit
        undo = patches.replace(batches, "emit", patches.looking_like(emit, first_emit))

    for export in export_threads.of(logger_provider):
        watch(export.owner)


def _once_clear_of_the_sdk(leave: Callable[[], object]) -> None:
    """Lets a thread that a signal has caught inside OpenTelemetry's SDK finish its work there.

    It may hold a lock that the export needs, or be about to wake the thread that exports.
    """
    outermost = None
    while frame := finalizers.frame_in_sdk(caller_of=outermost):
        outermost = frame
    if outermost is not None:
        sys.setprofile(lambda frame, event, _: frame is outermost and event == "return" and leave())
        with contextlib.suppress(RuntimeError):  # Python starts no thread late in an exit.
            native.start_thread(leave, ())  # This keeps to the deadline if that work hangs.
    else:
        leave()


def _leave(end: Callable[[], object], seconds: float) -> None:
    """The first to come decides how the process ends, as it would have without the wait."""
    first = _exit_of.setdefault(os.getpid(), _Exit(end, seconds))
    try:
        if exits.providers_in_use() and not sys.is_finalizing():
            first.export(report_open=True)
            first.wait()
    finally:
        first.end()


@guarded("exporting at the exit")
def _flush_all() -> None:
    """Side by side, so that an exporter that hangs costs only its own signal."""
    if native.threads_are_greenlets():
        connections.start_afresh()  # gevent's sockets work only in the thread that made them.
    locks = []
    for provider in exits.providers_in_use():
        if hasattr(provider, "force_flush"):
            locks.append(done := native.new_lock())
            done.acquire()
            try:
                native.start_thread(_flush, (provider, done))
            except RuntimeError:  # No thread can be started, so they take turns.
                _flush(provider, done)
    for done in locks:
        done.acquire()


@guarded("exporting at the exit")
def _flush(provider: Any, done: Any) -> None:
    try:
        if _is_shut_down(provider) or provider.force_flush() is False or _is_shut_down(provider):
            # The provider is shutting down, and the SDK's own thread makes the last export.
            if isinstance(provider, metrics.MeterProvider):
                name = "OtelPeriodicExporting"
            else:
                name = "OtelBatchLog" if hasattr(provider, "get_logger") else "OtelBatchSpan"
            for thread in threading.enumerate():
                if thread.name.startswith(name):
                    threading.Thread.join(thread)  # Not the join of `normal_exits`.
    finally:
        done.release()


def _is_shut_down(provider: object) -> bool:
    return getattr(provider, "_shutdown", False) is True


@guarded("starting again after a fork")
def _forget_parents_counts() -> None:
    """The child's last export takes everybody's metrics with it, not only ours."""
    inherited_counts.forget(metrics.get_meter_provider(), only_ours=False)
