"""Names on a command line to files, and files to their unpacked bytes."""

import glob
import itertools
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from firsttoken.report.errors import ReportError
from firsttoken.report.files import packing, signs

STDIN = "-"
# Where a document surely starts: an OTLP line, or a span of the console exporter.
_DOCUMENT_START = re.compile(rb'\n\{(?:"resourceSpans"|\r?\n {4}"name":)')
_SUFFIXES = {".json", ".jsonl", ".ndjson", ".log", ".txt", ".out", ".gz", ".zst", ".pb", ".binpb"}
# Anywhere in a name, since rotation makes names such as traces.jsonl.1 and traces.jsonl-20260301.
_SUFFIX = re.compile(rf"(?:{'|'.join(map(re.escape, _SUFFIXES))})(?![a-z])")
# These may quote spans, and are no export.
_PAGES_AND_CODE = {".html", ".md", ".ipynb", ".py", ".pyc"}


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
        head = raw.read(packing.BLOCK)
        if not packing.compression_of(head) and not packing.is_framed(head):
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
            if not name.startswith(".") and _is_wanted(path):
                yield str(path)


def _is_wanted(path: Path) -> bool:
    """An export can have any name, so a file with no suffix of ours is judged by its start."""
    if _SUFFIX.search(path.name.lower()):
        # A link to nothing is wanted too, and reading it will say so.
        return os.path.isfile(path) or not os.path.exists(path)
    if path.suffix in _PAGES_AND_CODE or not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            head = packing.start_of(file)
    except OSError as error:
        raise ReportError(f"cannot read {path}: {error.strerror or error}.") from error
    # Nobody can tell what a damaged archive holds, so it is read and refused.
    return head is None or packing.is_framed(head) or signs.is_of_an_export(head)


def total_size(files: Sequence[str]) -> int | None:
    known = all(file != STDIN and os.path.isfile(file) for file in files)
    return sum(map(os.path.getsize, files)) if known else None


@contextmanager
def open_unpacked(
    piece: Piece, on_read: Callable[[int], None]
) -> Iterator[tuple[bytes, Iterator[bytes]]]:
    """The first block, and all of them."""
    name = name_of(piece.file)

    def counted(raw: BinaryIO) -> Iterator[bytes]:
        if piece.start:
            raw.seek(piece.start)
        left = piece.end - piece.start
        while block := raw.read(min(packing.BLOCK, left)):
            left -= len(block)
            on_read(len(block))
            yield block

    try:
        with (
            nullcontext(sys.stdin.buffer) if piece.file == STDIN else open(piece.file, "rb") as raw
        ):
            head, blocks = packing.peek(counted(raw))
            if head.startswith(b"PK\x03\x04"):
                raise ReportError(f"{name} is compressed with zip. Unpack it, or use gzip.")
            if compression := packing.compression_of(head):
                head, blocks = packing.peek(packing.unpacked(name, compression, blocks))
            yield head, blocks
    except OSError as error:
        raise ReportError(f"cannot read {name}: {error.strerror or error}.") from error
