"""Finds the trace documents in a stream of text, among whatever else was written there.

A line that is one plain OTLP document is decoded at once. All other lines are gathered and searched
for objects, which covers documents over many lines and those that share a line with other output.

No library does this search: json-repair and chompjs lose the sound document after a cut one, and
jiter and ijson stop at the first text that is not JSON.
"""

import functools
import io
import json
import re
from collections.abc import Iterator
from typing import Any

from firsttoken.report.files.otlp import UNDECODABLE, Document, decode_document
from firsttoken.report.files.packing import MOST_BYTES, CutOff, OnSkip
from firsttoken.report.files.respell import as_otlp, span_by_span

_TOO_LONG = f"longer than {MOST_BYTES >> 20} MiB"
HALF_A_LINE = "damaged or half-written"
_DAMAGED = "part of a damaged or half-written document"
_INVALID = (*UNDECODABLE, LookupError, TypeError, AttributeError, OverflowError)
_SEARCH_EVERY = 1 << 16
_MOST_FAILURES_A_LINE = 4

_FOUND = re.compile(
    r"""
    (?=[{"&\0\x03\x12\ufffd]|^[ ]) (?:  # Without this, a long log is searched more slowly.
      \{\s*(?: (?P<spans> "resource(?:Spans|_spans)" | "name"\s*:\s*"[^\n]{0,500}?",\s*"context" )
             | (?P<export> "batches"\s*:\s*\[\s*\{\s*"resource" | "traceID"\s*:\s*"\w+",\s*"spans" )
             | (?P<answer> "(?:trace|result)":(?=\{"resourceSpans") )
             | (?P<wrapper> "(?:batches|traceID|processes|spans)" )
             | "resource_?(?:[Mm]etrics|[Ll]ogs)"
             | "(?:name|context|kind|parent_id|(?:start|end)_time|status|attributes|events|links)" )
    | (?P<remains> "endTimeUnixNano" | ^[ ]{4}"parent_id": | ^\{"r[esourcSpan]*\r?$
                 # UTF-16 or protobuf that was appended to text.
                 | \0d\0T\0i\0m\0e\0U | \x12(?<=service\.name\x12) )
    # The same for zstd, gzip, xz, bzip2 and zip.
    | (?P<packed> \ufffd/\ufffd(?<=\(...) | \ufffd\x08(?<=\x1f..) | \ufffd7zXZ
                | &SY(?<=BZh.1AY&SY) | \x03\x04(?<=PK..) )
    | (?P<unknown> ^\{\s*" ) )
    """,
    re.VERBOSE | re.MULTILINE,
)
_CUT_OPENING = re.compile(r"\{\s*\Z")
# NaN and its like become the strings that protobuf's JSON has for them.
_parse_at = json.JSONDecoder(parse_constant=str).raw_decode


class Documents:
    """Each document, with the number of the line on which it starts."""

    def __init__(self, stream: io.BufferedIOBase, on_skip: OnSkip) -> None:
        self._stream = stream
        self._on_skip = on_skip
        #: How many lines there were, once all have been read.
        self.lines = 0

    def __iter__(self) -> Iterator[tuple[int, Document]]:
        stream, on_skip = self._stream, self._on_skip
        others = _OtherLines(on_skip)
        read_line = functools.partial(stream.readline, MOST_BYTES + 1)
        number = 0
        try:
            for number, line in enumerate(iter(read_line, b""), 1):
                if len(line) > MOST_BYTES:
                    yield from others.search(final=True)
                    on_skip(number, _TOO_LONG)
                    while line and not line.endswith(b"\n"):
                        line = read_line()
                    continue
                try:
                    document = decode_document(line) if line[0] == 0x7B else None
                except UNDECODABLE:
                    document = None
                if document is None:
                    if others.add(number, line):
                        yield from others.search(final=False)
                else:
                    if others.text:
                        yield from others.search(final=True)
                    yield number, document
        except CutOff:
            on_skip(number + 1, "the compressed data is damaged or cut off from here on")
        yield from others.search(final=True)
        self.lines = number


def _ends_early(text: str, start: int, error: Exception) -> bool:
    """Whether all is well until the last token of the line, which may be a cut escape."""
    end = text.find("\n", start) % (len(text) + 1)
    rest = text[getattr(error, "pos", 0) : end]
    is_last = len(rest) <= len(r"\u0000") and "}" not in rest
    return is_last or str(error).startswith("Unterminated")


