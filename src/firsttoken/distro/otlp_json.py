"""A span as one line of OTLP JSON, as the Collector's file exporter writes it.

OpenTelemetry's own encoders do not fit. Its JSON one pins the SDK to one release. Its protobuf one
takes five times as long, in the program's thread, and loses text that has a lone surrogate.
"""

import base64
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext

from firsttoken import semconv

_NON_FINITE = {math.inf: "Infinity", -math.inf: "-Infinity"}


def encode_line(span: ReadableSpan, run_id: str = "") -> bytes:
    scope = span.instrumentation_scope
    scope_spans = {
        "scope": {"name": scope.name, "version": scope.version or ""} if scope else {},
        "spans": [_span(span)],
    }
    of_run = {semconv.RUN_ID: run_id} if run_id else {}
    resource = {"attributes": _attributes({**of_run, **span.resource.attributes})}
    document = {"resourceSpans": [{"resource": resource, "scopeSpans": [scope_spans]}]}
    return json.dumps(document, separators=(",", ":")).encode() + b"\n"


def _span(span: ReadableSpan) -> dict[str, Any]:
    status = {"code": span.status.status_code.value, "message": span.status.description}
    encoded = {
        **_ids(span.context),
        "parentSpanId": f"{span.parent.span_id:016x}" if span.parent else "",
        "name": span.name,
        # OTLP keeps 0 for "unspecified", which the API does not have.
        "kind": span.kind.value + 1,
        "startTimeUnixNano": str(span.start_time),
        "endTimeUnixNano": str(span.end_time),
        "attributes": _attributes(span.attributes),
        "droppedAttributesCount": span.dropped_attributes,
        "events": [
            {
                "timeUnixNano": str(event.timestamp),
                "name": event.name,
                "attributes": _attributes(event.attributes),
            }
            for event in span.events
        ],
        "droppedEventsCount": span.dropped_events,
        "links": [
            {**_ids(link.context), "attributes": _attributes(link.attributes)}
            for link in span.links
        ],
        "droppedLinksCount": span.dropped_links,
    }
    return {**_without_empty(encoded), "status": _without_empty(status)}


def _without_empty(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _ids(context: SpanContext | None) -> dict[str, str]:
    if context is None:
        return {}
    ids = {"traceId": f"{context.trace_id:032x}", "spanId": f"{context.span_id:016x}"}
    return _without_empty({**ids, "traceState": context.trace_state.to_header()})


def _attributes(attributes: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    return [{"key": key, "value": _value(value)} for key, value in (attributes or {}).items()]


def _value(value: object) -> dict[str, Any]:
    match value:
        case str():
            return {"stringValue": value}
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(int(value))}
        case float():
            finite = math.isfinite(value)
            return {"doubleValue": value if finite else _NON_FINITE.get(value, "NaN")}
        case bytes():
            return {"bytesValue": base64.b64encode(value).decode()}
        case Mapping():
            return {"kvlistValue": {"values": _attributes(value)}}
        case Sequence():
            return {"arrayValue": {"values": [_value(item) for item in value]}}
    return {}
