"""The files inside a zip or tar archive. Nothing is written to disk."""

import functools
import io
import os
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from firsttoken.report.errors import ReportError
from firsttoken.report.files import packing

_ZIP = b"PK\x03\x04"
_DAMAGED = "it is damaged or cut off"
_Opened = Iterator[tuple[str, IO[bytes]]]


def is_one(head: bytes) -> bool:
    return head.startswith(_ZIP) or head.startswith((b"ustar\0", b"ustar  \0"), 257)


def members(
    name: str, head: bytes, blocks: Iterator[bytes], path: str | None
) -> Iterator[tuple[str, Iterator[bytes]]]:
    """Each one's name and blocks. `path` is where the archive's bytes are on disk, if they are."""

    def blocks_of(file: IO[bytes]) -> Iterator[bytes]:
        with _refusing(name):
            yield from iter(functools.partial(file.read, packing.BLOCK), b"")

    with _refusing(name):
        stream = packing.as_file(blocks)
        opened = _of_zip(name, stream, path) if head.startswith(_ZIP) else _of_tar(name, stream)
        for member, file in opened:
            yield f"{name}/{member.removeprefix('./')}", blocks_of(file)


def _of_zip(name: str, stream: io.BufferedIOBase, path: str | None) -> _Opened:
    # Its index is at its end, so one that is not on disk has to be held.
    held = b"" if path else stream.read(packing.MOST_BYTES + 1)
    size = os.path.getsize(path) if path else len(held)
    if len(held) > packing.MOST_BYTES:
        raise packing.expands_too_far(name, "a zip that is piped or packed again")
    with zipfile.ZipFile(path or io.BytesIO(held)) as archive:
        most = packing.MOST_BYTES * max(1, size / packing.BLOCK)
        if sum(each.file_size for each in archive.infolist()) > most:
            raise packing.expands_too_far(name, f"{packing.BLOCK >> 10} KiB of it")
        for each in archive.infolist():
            if each.flag_bits & 1:
                raise ValueError("it needs a password")
            with archive.open(each) as file:
                yield each.filename, file


def _of_tar(name: str, stream: io.BufferedReader) -> _Opened:
    # Several may have been joined. With this buffer, tarfile reads nothing past the end of one.
    while stream.peek():
        with tarfile.open(fileobj=stream, mode="r|", bufsize=tarfile.BLOCKSIZE) as archive:
            for each in archive:
                if each.issparse() and each.size > packing.MOST_BYTES:
                    raise packing.expands_too_far(name, each.name)
                if each.isfile() and (file := archive.extractfile(each)):
                    yield each.name, file
        # It takes a damaged or missing header for the end. The true end is followed by zeros.
        if not stream.peek().startswith(b"\0"):
            raise ValueError(_DAMAGED)
        while zeros := len(ahead := stream.peek()) - len(ahead.lstrip(b"\0")):
            stream.read(zeros)


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except ReportError:
        raise
    except Exception as error:  # Each kind of compression has errors of its own.
        why = str(error) or _DAMAGED
        raise ReportError(f"cannot unpack {name}: {why}.") from error
