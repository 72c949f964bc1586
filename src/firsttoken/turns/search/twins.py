"""Tells when two answers that begin alike were on their way at once, so a write could be either's.

Only checksums of their first characters are kept.
"""

import collections
import math
import zlib

from firsttoken.turns.search.answers import without_spaces

ENOUGH_TO_TELL_APART = 32

_recent: "collections.deque[Opening]" = collections.deque(maxlen=2048)


class Opening:
    """The start of one answer, and the time in which writes may have held it."""

    __slots__ = ("_checksum", "_initial", "_length", "_since", "_socket", "_turn", "until")

    def __init__(self, since: float, turn: object, socket: int) -> None:
        """`turn` is the same for the answers of one turn, and `socket` for those of one socket."""
        self._since, self._turn, self._socket = since, turn, socket
        self.until = math.inf
        self._length = self._checksum = self._initial = 0
        _recent.append(self)

    def add(self, piece: str) -> None:
        if self._length < ENOUGH_TO_TELL_APART:
            text = without_spaces(piece[:256])[: ENOUGH_TO_TELL_APART - self._length]
            if not self._length:
                self._initial = hash(text[:1]) % 251
            self._checksum = zlib.crc32(text.encode("utf-8", "replace"), self._checksum)
            self._length += len(text)

    def has_twin(self, word_at: float, lag: float, *, on_same_socket: bool) -> bool:
        """`lag` is how long after its end an answer may still be written."""
        return any(
            other.until + lag >= self._since
            and other._since <= word_at
            and other._turn is not self._turn
            and (other._socket == self._socket or not on_same_socket)
            and self._is_like(other)
            for other in _recent.copy()
        )

    def _is_like(self, other: "Opening") -> bool:
        if self._length < ENOUGH_TO_TELL_APART:  # All of it may be the start of the other.
            return self._initial == other._initial
        return self._checksum == other._checksum
