"""Other spellings of spans, as plain OTLP JSON: the console exporter's, and protobuf's variants."""

import re
from typing import Any

from firsttoken.report.moments import iso_to_ns


def as_otlp(found: dict[str, Any]) -> dict[str, Any] | None:
    """None for an object that holds no spans."""
    if "resourceSpans" in found or "resource_spans" in found:
        return {"resourceSpans": [], **_tidy(found)}
    if "context" in found and "start_time" in found:
        return _from_console(found)
    return None


def _tidy(item: Any) -> Any:
    """Keys in camel case, no nulls, and times as integers."""
    if isinstance(item, list):
        return [_tidy(each) for each in item if each is not None]
    if not isinstance(item, dict):
        return item
    tidied = {}
    for key, value in item.items():
        name = re.sub("_(.)", lambda match: match[1].upper(), key) if "_" in key else key
        if value is not None:
            is_time = name.endswith("UnixNano") and isinstance(value, float)
            tidied[name] = int(value) if is_time else _tidy(value)
    return tidied


def _from_console(span: dict[str, Any]) -> dict[str, Any]:
    context = span["context"] or {}
    failed = (span.get("status") or {}).get("status_code") == "ERROR"
    converted = {
        "traceId": context.get("trace_id", "").removeprefix("0x"),
        "spanId": context.get("span_id", "").removeprefix("0x"),
        "parentSpanId": (span.get("parent_id") or "").removeprefix("0x"),
        "startTimeUnixNano": iso_to_ns(span["start_time"]),
        "endTimeUnixNano": iso_to_ns(span["end_time"]) if span.get("end_time") else 0,
        "name": span.get("name"),
        "links": [
            {"traceId": link["context"]["trace_id"].removeprefix("0x")}
            for link in span.get("links") or ()
        ],
        "status": {"code": 2 if failed else 0},
        "attributes": _attributes(span),
        "events": [
            {
                "name": event["name"],
                "timeUnixNano": iso_to_ns(event["timestamp"]),
                "attributes": _attributes(event),
            }
            for event in span.get("events") or ()
        ],
    }
    resource = {"attributes": _attributes(span.get("resource") or {})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [converted]}]}]}


def _attributes(holder: dict[str, Any]) -> list[dict[str, Any]]:
    pairs = (holder.get("attributes") or {}).items()
    return [{"key": key, "value": _value(value)} for key, value in pairs]


_KINDS = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}


def _value(value: object) -> dict[str, Any]:
    if isinstance(value, list):
        return {"arrayValue": {"values": [_value(item) for item in value]}}
    return {_KINDS[type(value)]: value} if type(value) in _KINDS else {}
