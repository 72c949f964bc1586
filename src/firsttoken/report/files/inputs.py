"""Names on a command line to streams of UTF-8, whatever their compression and encoding."""

import codecs
import glob
import gzip
import io
import itertools
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from firsttoken.report.errors import ReportError

STDIN = "-"
_BLOCK = 1 << 17
_GZIP = b"\x1f\x8b"
BAD_GZIP = (EOFError, zlib.error, gzip.BadGzipFile)
# Where a document surely starts: an OTLP line, or a span of the console exporter.
_DOCUMENT_START = re.compile(rb'\n\{(?:"resourceSpans"|\r?\n {4}"name":)')
_SUFFIXES = {".json", ".jsonl", ".ndjson", ".log", ".txt", ".out", ".gz"}
_UNREAD_FORMATS = {
    b"\x28\xb5\x2f\xfd": "zstd",
    b"PK\x03\x04": "zip",
    b"\xfd7zXZ": "xz",
    b"BZh91AY": "bzip2",
}


@dataclass(frozen=True)
class Piece:
    """The bytes of a file from `start` until `end`."""

    file: str
    start: int = 0
    end: int = sys.maxsize


def name_of(file: str) -> str:
    return "standard input" if file == STDIN else file


def split(file: str, size: int) -> list[Piece]:
    """Pieces of about `size` bytes that hold whole documents. Only plain UTF-8 can be split."""
    starts = [0]
    with suppress(OSError), open(file, "rb") as raw:  # Reading it will say what is wrong.
        if not raw.read(2).startswith(_GZIP):
            for position in range(size, os.path.getsize(file), size):
                raw.seek(position)
                if found := _DOCUMENT_START.search(raw.read(min(size, 4 << 20))):
                    starts.append(position + found.start() + 1)
    return [Piece(file, *ends) for ends in itertools.pairwise([*starts, sys.maxsize])]


def expand(locations: Sequence[str]) -> list[str]:
    """The files that these files, folders and patterns name, each once."""
    found: dict[str, str] = {}
    for location in locations:
        if location == STDIN or os.path.exists(location):
            matches = [location]
        elif not (matches := sorted(glob.glob(os.path.expanduser(location), recursive=True))):
            raise ReportError(f"{location}: no such file or folder.")
        for match in matches:
            for file in _inside(match) if match != STDIN and os.path.isdir(match) else [match]:
                found.setdefault(os.path.realpath(file), file)
    if not found:
        kinds = ", ".join(sorted(_SUFFIXES))
        raise ReportError(f"{', '.join(locations)} holds no trace files ({kinds}).")
    return list(found.values())


def _inside(folder: str) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise ReportError(f"cannot read {error.filename}: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            path = Path(parent, name)
            # Any suffix, since rotation makes names such as traces.jsonl.1.
            wanted = _SUFFIXES.intersection(Path(name.lower()).suffixes)
            if wanted and not name.startswith(".") and path.is_file():
                yield str(path)


def total_size(files: Sequence[str]) -> int | None:
    known = all(file != STDIN and os.path.isfile(file) for file in files)
    return sum(map(os.path.getsize, files)) if known else None


class _Blocks(io.RawIOBase):
    """Blocks of bytes as a file."""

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


@contextmanager
def open_utf8(piece: Piece, on_read: Callable[[int], None]) -> Iterator[io.BufferedIOBase]:
    file = piece.file
    with ExitStack() as stack:
        raw = sys.stdin.buffer if file == STDIN else stack.enter_context(open(file, "rb"))
        if piece.start:
            raw.seek(piece.start)

        def counted() -> Iterator[bytes]:
            left = piece.end - piece.start
            while block := raw.read(min(_BLOCK, left)):
                left -= len(block)
                on_read(len(block))
                yield block

        head, blocks = _peek(counted())
        for magic, name in _UNREAD_FORMATS.items():
            if head.startswith(magic):
                raise ReportError(f"{file} is compressed with {name}. Unpack it, or use gzip.")
        if head.startswith(_GZIP):
            unzipped = gzip.GzipFile(fileobj=io.BufferedReader(_Blocks(blocks)))
            try:
                head, blocks = _peek(iter(lambda: unzipped.read1(_BLOCK), b""))
            except BAD_GZIP as error:
                raise ReportError(f"cannot unpack {name_of(file)}: {error}.") from error
        if encoding := _wide_encoding(head):
            blocks = map(str.encode, codecs.iterdecode(blocks, encoding, "replace"))
        yield io.BufferedReader(_Blocks(blocks), _BLOCK)


def _peek(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head = next(blocks, b"")

    def again() -> Iterator[bytes]:
        yield head
        yield from blocks

    return head, again()


def _wide_encoding(head: bytes) -> str | None:
    for encoding in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        if head.startswith("\ufeff".encode(encoding)):
            return encoding
    # With no mark, ASCII shows as a zero in every other byte.
    even, odd = head[:64:2], head[1:64:2]
    if all(even) and not any(odd):
        return "utf-16-le"
    return "utf-16-be" if all(odd) and not any(even) else None
