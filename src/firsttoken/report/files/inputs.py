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
from typing import BinaryIO, NamedTuple

from firsttoken.report.errors import ReportError
from firsttoken.report.files import archives, packing, signs

STDIN = "-"
# Where a document surely starts: an OTLP line, or a span of the console exporter.
_DOCUMENT_START = re.compile(rb'\n\{(?:"resourceSpans"|\r?\n {4}"name":)')
_SUFFIXES = {".json", ".jsonl", ".ndjson", ".log", ".txt", ".out", ".gz", ".zst", ".pb", ".binpb"}
# Anywhere in a name, since rotation makes names such as traces.jsonl.1 and traces.jsonl-20260301.
_SUFFIX = re.compile(rf"(?:{'|'.join(map(re.escape, _SUFFIXES))})(?![a-z])")
# These may quote spans, and are no export.
_PAGES_AND_CODE = {".html", ".md", ".ipynb", ".py", ".pyc"}
_MOST_NESTED = 2


@dataclass(frozen=True)
class Piece:
    """The bytes of a file from `start` until `end`."""

    file: str
    start: int = 0
    end: int = sys.maxsize


class Content(NamedTuple):
    """A file, or a member of an archive, unpacked. Its blocks begin with its head."""

    name: str
    head: bytes
    blocks: Iterator[bytes]
    is_member: bool


def name_of(file: str) -> str:
    return "standard input" if file == STDIN else file


def split(file: str, size: int) -> list[Piece]:
    """Pieces of about `size` bytes that hold whole documents. Only plain UTF-8 can be split."""
    starts = [0]
    with suppress(OSError), open(file, "rb") as raw:  # Reading it will say what is wrong.
        head = raw.read(packing.BLOCK)
        if not (packing.compression_of(head) or packing.is_framed(head) or archives.is_one(head)):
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

    # A link back up the tree would bring in the folder's neighbours.
    seen = set(Path(folder).resolve().parents)
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            path = Path(parent, name)
            if not name.startswith(".") and _is_wanted(path):
                yield str(path)


def _is_wanted(path: Path) -> bool:
    """An export can have any name, so a file with no suffix of ours is judged by its start."""
    if _has_our_suffix(path):
        # A link to nothing is wanted too, and reading it will say so.
        return os.path.isfile(path) or not os.path.exists(path)
    if _is_page_or_code(path) or not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            head = packing.start_of(file)
    except OSError as error:
        raise ReportError(f"cannot read {path}: {error.strerror or error}.") from error
    # Nobody can tell what a damaged archive holds, so it is read and refused.
    return head is None or _may_hold_spans(head)


def _has_our_suffix(path: Path) -> bool:
    return bool(_SUFFIX.search(path.name.lower()))


def _is_page_or_code(path: Path) -> bool:
    return path.suffix in _PAGES_AND_CODE and not _has_our_suffix(path)


def _may_hold_spans(head: bytes) -> bool:
    tests = archives.is_one, packing.is_sealed, packing.is_framed, signs.is_of_an_export
    return any(test(head) for test in tests)


def total_size(files: Sequence[str]) -> int | None:
    known = all(file != STDIN and os.path.isfile(file) for file in files)
    return sum(map(os.path.getsize, files)) if known else None


@contextmanager
def open_unpacked(piece: Piece, on_read: Callable[[int], None]) -> Iterator[Iterator[Content]]:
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
            is_on_disk = piece.file != STDIN and os.path.isfile(piece.file)
            yield _contents(name, counted(raw), piece.file if is_on_disk else None)
    except OSError as error:
        raise ReportError(f"cannot read {name}: {error.strerror or error}.") from error


def _contents(
    name: str, blocks: Iterator[bytes], path: str | None = None, depth: int = 0
) -> Iterator[Content]:
    head, blocks = packing.peek(blocks)
    if compression := packing.compression_of(head):
        head, blocks = packing.peek(packing.unpacked(name, compression, blocks))
    if packing.is_sealed(head):
        raise ReportError(f"{name} is packed in a form that firsttoken cannot open. Unpack it.")
    if not archives.is_one(head):
        if not depth or _is_wanted_member(Path(name), head):
            yield Content(name, head, blocks, is_member=depth > 0)
    elif depth == _MOST_NESTED:
        raise ReportError(f"{name} is an archive inside {depth} others. Unpack it.")
    else:
        for member, inner in archives.members(name, head, blocks, None if compression else path):
            if not _is_page_or_code(Path(member)):
                yield from _contents(member, inner, depth=depth + 1)


def _is_wanted_member(path: Path, head: bytes) -> bool:
    # Beside each file, macOS packs a hidden binary one with the same suffix.
    by_name = _has_our_suffix(path) and not path.name.startswith(".")
    return by_name or not signs.is_binary(head) or _may_hold_spans(head)
