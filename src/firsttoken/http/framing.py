"""Splits a body into events: server-sent ones, lines of JSON, or the items of a JSON array."""

import re

from firsttoken.http.sse import MOST_EVENT_BYTES, EventTooLargeError, LineSplitter

_BLANK = b"\xef\xbb\xbf \t\r\n"
_OUTSIDE_STRING = re.compile(rb'[{}"]')
_INSIDE_STRING = re.compile(rb'["\\]')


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


def splitter_for(start: bytes) -> LineSplitter | ObjectSplitter | None:
    """Judges by a body's first byte, as servers mislabel their streams. None if all is blank."""
    first = start.lstrip(_BLANK)[:1]
    if not first:
        return None
    return ObjectSplitter() if first in b"{[" else LineSplitter()
