"""Keeps a receiver that is down from holding up Python's normal exit.

The SDK shuts its providers down one after another. Each tells its threads to make a last export,
and joins them for as long as they go on retrying. For the exporters that we set up, that join is
replaced by one that waits only while exports succeed. What the program has added is left alone.
"""

import atexit
import functools
import threading
from collections.abc import Iterable
from typing import Any

from firsttoken.distro import export_threads
from firsttoken.guard import guarded, warn_once
from firsttoken.patching import patches
from firsttoken.timing import clock


class Progress:
    """When an exporter last succeeded, and so how long it is worth waiting for."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._succeeded_at = -float("inf")
        #: The time of the latest export, or zero if that failed.
        self._took = 0.0

    def watch(self, exporter: Any) -> None:
        export = exporter.export
        watched = functools.partial(self._export, export)
        patches.replace(exporter, "export", patches.looking_like(export, watched))

    def _export(self, wrapped: Any, /, *args: Any, **kwargs: Any) -> Any:
        began, result = clock.now(), None
        try:
            result = wrapped(*args, **kwargs)
        finally:
            if getattr(result, "name", None) == "SUCCESS":
                self._succeeded_at = clock.now()
                self._took = self._succeeded_at - began
            else:
                self._took = 0.0
        return result

    def deadline(self, waiting_since: float) -> float:
        """A receiver that is known to be slow gets twice the time that it took before."""
        return max(waiting_since, self._succeeded_at) + max(self._seconds, 2 * self._took)


class _LastExports:
    def __init__(self, providers: Iterable[Any], seconds: float) -> None:
        self._exports = [
            (provider, export, Progress(seconds))
            for provider in providers
            for export in export_threads.of(provider)
        ]
        for _, export, progress in self._exports:
            progress.watch(export.exporter)
        #: The providers that have not begun to shut down, by their `id`.
        self._running: dict[int, Any] = {}

    @guarded("preparing for the exit")
    def replace_joins(self) -> None:
        for provider, export, progress in self._exports:
            if (thread := export.thread) is not None and thread.is_alive():
                self._running[id(provider)] = provider
                vars(thread)["join"] = functools.partial(self._join, provider, thread, progress)

    def _join(
        self, provider: Any, thread: threading.Thread, progress: Progress, timeout: float = 1e9
    ) -> None:
        vars(thread).pop("join", None)
        began = clock.now()
        # The other providers start their last exports now, so that the waits do not add up.
        self._running.pop(id(provider), None)
        while self._running:
            guarded("exporting at the exit")(self._running.popitem()[1].shutdown)()
        while thread.is_alive():
            if (left := min(progress.deadline(began), began + timeout) - clock.now()) <= 0:
                warn_once(
                    "firsttoken stopped waiting for the last export, because the receiver is not "
                    "taking it. FIRSTTOKEN_EXIT_FLUSH_SECONDS sets how long an exit waits."
                )
                return
            thread.join(left)


@guarded("preparing for the exit")
def limit_the_wait_for(providers: Iterable[Any], seconds: float) -> None:
    """Call right after they are set up: our exit handler then runs just before theirs."""
    atexit.register(_LastExports(providers, seconds).replace_joins)
