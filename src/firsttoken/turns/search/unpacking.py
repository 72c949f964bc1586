"""Undoes the compression of a response as it is written, within limits."""

import zlib

from firsttoken.turns.search.texts import MOST_BYTES

GZIP_START = b"\x1f\x8b"
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_MOST_MEMBERS = 16


class Unpacker:
    def __init__(self, most_of_a_write: int = 4 * MOST_BYTES) -> None:
        self._most = most_of_a_write
        self._zlib: zlib._Decompress | None = zlib.decompressobj(_GZIP_OR_ZLIB)

    @property
    def has_given_up(self) -> bool:
        return self._zlib is None

    def give_up(self) -> None:
        self._zlib = None

    def unpack(self, write: bytes | str) -> bytes:
        """Empty from the moment that the body cannot be read within our limits."""
        member, self._zlib = self._zlib, None
        if member is None or isinstance(write, str):
            return b""
        unpacked, rest = b"", write[: self._most]
        try:
            for _ in range(_MOST_MEMBERS):
                unpacked += member.decompress(rest, max(1, self._most - len(unpacked)))
                if not member.eof:
                    break
                # Django packs each piece as a gzip member of its own.
                rest, member = member.unused_data, zlib.decompressobj(_GZIP_OR_ZLIB)
            else:
                return unpacked
        except zlib.error:
            return b""
        if not member.unconsumed_tail and len(write) <= self._most:
            self._zlib = member
        return unpacked
