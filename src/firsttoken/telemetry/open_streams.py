"""The streams that have not ended yet, held weakly. Each leaves exactly once."""

import os
import weakref
from collections.abc import Iterator
from typing import Protocol

from firsttoken.telemetry import finalizers
from firsttoken.telemetry.facts import Request


class OpenStream(Protocol):
    def _abandon(self) -> None: ...

    def _observe(self, metrics: object) -> tuple[Request, str] | None: ...


# Single dictionary operations are atomic, so nothing here needs a lock that a finaliser could meet.
_open: dict[int, "weakref.ref[OpenStream]"] = {}


def add(stream: OpenStream) -> None:
    _open[id(stream)] = weakref.ref(stream)


def remove(stream: OpenStream) -> bool:
    """True for the one caller who ends the stream."""
    return _open.pop(id(stream), None) is not None


def any_open() -> bool:
    return bool(_open)


def _streams() -> Iterator[OpenStream]:
    return (stream for ref in _open.copy().values() if (stream := ref()) is not None)


def states(metrics: object) -> Iterator[tuple[Request, str]]:
    """The request and state of each open stream that reports to `metrics`."""
    return filter(None, (stream._observe(metrics) for stream in _streams()))


def abandon_all() -> None:
    for stream in _streams():
        stream._abandon()
    finalizers.run_pending()


if hasattr(os, "register_at_fork"):
    # Streams that were open at a fork are the parent's to report.
    os.register_at_fork(after_in_child=_open.clear)
