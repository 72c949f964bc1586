"""Where a provider exports to, as far as its private fields tell.

A program often exports by the same `OTEL_*` variables as we do. If both sent our telemetry there,
each stream would count twice.
"""

import re

from opentelemetry.sdk.metrics.export import MetricExporter, MetricReader
from opentelemetry.sdk.trace.export import SpanExporter

# The fields that lead to an exporter. Tools wrap each step on the way in classes of their own.
_TO_SPAN_EXPORTERS = re.compile("span$|processors?$|exporter$")
_TO_METRIC_EXPORTERS = re.compile("provider$|consumer$|reader_storages$|exporter$")
_MOST_STEPS = 12


def of_spans(span_or_tracer: object) -> set[object]:
    """The address of each exporter, or its class if it has none."""
    return _search(span_or_tracer, _TO_SPAN_EXPORTERS, _MOST_STEPS)


def of_metrics(provider: object) -> set[object]:
    return _search(provider, _TO_METRIC_EXPORTERS, _MOST_STEPS)


def _search(holder: object, leads_on: re.Pattern[str], steps: int) -> set[object]:
    fields = dict(getattr(holder, "__dict__", {}))
    if isinstance(endpoint := fields.get("_endpoint"), str):
        return {endpoint.replace("//localhost:", "//127.0.0.1:")}
    found: set[object] = set()
    for name, value in fields.items():
        if steps and leads_on.search(name):
            for each in list(value) if isinstance(value, (tuple, list, dict)) else [value]:
                found |= _search(each, leads_on, steps - 1)
    if not found and isinstance(holder, (SpanExporter, MetricExporter, MetricReader)):
        return {type(holder)}
    return found
