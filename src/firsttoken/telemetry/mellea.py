"""What mellea records of the model call that it is making now."""

import sys
from typing import Any

from opentelemetry.trace import Span

from firsttoken import semconv
from firsttoken.telemetry.stack import callers, module_of, variable

_METRICS = frozenset(
    {
        semconv.METRIC_TOKEN_USAGE,
        semconv.METRIC_TIME_TO_FIRST_CHUNK,
        semconv.METRIC_TIME_PER_OUTPUT_CHUNK,
    }
)


def spans() -> list[Span]:
    """Its span for the call, which before Python 3.12 is not in the context."""
    open_spans = getattr(sys.modules.get("mellea.telemetry.tracing"), "_in_flight_spans", None)
    entry = open_spans.get(_generation_id()) if open_spans else None
    return [entry[0]] if entry else []


def metrics() -> frozenset[str]:
    """The standard metrics that it records for the call."""
    enabled = getattr(sys.modules.get("mellea.telemetry.metrics"), "is_metrics_enabled", None)
    return _METRICS if enabled and enabled() and _generation_id() else frozenset()


def _generation_id() -> object:
    """mellea opens and reads each stream in a task that holds the result to come."""
    for frame in callers():
        if module_of(frame) == "mellea.helpers.async_helpers":
            call: Any = getattr(variable(frame, "mot"), "_call", None)
            if generation_id := getattr(call, "generation_id", None):
                return generation_id
    return None
