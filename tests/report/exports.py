"""OTLP documents as the Collector's file exporter, Tempo and Jaeger write them."""

import base64
import importlib
import io
import json
import re
import sys
import tarfile
import zipfile

from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def zstd(data):
    name = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    return importlib.import_module(name).compress(data)


def zipped(files):
    with zipfile.ZipFile(made := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return made.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(made := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return made.getvalue()


def compact(item):
    return json.dumps(item, separators=(",", ":")).encode()


def request(document):
    def as_base64(found):
        return base64.b64encode(bytes.fromhex(found[0].decode()))

    text = re.sub(rb'(?<=Id":")\w+', as_base64, compact(document))
    return json_format.Parse(text, ExportTraceServiceRequest())


def protobuf(document):
    return request(document).SerializeToString()


def framed(messages):
    return b"".join(len(message).to_bytes(4, "big") + message for message in messages)


def tempo(documents):
    """Protobuf's own JSON, with ids in base64 and enums by name."""
    made = [json_format.MessageToDict(request(each))["resourceSpans"] for each in documents]
    return {"batches": [batch for batches in made for batch in batches]}


def jaeger(documents, event="event"):
    """The answer of its API, which is also what its page downloads."""
    traces = {}
    for resource in (resource for each in documents for resource in each["resourceSpans"]):
        tags = _tags(resource["resource"])
        (service,) = (tag for tag in tags if tag["key"] == "service.name")
        process = {"serviceName": service["value"], "tags": [x for x in tags if x != service]}
        for span in (span for scope in resource["scopeSpans"] for span in scope["spans"]):
            trace_id = span["traceId"].removeprefix("0" * 16)
            empty = {"traceID": trace_id, "spans": [], "processes": {}, "warnings": None}
            trace = traces.setdefault(trace_id, empty)
            trace["processes"][key := f"p{len(trace['processes']) + 1}"] = process
            trace["spans"].append(_span(span, trace_id, event) | {"processID": key})
    return {"data": list(traces.values()), "total": 0, "limit": 0, "offset": 0, "errors": None}


def _span(span, trace_id, event):
    references = [
        {"refType": "FOLLOWS_FROM", "traceID": link["traceId"], "spanID": link["spanId"]}
        for link in span.get("links", ())
    ]
    if parent := span.get("parentSpanId"):
        references.insert(0, {"refType": "CHILD_OF", "traceID": trace_id, "spanID": parent})
    tags = [*_tags(span), {"key": "span.kind", "type": "string", "value": "client"}]
    if span["status"]:
        tags.append({"key": "otel.status_code", "type": "string", "value": "ERROR"})
        tags.append({"key": "error", "type": "bool", "value": True})
    start = int(span["startTimeUnixNano"])
    return {
        "traceID": trace_id,
        "spanID": span["spanId"],
        "operationName": span["name"],
        "references": references,
        "startTime": start // 1000,
        "duration": (int(span["endTimeUnixNano"]) - start) // 1000,
        "tags": tags,
        "logs": [
            {
                "timestamp": int(each["timeUnixNano"]) // 1000,
                "fields": [{"key": event, "type": "string", "value": each["name"]}, *_tags(each)],
            }
            for each in span["events"]
        ],
        "warnings": None,
    }


def _tags(holder):
    return [{"key": pair["key"], **_typed(pair["value"])} for pair in holder["attributes"]]


def _typed(value):
    ((kind, plain),) = value.items()
    if kind == "arrayValue":
        items = [_typed(item)["value"] for item in plain["values"]]
        return {"type": "string", "value": compact(items).decode()}
    if kind == "intValue":
        return {"type": "int64", "value": int(plain)}
    if kind == "doubleValue":
        # Go writes a whole number without a point.
        return {"type": "float64", "value": int(plain) if plain.is_integer() else plain}
    return {"type": kind.removesuffix("Value"), "value": plain}
