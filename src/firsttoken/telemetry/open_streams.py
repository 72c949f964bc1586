"""The streams that have not ended yet."""

import os
from collections.abc import Iterator
from typing import Protocol

from firsttoken.facts import Request
from firsttoken.telemetry import finalizers


class OpenStream(Protocol):
    def abandon(self) -> object: ...

    def leave_to_parent(self) -> None: ...

    def state_for(self, metrics: object) -> tuple[Request, str, float] | None: ...


#: Each open stream, by its `id`. A stream is here only while something is sure to end it, so one
#: that a job's timeout cuts off as it is set up is not left behind. Single dictionary operations
#: are atomic, so this needs no lock that a finaliser could meet.
by_id: dict[int, OpenStream] = {}


def states(metrics: object) -> Iterator[tuple[Request, str, float]]:
    """The request, state and age of each open stream that reports to `metrics`."""
    return filter(None, (stream.state_for(metrics) for stream in by_id.copy().values()))


def abandon_all() -> None:
    for stream in by_id.copy().values():
        stream.abandon()
    finalizers.run_pending()


def _leave_all_to_parent() -> None:
    """Streams that were open at a fork are the parent's to report."""
    while by_id:
        by_id.popitem()[1].leave_to_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_all_to_parent)
