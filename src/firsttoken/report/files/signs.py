"""What gives away that bytes hold spans, whether or not they can be read."""

import re

from firsttoken import semconv
from firsttoken.report import vocabulary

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
# In data a name ends with a quote or with protobuf's next field, or is a cell of CSV or a value of
# the Collector's debug exporter. In a log's sentence it is none of these.
_MARKER = re.compile(
    rf"""(?:{_NAME})["'\\\x12\x1a] | (?:[,;]|->[ ]Name:[ ])(?:{_NAME})[,;\r\n]""".encode(),
    re.VERBOSE,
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


def tells_of_streams(block: bytes) -> bool:
    narrow = _narrow(block)
    return bool(_MARKER.search(narrow) and _ID.search(narrow))


def is_of_an_export(block: bytes) -> bool:
    return bool(_OPENING.search(_narrow(block))) or tells_of_streams(block)


def _narrow(block: bytes) -> bytes:
    """Without its zeros, the ASCII in UTF-16 and UTF-32 is plain."""
    return block.replace(b"\0", b"")
