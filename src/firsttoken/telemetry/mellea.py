"""Finds mellea's span for a model call, which before Python 3.12 is not in the context."""

import sys
from typing import Any

from opentelemetry.trace import Span

from firsttoken.telemetry.stack import callers, module_of, variable

TRACING = "mellea.telemetry.tracing"


def spans() -> list[Span]:
    open_spans = getattr(sys.modules.get(TRACING), "_in_flight_spans", None)
    entry = open_spans.get(_generation_id()) if open_spans else None
    return [entry[0]] if entry else []


def _generation_id() -> object:
    """mellea opens and reads each stream in a task that holds the result to come."""
    for frame in callers():
        if module_of(frame) == "mellea.helpers.async_helpers":
            call: Any = getattr(variable(frame, "mot"), "_call", None)
            if generation_id := getattr(call, "generation_id", None):
                return generation_id
    return None
