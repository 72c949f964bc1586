"""What gives away that bytes hold spans, or should, whether or not they can be read."""

import base64
import io
import itertools
import json
import re
from collections.abc import Iterator

from firsttoken import semconv
from firsttoken.report import vocabulary
from firsttoken.report.files import packing

_MARKERS = (
    *(
        name
        for name in (*vocabulary.FIRST_TOKEN_EVENTS, *vocabulary.COMPLETE_EVENTS)
        if "." in name
    ),
    vocabulary.OPENINFERENCE_EVENT,
    semconv.GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK,
    semconv.TURN_TIME_TO_LEAVE,
    semconv.EVENT_FIRST_WORD,
)
_NAME = "|".join(map(re.escape, _MARKERS))
_ANY_NAME = re.compile(_NAME.encode())
# In a log's sentence, a name is in none of these places.
_MARKER = re.compile(
    rf"""
      (?:{_NAME}) (?: ["'\\\x12\x1a] | </ )                  # Quoted, in protobuf or in XML.
    | [,;\t|] (?:{_NAME}) [,;\t|\r\n] | ^(?:{_NAME})[,;\t|]  # A cell of a table.
    | ^[ -]+ (?: \w+:[ ] (?:{_NAME}) \r?$ | (?:{_NAME}): )   # YAML.
    | ->[ ]Name:[ ] (?:{_NAME}) [\r\n]                       # The Collector's debug exporter.
    """.encode(),
    re.VERBOSE | re.MULTILINE,
)
_ID = re.compile(rb"[0-9a-fA-F]{16}|[\w+/]{22}==|\n\x10")
# How the JSON of the Collector, Tempo, Jaeger and the console exporter opens.
_OPENING = re.compile(
    rb"""
    \{\s* (?: "resource_?(?i:spans|metrics|logs)"\s*:\s*\[\s*\{\s*"(?:resource|scope)
            | "(?:batches|data)"\s*:\s*\[\s*\{\s*"(?:resource|traceID)"
            | "trace_id":\s*"0x )
    """,
    re.VERBOSE,
)
_BASE64 = re.compile(rb"(?<![\w+/-])[\w+/-]{60}[\w+/\r\n-]{60,}")
# Text has next to none of these bytes, and compressed data has one in eleven.
_CONTROLS = bytes([*range(0x01, 0x07), *range(0x0E, 0x1B), *range(0x1C, 0x20)])
_MOST_CONTROLS = 0.02
_WEB_ANSWER = re.compile(r"<(?:!doctype|html|head|\?xml|error)\b|HTTP/[\d.]+ [345]\d\d", re.I)
_COMPLAINTS = {"error", "errors", "message", "detail"}
# What Jaeger, Grafana, gRPC's gateway and RFC 9457 put beside one. A log has a time or a level.
_BESIDE = {"data", "total", "limit", "offset", "traceID", "messageId", "statusCode", "extra"}
_BESIDE |= {"code", "details", "status", "errorType", "type", "title", "instance"}


def tells_of_streams(block: bytes) -> bool:
    narrow = _narrow(block)
    return any(
        _ANY_NAME.search(each) and _MARKER.search(each) and _ID.search(each)
        for each in itertools.chain([narrow], _from_base64(narrow))
    )


def is_of_an_export(block: bytes) -> bool:
    return bool(_OPENING.search(_narrow(block))) or tells_of_streams(block)


def is_binary(head: bytes) -> bool:
    if json.detect_encoding(head) in ("utf-16", "utf-32"):
        return False
    # Zeros say little: wide text has them, and so has a log after a crash.
    if not (rest := _narrow(head[: packing.BLOCK])):
        return 0 < len(head) < packing.BLOCK
    return len(rest.translate(None, _CONTROLS)) < len(rest) * (1 - _MOST_CONTROLS)


def is_a_failed_download(name: str, head: bytes) -> bool:
    """Whether a server's error was saved in place of JSON."""
    text = head[: packing.BLOCK].decode(json.detect_encoding(head), "replace").strip()
    if name.lower().endswith((".jsonl", ".ndjson", ".json")) and _WEB_ANSWER.match(text):
        return True
    if not name.lower().endswith(".json"):
        return False  # Elsewhere, the rest could be a log of one line.
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        return text[:1].isalnum() and "\n" not in text
    if not isinstance(body, dict) or body.keys() == {"message"}:  # A JSON logger can write that.
        return False
    return body.keys() <= _COMPLAINTS | _BESIDE and any(map(body.get, _COMPLAINTS))


def _from_base64(block: bytes) -> Iterator[bytes]:
    for run in _BASE64.findall(block):
        digits = b"".join(run.split())
        # A block may begin in the middle of a group of four.
        for rest in (digits[shift:] for shift in range(4)):
            decoded = base64.urlsafe_b64decode(rest + b"A" * (-len(rest) % 4))
            yield packing.start_of(io.BytesIO(decoded)) or b""


def _narrow(block: bytes) -> bytes:
    """Without its zeros, the ASCII in UTF-16 and UTF-32 is plain."""
    return block.replace(b"\0", b"")
