"""Splits a body into events, however its bytes are cut: server-sent ones, or objects of JSON."""

import json
import re
from collections.abc import Iterator

from firsttoken.dialects.dialect import END_MARKER
from firsttoken.dialects.fields import Fields
from firsttoken.facts import Reply
from firsttoken.timing.output import ChunkOutput, Reader, merge_outputs

# Far above the largest real event, a partial image of a few megabytes.
MOST_EVENT_BYTES = 64 * 2**20

#: An event's data. It is parsed already if that was needed to tell that it is whole.
Event = bytes | Fields
#: What `parse` gives for the marker that ends a stream, and for data that is not JSON.
END, LOOSE_TEXT = object(), object()

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_FIELDS = (b"data:", b"event:", b"id:", b"retry:", b":")
_EVENT_WITH_DATA = re.compile(rb"^data:.*?\n\r?\n", re.MULTILINE | re.DOTALL)
_USUAL_END = b"\n\ndata: " + END_MARKER + b"\n\n"
_END_LINE = re.compile(rb"(?:^|[\r\n])data: ?" + re.escape(END_MARKER))
_ERROR_LINE = re.compile(rb"(?:^|[\r\n])error: ?\{")
_OUTSIDE_STRING = re.compile(rb'[{}"]')
_INSIDE_STRING = re.compile(rb'["\\]')


class EventTooLargeError(ValueError):
    pass


class EventSplitter:
    """For server-sent events. It keeps only the event that is still arriving.

    An event is given as soon as its first line of data is a whole JSON object. A program that reads
    by lines acts on that line, and some servers send no blank one after it.
    """

    __slots__ = ("_after_return", "_data", "_partial_line", "_size")

    def __init__(self) -> None:
        self._partial_line = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._after_return = False

    def events_in(self, piece: bytes) -> Iterator[Event]:
        for line in self._lines_of(piece):
            if line.startswith((b"data:", _BYTE_ORDER_MARK + b"data:")):
                data = line.partition(b":")[2]
                if not self._data and (event := _whole_event(data.strip())) is not None:
                    yield event
                else:
                    self._data.append(data.removeprefix(b" "))
                    self._size += len(line)
            elif not line and self._data:
                data, self._data, self._size = b"\n".join(self._data), [], 0
                yield data
            elif line.startswith(b"error:"):  # llama.cpp has sent its errors so.
                yield {"error": True}
        if self._size + len(self._partial_line) > MOST_EVENT_BYTES:
            self._partial_line, self._data, self._size = bytearray(), [], 0
            raise EventTooLargeError

    def _lines_of(self, piece: bytes) -> list[bytes]:
        if not piece:
            return []
        piece = bytes(piece)
        if self._after_return and piece[0] == ord("\n"):
            piece = piece[1:]
        self._after_return = piece.endswith(b"\r")
        lines = piece.splitlines()
        rest = b"" if not piece or piece.endswith((b"\n", b"\r")) else lines.pop()
        if lines and self._partial_line:
            lines[0] = bytes(self._partial_line) + lines[0]
            self._partial_line.clear()
        self._partial_line += rest
        return lines


def _whole_event(data: bytes) -> Event | None:
    if not data.endswith(b"}"):
        return data if data == END_MARKER else None
    try:
        return json.loads(data)  # type: ignore[no-any-return]
    except (ValueError, RecursionError):
        return None


class ObjectSplitter:
    """Gives each outermost JSON object as its last byte comes, whatever stands between them."""

    def __init__(self) -> None:
        self._held = bytearray()
        self._at = self._depth = 0
        self._is_in_string = False

    def events_in(self, piece: bytes) -> list[bytes]:
        held, objects = self._held, []
        held += piece
        while mark := (_INSIDE_STRING if self._is_in_string else _OUTSIDE_STRING).search(
            held, self._at
        ):
            self._at = mark.end()
            if (character := mark[0]) == b"\\":
                self._at += 1  # That may be the first byte of the next piece.
            elif character == b'"':
                self._is_in_string = not self._is_in_string
            elif character == b"{":
                if not self._depth:
                    del held[: mark.start()]
                    self._at = 1
                self._depth += 1
            elif self._depth:
                self._depth -= 1
                if not self._depth:
                    objects.append(bytes(held[: self._at]))
        self._at = max(self._at, len(held))
        if not self._depth:
            self._at -= len(held)
            held.clear()
        elif len(held) > MOST_EVENT_BYTES:
            raise EventTooLargeError
        return objects


def splitter_for(start: bytes) -> EventSplitter | ObjectSplitter | None:
    """Judges by a body's first byte, as servers mislabel their streams. None if all is blank."""
    first = start.lstrip(_BYTE_ORDER_MARK + b" \t\r\n")[:1]
    if not first:
        return None
    return ObjectSplitter() if first in b"{[" else EventSplitter()


def parse(event: Event) -> object:
    """The event's JSON, or else `END` or `LOOSE_TEXT`."""
    if not isinstance(event, bytes):
        return event
    if event.startswith(END_MARKER):
        return END
    try:
        return json.loads(event)
    except (ValueError, RecursionError):
        return LOOSE_TEXT


def read_event(event: Event, read: Reader, reply: Reply) -> ChunkOutput:
    if (parsed := parse(event)) is END:
        reply.finished = True
    # A relay passes on whatever it is sent, keep-alive text included.
    return None if parsed is END or parsed is LOOSE_TEXT else read(parsed, reply)


def reader_of_encoded(read: Reader) -> Reader:
    """A reader for one stream whose chunks are pieces of an event stream, or else parsed events."""
    splitter = EventSplitter()

    def read_piece(chunk: object, reply: Reply) -> ChunkOutput:
        if isinstance(chunk, str):
            chunk = chunk.encode("utf-8", "replace")
        if not isinstance(chunk, bytes):
            return read(chunk, reply)
        return merge_outputs([read_event(each, read, reply) for each in splitter.events_in(chunk)])

    return read_piece


# Two short cuts, for bodies whose events nobody here needs to read.


def count_whole_events(piece: bytes) -> int | None:
    """How many events with data there are in a piece that follows a whole event.

    None unless it is made of server-sent events, and ends with a whole one.
    """
    if not piece.startswith(_FIELDS) or not piece.endswith((b"\n\n", b"\r\n\r\n")):
        return None
    return len(_EVENT_WITH_DATA.findall(piece))


def read_tail(tail: bytes, reply: Reply) -> bool:
    """Notes what an SDK's parser skips at a body's end. Returns whether the marker is there."""
    if b"error:" in tail and _ERROR_LINE.search(tail):
        reply.fail()
    reply.has_end_marker = tail.endswith(_USUAL_END) or _END_LINE.search(tail) is not None
    return reply.has_end_marker