def _decoded(plain: dict[str, Any]) -> Document:
    # A lone surrogate, which Python's JSON allows, becomes a question mark.
    return decode_document(json.dumps(plain, ensure_ascii=False).encode(errors="replace"))


def _why_invalid(error: Exception) -> str:
    why = "nested too deeply" if isinstance(error, RecursionError) else str(error)[:200]
    return f"not a valid span ({'it lacks ' * isinstance(error, KeyError)}{why})"


class _OtherLines:
    def __init__(self, on_skip: OnSkip) -> None:
        self.text = bytearray()
        self._on_skip = on_skip
        self._first_line = self._last_skipped = 0
        self._search_at = _SEARCH_EVERY
        #: The last line of the last damage, whose remains are not reported again.
        self._damaged_until = 0.0

    def add(self, number: int, line: bytes) -> bool:
        """Whether it is time to search."""
        if not self.text:
            self._first_line = number
        self.text += line
        return len(self.text) >= self._search_at

    def search(self, *, final: bool) -> Iterator[tuple[int, Document]]:
        """Unless `final`, an object that is still open at the end is kept for the next search."""
        text = self.text.decode(errors="replace")
        end_of_text = len(text.rstrip())
        line, counted, position, failures = self._first_line, 0, 0, 0
        cut = None if final else _CUT_OPENING.search(text)
        keep_from = cut.start() if cut else len(text)
        while match := _FOUND.search(text, position):
            start, position = match.span()
            if passed := text.count("\n", counted, start):
                line, failures = line + passed, 0
            counted = start
            if match["packed"]:
                self._skip(line, line, "compressed data in the middle of text")
                continue
            if match["remains"]:
                if line > self._damaged_until or match[0].startswith("{"):
                    self._skip(line, line, HALF_A_LINE if match[0].startswith("{") else _DAMAGED)
                continue
            try:
                found, position = _parse_at(text, start)
            except (ValueError, RecursionError) as error:
                if getattr(error, "pos", 0) >= end_of_text and not final:
                    if len(text) - start <= MOST_BYTES:
                        keep_from = start
                        break
                    if match["unknown"]:
                        continue  # It may wrap many small ones, as Jaeger's answer does.
                    self._skip(line, float("inf"), _TOO_LONG)
                    break
                too_deep = isinstance(error, RecursionError)
                if match["spans"] or match["export"] or match["answer"]:
                    # The remains of a document over many lines run until the next one.
                    until = float("inf") if "\n" in match[0] else line
                    is_half = match["spans"] and until == line and _ends_early(text, start, error)
                    why = HALF_A_LINE if is_half else _DAMAGED
                    self._skip(line, until, "nested too deeply" if too_deep else why)
                failures += 1
                if too_deep or failures >= _MOST_FAILURES_A_LINE:
                    position = text.find("\n", position) % (len(text) + 1)
                continue
            try:
                if (plain := as_otlp(found)) is not None:
                    yield line, _decoded(plain)
                    self._damaged_until = 0
                elif match["unknown"] or match["wrapper"] or match["answer"]:
                    position = match.end()  # It may wrap a document.
            except _INVALID as error:
                yield from self._sound_spans(line, found, error)
        self._first_line = line + text.count("\n", counted, keep_from)
        self.text = bytearray(text[keep_from:].encode())
        self._search_at = min(max(_SEARCH_EVERY, 4 * len(self.text)), MOST_BYTES + _SEARCH_EVERY)
        if final:
            self._damaged_until = 0

    def _sound_spans(
        self, line: int, found: dict[str, Any], error: Exception
    ) -> Iterator[tuple[int, Document]]:
        """One document can be a whole export, so an invalid span must cost only itself."""
        try:
            spans = list(span_by_span(found))
        except _INVALID:
            spans = []
        told = False
        for as_document in spans:
            try:
                yield line, _decoded(as_document())
            except _INVALID as of_span:
                told = True
                self._on_skip(line, _why_invalid(of_span))
        if told:
            self._damaged_until = self._last_skipped = line
        else:
            self._skip(line, line, _why_invalid(error))

    def _skip(self, line: int, until: float, why: str) -> None:
        self._damaged_until = until
        if line != self._last_skipped:
            self._last_skipped = line
            self._on_skip(line, why)
