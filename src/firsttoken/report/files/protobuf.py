"""OTLP's protobuf as OTLP's JSON, which is protobuf's own JSON with ids in hex, not base64.

`firsttoken capture` uses this too, so it needs nothing of the report extra.
"""

import base64
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from google.protobuf import json_format  # type: ignore[import-untyped]
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

# Protobuf's parser takes each field under both of its names.
_IDS = ("traceId", "trace_id", "spanId", "span_id", "parentSpanId", "parent_span_id")
_LISTS = ("resourceSpans", "resource_spans", "scopeSpans", "scope_spans", "spans", "links")
_NO_SPANS = b'{"resourceSpans":[]}\n'


def as_line(request: ExportTraceServiceRequest) -> bytes:
    document = json_format.MessageToDict(request, use_integers_for_enums=True)
    respell_ids(document, lambda text: base64.b64decode(text).hex())
    return json.dumps(document, separators=(",", ":")).encode() + b"\n"


def respell_ids(holder: dict[str, Any], respell: Callable[[str], str]) -> None:
    for name in _IDS:
        if holder.get(name):
            holder[name] = respell(holder[name])
    for name in _LISTS:
        for inner in holder.get(name) or ():
            if not isinstance(inner, dict):
                raise ValueError(f"{name} is not a list of objects")
            respell_ids(inner, respell)


def message_as_line(message: bytes) -> bytes | None:
    """A line with no spans for metrics or logs, and None for what is no OTLP at all.

    A message does not say which signal it is, and one may parse as another. But each has a field
    that the others cannot fill.
    """
    with suppress(DecodeError):
        request = ExportTraceServiceRequest.FromString(message)
        spans = _items(request.resource_spans, "scope_spans", "spans")
        if (first := next(spans, None)) is None:
            return _NO_SPANS if request.resource_spans or not message else None
        if first.start_time_unix_nano or any(span.start_time_unix_nano for span in spans):
            return as_line(request)
    with suppress(DecodeError):
        logs = _items(LogsData.FromString(message).resource_logs, "scope_logs", "log_records")
        if any(x.time_unix_nano or x.observed_time_unix_nano or x.severity_number for x in logs):
            return _NO_SPANS
    with suppress(DecodeError):
        resources = MetricsData.FromString(message).resource_metrics
        metrics = _items(resources, "scope_metrics", "metrics")
        if any(x.name and x.WhichOneof("data") for x in metrics):
            return _NO_SPANS
    return None


def _items(resources: Any, scopes: str, items: str) -> Iterator[Any]:
    return (x for each in resources for part in getattr(each, scopes) for x in getattr(part, items))
