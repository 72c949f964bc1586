"""An OTLP request of spans, as protobuf or JSON, to lines of the trace file."""

import base64
import json
from collections.abc import Iterator
from http import HTTPStatus

from google.protobuf import json_format  # type: ignore[import-untyped]
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from firsttoken.cli.receiver.bodies import Refusal
from firsttoken.report.files.protobuf import as_line, respell_ids

_SPANS_A_LINE = 100
#: The report reads no longer line.
_MOST_JSON_BYTES = 64 << 20
_LONGEST_CAUSE = 200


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
        respell_ids(document, _hex_to_base64)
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
        written += as_line(part)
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
