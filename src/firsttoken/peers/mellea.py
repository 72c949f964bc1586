"""mellea, tested at 0.8. Before Python 3.12, its span for a model call is not in the context."""

import sys
from typing import Any

from opentelemetry.trace import Span

from firsttoken.peers.tool import CHUNK_TIMES, USAGE, Recorder, Tool
from firsttoken.stack import callers, is_calling, module_of, variable

_TRACING = "mellea.telemetry.tracing"


def _spans() -> list[Span]:
    open_spans = getattr(sys.modules.get(_TRACING), "_in_flight_spans", None)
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


def _is_measuring(package: str) -> bool:
    metrics = sys.modules.get(f"{package}.telemetry.metrics")
    return bool(getattr(metrics, "_metrics_enabled", False)) and is_calling(package)


_RECORDER = Recorder("mellea", USAGE | CHUNK_TIMES, takes_part=_is_measuring, meters=None)
TOOL = Tool(modules=(_TRACING,), find_spans=_spans, recorders={"": (_RECORDER,)})
