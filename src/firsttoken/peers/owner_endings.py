"""What it means for a call when the tool that owns its adopted span ends that span."""

import itertools
import sys
from types import FrameType

from firsttoken import semconv
from firsttoken.calls.call import Call
from firsttoken.calls.endings import is_loop_closing_generator, outcome_of_close
from firsttoken.stack import callers
from firsttoken.telemetry import finalizers

_FRAMES_TO_SEARCH = 16


def owner_ends_span(call: Call) -> bool:
    """Ends the call if the owner's end shows it to be over. False if the stream outlives it."""
    if call.options.is_on_socket:
        return call.has_ended
    if call.has_ended or call.is_waiting:  # A wait is about to show how the stream ended.
        return True
    outcome = _outcome_of_owner_end()
    if outcome is None and call.phase.is_before_first_read:
        return False
    call.end(outcome or semconv.OUTCOME_CLOSED)
    return True


def _outcome_of_owner_end() -> str | None:
    """Why the owner of an adopted span is ending it; None if it shows no sign of stopping."""
    frames = list(itertools.islice(callers(), _FRAMES_TO_SEARCH))
    if finalizers.in_collector() or any(frame.f_code.co_name == "__del__" for frame in frames):
        return semconv.OUTCOME_ABANDONED
    if is_loop_closing_generator() or any(map(_closes_a_stream, frames)):
        return outcome_of_close()
    unwinding = sys.exc_info()[1]
    if isinstance(unwinding, GeneratorExit):
        return semconv.OUTCOME_ABANDONED
    return None if unwinding is None else outcome_of_close()


def _closes_a_stream(frame: FrameType) -> bool:
    name = frame.f_code.co_name
    if name in ("__exit__", "__aexit__"):
        # A `with` block around the span itself says nothing about the stream.
        leaving = type(frame.f_locals.get("self"))
        return hasattr(leaving, "__iter__") or hasattr(leaving, "__aiter__")
    return name in ("close", "aclose")
