"""Finds the strings in a protobuf message without its schema, by the wire format alone."""

import re
from collections.abc import Iterator

_VARINT, _EIGHT_BYTES, _DELIMITED, _FOUR_BYTES = 0, 1, 2, 5
_MOST_FIELDS = 1_000
_MOST_DEPTH = 32
_FRAME_HEADER = 5
#: Tabs, line ends, escapes and the record separator do occur in text.
CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0b\x0e-\x1a\x1c\x1d\x1f]")


class Strings:
    """Each string of a message or of gRPC's frames, with the field numbers that lead to it.

    A field's bytes may be a string or a nested message, and count as both where both fit.
    """

    def __init__(self, data: bytes) -> None:
        self.found: list[tuple[str, str]] = []
        self.fields_read = 0
        if data[:1] != b"\x00":  # No message starts like that, and a frame does.
            self._add_message(data, "", 0)
            return
        for frame in _frames(data):
            self.fields_read += 1
            if self.fields_read >= _MOST_FIELDS:
                return
            self._add_field(frame, "", 0)

    def _add_field(self, data: bytes, path: str, depth: int) -> None:
        if not CONTROL_CHARACTER.search(data):
            text = str(data, "utf-8", "replace")
            if "\ufffd" not in text:
                self.found.append((path, text))
        if depth < _MOST_DEPTH:
            self._add_message(data, path, depth + 1)

    def _add_message(self, data: bytes, path: str, depth: int) -> None:
        for number, value in self._delimited_fields(data):
            self._add_field(value, f"{path}.{number}", depth)

    def _delimited_fields(self, data: bytes) -> list[tuple[int, bytes]]:
        """None of them, unless all of the bytes are a well-formed message."""
        fields, at = [], 0
        while at < len(data) and self.fields_read < _MOST_FIELDS:
            self.fields_read += 1
            tag, at = _varint(data, at)
            kind = tag & 7
            if tag < 8 or kind not in (_VARINT, _EIGHT_BYTES, _DELIMITED, _FOUR_BYTES):
                return []
            if kind in (_EIGHT_BYTES, _FOUR_BYTES):
                at += 8 if kind == _EIGHT_BYTES else 4
                continue
            value, at = _varint(data, at)
            if kind == _DELIMITED and value:
                fields.append((tag >> 3, data[at : at + value]))
                at += value
        return fields if at == len(data) else []


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """The number and the position after it, which is past the end if it is cut off or too long."""
    value = 0
    for offset, byte in enumerate(data[start : start + 10]):
        value |= (byte & 127) << 7 * offset
        if byte < 128:
            return value, start + offset + 1
    return 0, len(data) + 1


def _frames(data: bytes) -> Iterator[bytes]:
    """Uncompressed frames, as gRPC-Web and Connect send them: a zero, a length and a message."""
    at = 0
    while data[at : at + 1] == b"\x00":
        start = at + _FRAME_HEADER
        at = start + int.from_bytes(data[at + 1 : start], "big")
        if at <= start or at > len(data):
            return
        yield data[start:at]
