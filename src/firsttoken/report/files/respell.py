"""Other spellings of spans, as OTLP JSON: the console's, Tempo's, Jaeger's, protobuf's."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from firsttoken.report import vocabulary
from firsttoken.report.moments import iso_to_ns

Json = dict[str, Any]
_KINDS = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}


def span_by_span(found: Json) -> Iterator[Callable[[], Json]]:
    """For each span, a call that gives a document of it alone, so that a bad one fails alone."""
    batches = found.get("resourceSpans") or found.get("resource_spans")
    if _holds(found.get("batches"), "scopeSpans", "scope_spans", "instrumentationLibrarySpans"):
        batches = found["batches"]
    for batch in _tidy(batches or []):
        for scope in batch.get("scopeSpans") or batch.get("instrumentationLibrarySpans", ()):
            yield from (partial(_alone, batch.get("resource"), x) for x in scope.get("spans", ()))
    for trace in found["data"] if _holds(found.get("data"), "spans") else [found]:
        if _holds([trace], "processes") and _holds(trace.get("spans"), "spanID"):
            yield from (partial(_from_jaeger, trace, span) for span in trace["spans"])
    # A program's own log may have the first two.
    if {"context", "start_time"} <= found.keys() and found.keys() & {"attributes", "events"}:
        yield partial(_from_console, found)


def _alone(resource: Json | None, span: Json) -> Json:
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [span]}]}]}


def _holds(items: object, *keys: str) -> bool:
    """Whether it is a list in which some object has one of these keys."""
    return isinstance(items, list) and any(isinstance(x, dict) and x.keys() & keys for x in items)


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


def _from_console(span: Json) -> Json:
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
    return _alone({"attributes": _attributes(span.get("resource") or {})}, converted)


def _from_jaeger(trace: Json, span: Json) -> Json:
    process = span.get("process") or trace["processes"][span["processID"]]
    resource = _tags(process.get("tags")) | {vocabulary.SERVICE: process.get("serviceName")}
    return _alone({"attributes": _pairs(resource)}, _jaeger_span(span))


def _jaeger_span(span: Json) -> Json:
    """Jaeger counts microseconds, and may leave out an id's leading zeros."""
    tags, links = _tags(span.get("tags")), list(span.get("references") or ())
    parent_id = span.get("parentSpanID")
    for link in links:
        if link["refType"] == "CHILD_OF" and link["traceID"] == span["traceID"]:
            parent_id = link["spanID"]
            links.remove(link)
            break
    failed = tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR"
    start = int(span["startTime"])
    return {
        "traceId": span["traceID"].zfill(32),
        "spanId": span["spanID"].zfill(16),
        "parentSpanId": parent_id.zfill(16) if parent_id else "",
        "startTimeUnixNano": start * 1000,
        "endTimeUnixNano": (start + int(span["duration"])) * 1000,
        "name": span.get("operationName"),
        "links": [{"traceId": link["traceID"].zfill(32)} for link in links],
        "status": {"code": 2 if failed else 0},
        "attributes": _pairs(tags),
        "events": [_jaeger_event(log) for log in span.get("logs") or ()],
    }


def _jaeger_event(log: Json) -> Json:
    fields = _tags(log.get("fields"))
    # Older Collectors put the event's name under "message".
    name = fields.pop("event" if "event" in fields else "message", "")
    time = int(log["timestamp"]) * 1000
    return {"name": str(name), "timeUnixNano": time, "attributes": _pairs(fields)}


def _tags(tags: list[Json] | None) -> Json:
    return {tag["key"]: tag.get("value") for tag in tags or ()}


def _attributes(holder: Json) -> list[Json]:
    return _pairs(holder.get("attributes") or {})


def _pairs(attributes: Json) -> list[Json]:
    return [{"key": key, "value": _value(value)} for key, value in attributes.items()]


def _value(value: object) -> Json:
    if isinstance(value, list):
        return {"arrayValue": {"values": [_value(item) for item in value]}}
    return {_KINDS[type(value)]: value} if type(value) in _KINDS else {}
