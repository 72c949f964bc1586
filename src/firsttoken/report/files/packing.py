"""Undoes a whole file's compression, and the Collector's framing, within limits."""

import importlib
import io
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from firsttoken.report.errors import ReportError

BLOCK = 1 << 17
#: The most that a line, a document or a message may hold, and that a block may expand to.
MOST_BYTES = 64 << 20
HALF_A_MESSAGE = "a half-written message"
_LIMIT = f"{MOST_BYTES >> 20} MiB"
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# Each is imported when it is needed, since Python can be built without some of them.
_COMPRESSIONS = {
    "gzip": re.compile(rb"\x1f\x8b"),
    # A file may begin with a frame that is there to be skipped, as those of pzstd do.
    _ZSTD: re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    "bz2": re.compile(rb"BZh[1-9](?:1AY&SY|\x17rE8P)"),
    "lzma": re.compile(rb"\xfd7zXZ"),
}
_FRAMED = re.compile(
    rb"""
    (?:\0{4})* (?!\0{4}) (?P<length>.{4})
    (?: \x28\xb5\x2f\xfd | \{\s*["}] | \n [\x80-\xff]{0,4} [\x01-\x7f] [\n\x12] )
    """,
    re.VERBOSE | re.DOTALL,
)

#: Told the number of a line or message, and why it was skipped.
OnSkip = Callable[[int, str], None]


class CutOff(Exception):
    """Compressed data is damaged or ends early. All that came before has been given."""


class _Blocks(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = filter(None, blocks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


def as_file(blocks: Iterator[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_Blocks(blocks), BLOCK)


def compression_of(head: bytes) -> str | None:
    """The module that unpacks a file that begins so."""
    return next((name for name, magic in _COMPRESSIONS.items() if magic.match(head)), None)


def unpacked(name: str, compression: str, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """What a block expands to is held until it is complete, so that a refusal comes at once."""
    taken = given = 0
    held = bytearray()

    def counted() -> Iterator[bytes]:
        nonlocal taken
        for block in blocks:
            taken += 1
            yield block

    try:
        with importlib.import_module(compression).open(_Blocks(counted())) as file:
            while len(held) <= MOST_BYTES and (more := file.read1(BLOCK)):
                if held and taken > given:
                    yield bytes(held)
                    held.clear()
                held += more
                given = taken
    except Exception as error:  # Each module has errors of its own.
        if isinstance(error, ReportError) or getattr(error, "errno", None):
            raise
        if not held:
            raise ReportError(f"cannot unpack {name}: {error}.") from error
        yield bytes(held)
        raise CutOff from error
    if len(held) > MOST_BYTES:
        raise expands_too_far(name)
    yield bytes(held)


def is_framed(head: bytes) -> bool:
    """Whether it begins with four bytes that are no text, and then as a message does."""
    found = _FRAMED.match(head, 0, BLOCK)
    return bool(found and re.search("[\0-\b\ufffd]", found["length"].decode(errors="replace")))


def messages_as_lines(name: str, blocks: Iterator[bytes], on_skip: OnSkip) -> Iterator[bytes]:
    """A line of JSON for each message of the Collector's file exporter.

    Each has its length before it, in four big-endian bytes. It is JSON or protobuf, and may be
    compressed by itself.
    """
    from firsttoken.report.files.protobuf import message_as_line

    file, allowance = as_file(blocks), MOST_BYTES
    for number, length in enumerate(iter(lambda: file.read(4), b""), 1):
        if (size := int.from_bytes(length, "big")) > MOST_BYTES:
            raise ReportError(
                f"{name}: message {number} states a length of {size:,} bytes, and the limit is "
                f"{_LIMIT}. The file is damaged, or the Collector should send smaller batches."
            )
        message = file.read(size)
        if len(length) < 4 or len(message) < size:
            on_skip(number, HALF_A_MESSAGE)
            return
        if message.startswith(_ZSTD_MAGIC):
            # Many small messages may expand no further than a block of a compressed file.
            allowance = min(MOST_BYTES, allowance + size * (MOST_BYTES // BLOCK))
            zstd = importlib.import_module(_ZSTD)
            with suppress(zstd.ZstdError, EOFError):  # It is then skipped as no OTLP.
                message = zstd.ZstdFile(io.BytesIO(message)).read(allowance + 1)
            if (allowance := allowance - len(message)) < 0:
                raise expands_too_far(name, f"what ends with message {number}")
        is_json = message.startswith(b"{") and message.rstrip().endswith(b"}")
        line = message.replace(b"\n", b" ") + b"\n" if is_json else message_as_line(message)
        if line is None:
            on_skip(number, "a message that is damaged, or is not OTLP")
        yield line or b"\n"


def expands_too_far(name: str, what: str = f"{BLOCK >> 10} KiB of it") -> ReportError:
    return ReportError(
        f"{name}: {what} expands past the limit of {_LIMIT}. If it does hold traces, unpack it."
    )
