"""Reads server-sent events out of bytes, however those are split."""

import json
import re
from collections.abc import Iterator

from firsttoken.dialects.fields import Fields
from firsttoken.facts import Reply
from firsttoken.timing.output import ChunkOutput, Reader, merge_outputs

# Far above the largest real event, a partial image of a few megabytes.
MOST_EVENT_BYTES = 64 * 2**20

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_FIELDS = (b"data:", b"event:", b"id:", b"retry:", b":")
_EVENT_WITH_DATA = re.compile(rb"^data:.*?\n\r?\n", re.MULTILINE | re.DOTALL)


class EventTooLargeError(ValueError):
    pass


class EventSplitter:
    """Gives the data of each event. It keeps only the event that is still arriving."""

    __slots__ = ("_after_return", "_data", "_partial_line", "_size")

    def __init__(self) -> None:
        self._partial_line = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._after_return = False

    def feed(self, piece: bytes) -> list[bytes]:
        return self._events_of(self._lines_of(piece))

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

    def _events_of(self, lines: list[bytes]) -> list[bytes]:
        events = []
        for line in lines:
            if line.startswith((b"data:", _BYTE_ORDER_MARK + b"data:")):
                self._data.append(line.partition(b":")[2].removeprefix(b" "))
                self._size += len(line)
            elif line.startswith(b"error:"):  # llama.cpp has sent its errors so.
                events.append(b'{"error": true}')
            elif not line and self._data:
                events.append(b"\n".join(self._data))
                self._data.clear()
                self._size = 0
        if self._size + len(self._partial_line) > MOST_EVENT_BYTES:
            self._data.clear()
            self._partial_line.clear()
            self._size = 0
            raise EventTooLargeError
        return events


class LineSplitter(EventSplitter):
    """Gives an event as soon as its first line of data is a whole JSON object.

    A program that reads by lines acts on that line, and some servers send no blank one after it.
    """

    __slots__ = ()

    def events_in(self, piece: bytes) -> Iterator[bytes | Fields]:
        """An event that had to be parsed to tell that it is whole is given parsed."""
        if not (lines := self._lines_of(piece)):
            self._events_of(lines)  # The line that is still arriving may have grown too long.
        for line in lines:
            if not self._data and (event := _whole_event(line)) is not None:
                yield event
            elif line or self._data:
                yield from self._events_of([line])


def _whole_event(line: bytes) -> bytes | Fields | None:
    data = line[5:].strip() if line.startswith(b"data:") else b""
    if not data.endswith(b"}"):
        return data if data == b"[DONE]" else None
    try:
        return json.loads(data)  # type: ignore[no-any-return]
    except (ValueError, RecursionError):
        return None


def count_whole_events(piece: bytes) -> int | None:
    """How many events with data there are in a piece that follows a whole event.

    None unless it is made of server-sent events, and ends with a whole one.
    """
    if not piece.startswith(_FIELDS) or not piece.endswith((b"\n\n", b"\r\n\r\n")):
        return None
    return len(_EVENT_WITH_DATA.findall(piece))


def read_event(data: bytes, read: Reader, reply: Reply) -> ChunkOutput:
    if data.startswith(b"[DONE]"):
        reply.finished = True
        return None
    try:
        event = json.loads(data)
    except (ValueError, RecursionError):
        return None  # A relay passes on whatever it is sent, keep-alive text included.
    return read(event, reply)


def reader_of_encoded(read: Reader) -> Reader:
    """A reader for one stream whose chunks are pieces of an event stream, or else parsed events."""
    splitter = EventSplitter()

    def read_piece(chunk: object, reply: Reply) -> ChunkOutput:
        if isinstance(chunk, str):
            chunk = chunk.encode("utf-8", "replace")
        if not isinstance(chunk, bytes):
            return read(chunk, reply)
        return merge_outputs([read_event(data, read, reply) for data in splitter.feed(chunk)])

    return read_piece
