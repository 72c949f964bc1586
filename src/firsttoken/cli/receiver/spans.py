"""An OTLP request of spans, as protobuf or JSON, to lines of the trace file.

OTLP's JSON is protobuf's, except that ids are in hex where protobuf has base64.
"""

import base64
import json
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import Any

from google.protobuf import json_format  # type: ignore[import-untyped]
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from firsttoken.cli.receiver.refusals import Refusal

_SPANS_A_LINE = 100
#: The report reads no longer line.
_MOST_JSON_BYTES = 64 << 20
_LONGEST_CAUSE = 200
# Protobuf's parser takes each field under both of its names.
_IDS = ("traceId", "trace_id", "spanId", "span_id", "parentSpanId", "parent_span_id")
_LISTS = ("resourceSpans", "resource_spans", "scopeSpans", "scope_spans", "spans", "links")


def from_protobuf(body: bytes) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    try:
        request.ParseFromString(body)
    except DecodeError:
        raise Refusal("the body is not an OTLP request of spans in protobuf") from None
    return request


def from_json(body: bytes) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    try:
        if not isinstance(document := json.loads(body), dict):
            raise ValueError("it is not an object")
        _respell_ids(document, _hex_to_base64)
        json_format.ParseDict(document, request, ignore_unknown_fields=True)
    except Exception as error:  # Protobuf's parser raises many kinds, even SystemError.
        cause = str(error)[:_LONGEST_CAUSE]
        raise Refusal(f"the body is not an OTLP request of spans in JSON: {cause}") from None
    return request


def count(request: ExportTraceServiceRequest) -> int:
    """How many spans it has. Each must have the ids by which the report tells spans apart."""
    total = 0
    for resource in request.resource_spans:
        for scope in resource.scope_spans:
            for span in scope.spans:
                sizes = len(span.trace_id), len(span.span_id), len(span.parent_span_id) or 8
                if sizes != (16, 8, 8):
                    raise Refusal("a span needs a trace id of 16 bytes, and span ids of 8")
                total += 1
    return total


def as_lines(request: ExportTraceServiceRequest) -> bytes:
    """The limit is on them all: each line repeats its resource, however large that is."""
    written = bytearray()
    for part in _parts(request):
        document = json_format.MessageToDict(part, use_integers_for_enums=True)
        _respell_ids(document, lambda text: base64.b64decode(text).hex())
        written += json.dumps(document, separators=(",", ":")).encode() + b"\n"
        if len(written) > _MOST_JSON_BYTES:
            message = f"the spans are over {_MOST_JSON_BYTES >> 20} MiB as JSON: send fewer at once"
            raise Refusal(message, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
    return bytes(written)


def _parts(request: ExportTraceServiceRequest) -> Iterator[ExportTraceServiceRequest]:
    for resource in request.resource_spans:
        for scope in resource.scope_spans:
            for start in range(0, len(scope.spans), _SPANS_A_LINE):
                part = ExportTraceServiceRequest()
                part.resource_spans.add(
                    resource=resource.resource, schema_url=resource.schema_url
                ).scope_spans.add(
                    scope=scope.scope,
                    schema_url=scope.schema_url,
                    spans=scope.spans[start : start + _SPANS_A_LINE],
                )
                yield part


def _hex_to_base64(text: str) -> str:
    try:
        return base64.b64encode(bytes.fromhex(text)).decode()
    except (TypeError, ValueError):
        raise ValueError("an id is not in hex") from None


def _respell_ids(holder: dict[str, Any], respell: Callable[[str], str]) -> None:
    for name in _IDS:
        if holder.get(name):
            holder[name] = respell(holder[name])
    for name in _LISTS:
        for inner in holder.get(name) or ():
            if not isinstance(inner, dict):
                raise ValueError(f"{name} is not a list of objects")
            _respell_ids(inner, respell)
