"""Turns a fault of ours into one logged warning, so that it never reaches the program."""

import functools
import logging
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from firsttoken.interruptions import is_interruption

P = ParamSpec("P")
R = TypeVar("R")

logger = logging.getLogger("firsttoken")
_warned: set[object] = set()


def warn_once(message: str, *args: object, key: object = None) -> None:
    """Log a warning, unless one with this key (by default, these words) was logged before."""
    key = key or (message, args)
    if key not in _warned:
        _warned.add(key)
        logger.warning(message, *args)


def forget_warnings() -> None:
    _warned.clear()


def raise_if_interruption() -> None:
    """Call first in an `except` that could catch what a signal handler of the program's raises."""
    error = sys.exc_info()[1]
    if error is not None and not sys.is_finalizing() and is_interruption(error):
        raise error


def report_fault(doing: str) -> None:
    """Warn about the exception being handled, once for each place that raises it."""
    raise_if_interruption()
    kind, _, traceback = sys.exc_info()
    if kind is None or traceback is None or sys.is_finalizing():
        return
    while traceback.tb_next:
        traceback = traceback.tb_next
    place = f"{traceback.tb_frame.f_code.co_filename}:{traceback.tb_lineno}"
    # The exception's message stays out of the log: it can quote a prompt or a key.
    warn_once(
        "firsttoken failed while %s (%s at %s). The program goes on; its telemetry may have gaps.",
        doing,
        kind.__name__,
        place,
        key=(kind, place),
    )


def guarded(doing: str) -> Callable[[Callable[P, R]], Callable[P, R | None]]:
    """Make a function report its exceptions and return None instead.

    Code that every call passes writes the `try` out, which costs less.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R | None]:
        @functools.wraps(function)
        def run(*args: P.args, **kwargs: P.kwargs) -> R | None:
            try:
                return function(*args, **kwargs)
            except Exception:
                report_fault(doing)
                return None

        return run

    return decorate
