"""Tells why a stream is being let go, from what the current thread is in the middle of."""

import itertools
import sys
import traceback
from collections.abc import Callable, Iterator
from types import FrameType

from firsttoken import semconv
from firsttoken.generation import outcome_of
from firsttoken.telemetry import finalizers
from firsttoken.telemetry.stack import is_within, module_of

_EVENT_LOOPS = ("asyncio", "trio", "uvloop")
_FRAMES_TO_SEARCH = 16


def outcome_of_close() -> str:
    """A stream that is closed on the way out of a cancelled task was cancelled."""
    unwinding = sys.exc_info()[1]
    if unwinding is None or isinstance(unwinding, Exception):
        return semconv.OUTCOME_CLOSED
    return outcome_of(unwinding)


def outcome_of_owner_end() -> str | None:
    """Why the owner of an adopted span is ending it; None if it shows no sign of stopping."""
    frames = [frame for frame, _ in itertools.islice(_callers(), _FRAMES_TO_SEARCH)]
    if finalizers.in_collector() or any(frame.f_code.co_name == "__del__" for frame in frames):
        return semconv.OUTCOME_ABANDONED
    if any(map(_closes_a_stream, frames)):
        return outcome_of_close()
    unwinding = sys.exc_info()[1]
    if isinstance(unwinding, GeneratorExit):
        return semconv.OUTCOME_ABANDONED
    return None if unwinding is None else outcome_of_close()


def outcome_of_generator_exit() -> str:
    """An event loop that shuts down closes the generators that the program left open."""
    by_loop = is_called_by_event_loop(lambda module: is_within(module, "firsttoken"))
    return semconv.OUTCOME_ABANDONED if by_loop else semconv.OUTCOME_CLOSED


def is_called_by_event_loop(is_passed_over: Callable[[str], bool]) -> bool:
    """Whether the nearest caller, in a module that is not passed over, is an event loop."""
    modules = (module_of(frame) for frame, _ in _callers())
    nearest = next(itertools.filterfalse(is_passed_over, modules), "")
    return nearest.partition(".")[0] in _EVENT_LOOPS


def _callers() -> Iterator[tuple[FrameType, int]]:
    return traceback.walk_stack(sys._getframe(1))


def _closes_a_stream(frame: FrameType) -> bool:
    name = frame.f_code.co_name
    if name in ("__exit__", "__aexit__"):
        # A `with` block around the span itself says nothing about the stream.
        leaving = type(frame.f_locals.get("self"))
        return hasattr(leaving, "__iter__") or hasattr(leaving, "__aiter__")
    return name in ("close", "aclose")
