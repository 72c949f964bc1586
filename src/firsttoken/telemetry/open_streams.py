"""The streams that have not ended yet."""

import os
from collections.abc import Iterator
from typing import Protocol

from firsttoken.facts import Request
from firsttoken.telemetry import finalizers


class OpenStream(Protocol):
    def abandon(self) -> object: ...

    def state_for(self, metrics: object) -> tuple[Request, str, float] | None: ...


#: Each open stream, by its `id`. Whoever takes a stream out is the one who ends it. Single
#: dictionary operations are atomic, so this needs no lock that a finaliser could meet.
by_id: dict[int, OpenStream] = {}


def states(metrics: object) -> Iterator[tuple[Request, str, float]]:
    """The request, state and age of each open stream that reports to `metrics`."""
    return filter(None, (stream.state_for(metrics) for stream in by_id.copy().values()))


def abandon_all() -> None:
    for stream in by_id.copy().values():
        stream.abandon()
    finalizers.run_pending()


if hasattr(os, "register_at_fork"):
    # Streams that were open at a fork are the parent's to report.
    os.register_at_fork(after_in_child=by_id.clear)
