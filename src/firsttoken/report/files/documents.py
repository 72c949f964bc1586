"""Finds the trace documents in a stream of text, among whatever else was written there.

A line that is one OTLP document is decoded at once. All other lines are gathered and searched
for objects, which covers documents over many lines and those that share a line with other output.
No library does this search: json-repair and chompjs lose the sound document after a cut one, and
jiter and ijson stop at the first text that is not JSON.
"""

import functools
import io
import json
import math
import re
from collections.abc import Generator, Iterator
from typing import Any

from firsttoken.report.files import packing
from firsttoken.report.files.otlp import UNDECODABLE, Document, decode_document
from firsttoken.report.files.packing import MOST_BYTES, OnSkip
from firsttoken.report.files.respell import span_by_span

Found = Iterator[tuple[int, Document]]
INVALID = (*UNDECODABLE, LookupError, TypeError, AttributeError, OverflowError)
_TOO_LONG, _DAMAGED = f"longer than {MOST_BYTES >> 20} MiB", "damaged or half-written"
_SEARCH_EVERY = 1 << 16
_MOST_FAILURES_A_LINE = 4
_OTLP_KEY = re.compile("resource_?(?:spans|metrics|logs)", re.I)
_SPAN_KEY = re.compile('"(?:resource_?spans|span_?id)"', re.I)
# How the JSON of the Collector, Tempo, Jaeger and the console exporter opens.
_SPANS_OPEN = re.compile(
    r"""\{\s* (?: "resource_?[Ss]pans" | "batches"\s*:\s*\[\s*\{\s*"resource"
                | "traceID"\s*:\s*"\w+",\s*"spans" | "name"\s*:\s*"[^\n]{0,500}?",\s*"context" )""",
    re.VERBOSE,
)
_FOUND = re.compile(
    r"""(?P<remains> "endTimeUnixNano" | ^[ ]{4}"parent_id": | ^\{"r[esourcSpan]*$ ) | ^\{\s*"
      | \{\s*" (?: resource_?(?i:spans|metrics|logs) | batches | traceID | processes | spans | name
        | context | kind | parent_id | (?:start|end)_time | status | attributes | events | links )"
    """,
    re.VERBOSE | re.MULTILINE,
)
# NaN and its like become the strings that protobuf's JSON has for them.
_parse_at = json.JSONDecoder(parse_constant=str).raw_decode


def encoding_of(head: bytes) -> str:
    # A log that was emptied in place begins with zeros, as UTF-32 with no mark does.
    return json.detect_encoding(head.lstrip(b"\0") if head.startswith(bytes(4)) else head)


def shows_spans(head: bytes) -> bool:
    text = head[: packing.BLOCK].decode(encoding_of(head), "replace")
    return packing.is_framed(head) or bool(_SPAN_KEY.search(text))


class Documents:
    """Each document, with the number of the line on which it starts."""

    def __init__(self, stream: io.TextIOWrapper, on_skip: OnSkip) -> None:
        self._stream, self._on_skip = stream, on_skip
        self.lines = 0
        #: The text so far is only the start of one line of OTLP, whose writer may have just begun.
        self.is_half_a_line = False
        #: The lines that are still to be searched, and the number of the first.
        self._others, self._first_line = io.StringIO(), 0
        #: The last line of the last damage, whose remains are not reported again.
        self._damaged_until = 0.0

    def __iter__(self) -> Found:
        read_line = functools.partial(self._stream.readline, MOST_BYTES + 1)
        search_at = _SEARCH_EVERY
        try:
            for self.lines, line in enumerate(iter(read_line, ""), 1):
                self.is_half_a_line = False
                if len(line) > MOST_BYTES:
                    yield from self._search(final=True)
                    self._on_skip(self.lines, _TOO_LONG)
                    while line and not line.endswith("\n"):
                        line = read_line()
                elif document := self._as_document(line):
                    if self._others.tell():
                        yield from self._search(final=True)
                    yield self.lines, document
                else:
                    self._first_line = self._first_line if self._others.tell() else self.lines
                    self._others.write(line)
                    if self._others.tell() >= search_at:
                        yield from self._search(final=False)
                        search_at = min(4 * self._others.tell(), MOST_BYTES) + _SEARCH_EVERY
        except packing.CutOff:
            self._on_skip(self.lines + 1, "the compressed data is damaged or cut off from here on")
        yield from self._search(final=True)

    def _as_document(self, line: str) -> Document | None:
        try:
            return decode_document(line) if line[0] == "{" else None
        except UNDECODABLE as error:
            if self.lines == 1 and '{"resource'.startswith(line[:10].rstrip()):
                self.is_half_a_line = "truncated" in str(error) or not line.rstrip().endswith("}")
            return None

    def _search(self, *, final: bool) -> Found:
        """Unless `final`, an object that is still open at the end is kept for the next search."""
        text = self._others.getvalue()
        end_of_text = len(text.rstrip())
        line, counted, position, failures, last_skipped = self._first_line, 0, 0, 0, 0
        keep_from = end_of_text - 1 if not final and text.rstrip().endswith("{") else len(text)
        while match := _FOUND.search(text, position):
            start, position = match.span()
            if passed := text.count("\n", counted, start):
                line, failures = line + passed, 0
            counted, why = start, ""
            if match["remains"]:
                why = _DAMAGED if line > self._damaged_until or text[start] == "{" else ""
            else:
                try:
                    found, end = _parse_at(text, start)
                except (ValueError, RecursionError) as error:
                    is_open = getattr(error, "pos", 0) >= end_of_text and not final
                    if is_open and len(text) - start <= MOST_BYTES:
                        keep_from = start
                        break
                    is_deep = isinstance(error, RecursionError)
                    if _SPANS_OPEN.match(text, start):
                        why = "nested too deeply" if is_deep else _TOO_LONG if is_open else _DAMAGED
                    if is_deep or (failures := failures + 1) >= _MOST_FAILURES_A_LINE:
                        position = text.find("\n", position) % (len(text) + 1)
                else:
                    # An object that gives nothing may wrap one that does.
                    if (yield from self._documents_in(line, found)):
                        position, self._damaged_until = end, line
            if why and line != last_skipped:
                # The remains of a document over many lines run until the next one.
                last_skipped, self._damaged_until = line, math.inf if "\n" in match[0] else line
                self._on_skip(line, why)
        self._first_line = line + text.count("\n", counted, keep_from)
        self._others = io.StringIO()
        self._others.write(text[keep_from:])
        self._damaged_until = 0 if final else self._damaged_until

    def _documents_in(
        self, line: int, found: dict[str, Any]
    ) -> Generator[tuple[int, Document], None, bool]:
        """Returns whether the object was OTLP, or held spans in another spelling."""
        is_known = any(map(_OTLP_KEY.fullmatch, found))
        try:
            for as_document in span_by_span(found):
                is_known = True
                try:
                    # A lone surrogate, which Python's JSON allows, becomes a question mark.
                    as_json = json.dumps(as_document(), ensure_ascii=False).encode(errors="replace")
                    yield line, decode_document(as_json)
                except INVALID as error:
                    self._on_skip(line, why_invalid(error))
        except INVALID as error:
            self._on_skip(line, why_invalid(error))
            return True
        if is_known:
            yield line, Document(())  # It tells of OTLP even if that holds no spans.
        return is_known


def why_invalid(error: Exception) -> str:
    why = "nested too deeply" if isinstance(error, RecursionError) else str(error)[:200]
    return f"not a valid span ({'it lacks ' * isinstance(error, KeyError)}{why})"
