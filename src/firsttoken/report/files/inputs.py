"""Which files are read, which of them must give spans, and their unpacked bytes."""

import functools
import glob
import itertools
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import IO, NamedTuple, NoReturn

from firsttoken.report.errors import ReportError
from firsttoken.report.files import archives, documents, packing

STDIN = "-"
# Where a document surely starts: an OTLP line, or a span of the console exporter.
_DOCUMENT_START = re.compile(rb'\n\{(?:"resourceSpans"|\r?\n {4}"name":)')
# Anywhere in a name, since rotation makes names such as traces.jsonl.1 and traces.jsonl-20260301.
_TRACE_SUFFIX = re.compile(r"\.(?:jsonl?|ndjson|pb|binpb|(?<!\.tar\.)(?:gz|zst))(?![a-z])", re.I)
_LOG_SUFFIX = re.compile(r"\.(?:log|txt|out)(?![a-z])(?!.*\.(?:(?:nd)?json|(?:bin)?pb))", re.I)
# Hidden files, and pages and code, which may quote spans.
_LEFT_OUT = re.compile(r"^\.|\.(?:html|md|ipynb|pyc?)$")


class Piece(NamedTuple):
    """The bytes of a file from `start` until `end`."""

    file: str
    must_give_spans: bool
    start: int = 0
    end: int = sys.maxsize


class Content(NamedTuple):
    """A file, or a member of an archive, unpacked. Its blocks begin with its head."""

    name: str
    head: bytes
    blocks: Iterator[bytes]


def name_of(file: str) -> str:
    return "standard input" if file == STDIN else file


def must_give_spans(found_file: str) -> bool:
    """Whether a file in a folder or an archive has a trace file's suffix, and not a log's."""
    name = Path(found_file).name
    return bool(_TRACE_SUFFIX.search(name)) and not _LOG_SUFFIX.search(name)


def _has_known_suffix(file: str) -> bool:
    return must_give_spans(file) or bool(_LOG_SUFFIX.search(Path(file).name))


def expand(locations: Sequence[str]) -> list[Piece]:
    """The files that these files, folders and patterns name, each once."""
    found: dict[str, Piece] = {}
    for location in locations:
        if location == STDIN or os.path.exists(location):
            matches = [location]
        elif not (matches := sorted(glob.glob(os.path.expanduser(location), recursive=True))):
            raise ReportError(f"{location}: no such file or folder.")
        for match in matches:
            if match == STDIN or not os.path.isdir(match):
                found[os.path.realpath(match)] = Piece(match, must_give_spans=True)
                continue
            for file in filter(_is_read, _inside(match)):
                found.setdefault(os.path.realpath(file), Piece(file, must_give_spans(file)))
    if not found:
        raise ReportError(f"{', '.join(locations)} holds no trace files.")
    return list(found.values())


def _inside(folder: str) -> Iterator[str]:
    # A link back up the tree would bring in the folder's neighbours.
    seen = set(Path(folder).resolve().parents)
    walk = os.walk(folder, onerror=lambda error: refuse(error.filename, error), followlinks=True)
    for parent, folders, names in walk:
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (os.path.join(parent, x) for x in sorted(names) if not _LEFT_OUT.search(x))


def _is_read(path: str) -> bool:
    if not os.path.isfile(path):
        return must_give_spans(path) and not os.path.exists(path)  # A link to nothing is refused.
    if _has_known_suffix(path):
        return True
    try:
        with open(path, "rb") as file:
            head = _unpacked(path, _blocks(file)).head
    except OSError as error:
        refuse(path, error)
    return archives.is_one(head) or documents.shows_spans(head)


def total_size(files: Sequence[Piece]) -> int | None:
    known = all(each.file != STDIN and os.path.isfile(each.file) for each in files)
    return sum(os.path.getsize(each.file) for each in files) if known else None


def split(whole: Piece, size: int) -> list[Piece]:
    """Pieces of about `size` bytes, with whole documents. Only uncompressed UTF-8 is split."""
    starts = [0]
    with suppress(OSError), open(whole.file, "rb") as raw:  # Reading it will say what is wrong.
        head = raw.read(packing.BLOCK)
        if not (packing.compression_of(head) or packing.is_framed(head) or archives.is_one(head)):
            for position in range(size, os.path.getsize(whole.file), size):
                raw.seek(position)
                if found := _DOCUMENT_START.search(raw.read(min(size, 4 << 20))):
                    starts.append(position + found.start() + 1)
    ends = itertools.pairwise([*starts, sys.maxsize])
    return [whole._replace(start=start, end=end) for start, end in ends]


def contents(piece: Piece, on_read: Callable[[int], None]) -> Iterator[Content]:
    """The piece itself or, if it is an archive, the files that would be read in a folder."""
    name, is_piped = name_of(piece.file), piece.file == STDIN

    def counted(raw: IO[bytes], left: int) -> Iterator[bytes]:
        while block := raw.read(min(packing.BLOCK, left)):
            left -= len(block)
            on_read(len(block))
            yield block

    with nullcontext(sys.stdin.buffer) if is_piped else open(piece.file, "rb") as raw:
        if piece.start:
            raw.seek(piece.start)
        whole = _unpacked(name, counted(raw, piece.end - piece.start))
        if not archives.is_one(whole.head):
            yield whole
            return
        for member, file in archives.members(name, packing.as_file(whole.blocks)):
            if not _LEFT_OUT.search(Path(member).name):
                content = _unpacked(f"{name}/{member.removeprefix('./')}", _blocks(file))
                if archives.is_one(content.head):
                    raise ReportError(f"{content.name} is an archive inside another. Unpack it.")
                if _has_known_suffix(member) or documents.shows_spans(content.head):
                    yield content


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(functools.partial(file.read, packing.BLOCK), b"")


def _unpacked(name: str, blocks: Iterator[bytes]) -> Content:
    head = next(blocks, b"")
    if compression := packing.compression_of(head):
        blocks = packing.unpacked(name, compression, itertools.chain([head], blocks))
        head = next(blocks, b"")
    return Content(name, head, itertools.chain([head], blocks))


def refuse(name: str, error: Exception) -> NoReturn:
    if why := getattr(error, "strerror", None):
        raise ReportError(f"cannot read {name}: {why}.") from error
    raise ReportError(f"cannot unpack {name}: {str(error) or 'it is cut off'}.") from error
