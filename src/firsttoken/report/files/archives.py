"""The files inside a zip or tar archive. Nothing is written to disk."""

import io
import os
import tarfile
import zipfile
from collections.abc import Iterator
from typing import IO

from firsttoken.report.files.packing import BLOCK, MOST_BYTES, expands_too_far

_ZIP = b"PK\x03\x04"
Members = Iterator[tuple[str, IO[bytes]]]


def is_one(head: bytes) -> bool:
    return head.startswith(_ZIP) or head.startswith((b"ustar\0", b"ustar  \0"), 257)


def members(name: str, stream: io.BufferedReader) -> Members:
    return _of_zip(name, stream) if stream.peek().startswith(_ZIP) else _of_tar(name, stream)


def _of_zip(name: str, stream: io.BufferedReader) -> Members:
    # Its index is at its end, so one that is not on disk as it is has to be held.
    on_disk = os.path.isfile(name) and zipfile.is_zipfile(name)
    if len(held := b"" if on_disk else stream.read(MOST_BYTES + 1)) > MOST_BYTES:
        raise expands_too_far(name, "a zip that is piped or packed again")
    blocks = max(1, (os.path.getsize(name) if on_disk else len(held)) / BLOCK)
    with zipfile.ZipFile(name if on_disk else io.BytesIO(held)) as archive:
        if sum(each.file_size for each in archive.infolist()) > MOST_BYTES * blocks:
            raise expands_too_far(name)
        for each in archive.infolist():
            with archive.open(each) as file:
                yield each.filename, file


def _of_tar(name: str, stream: io.BufferedReader) -> Members:
    with tarfile.open(fileobj=stream, mode="r|", bufsize=tarfile.BLOCKSIZE) as archive:
        for each in archive:
            if each.issparse() and each.size > MOST_BYTES:
                raise expands_too_far(name, each.name)
            if each.isfile() and (file := archive.extractfile(each)):
                yield each.name, file
    # tarfile takes a damaged or missing header for the end. After the true end are only zeros.
    if set(stream.read(BLOCK)) != {0}:
        raise tarfile.ReadError("it is damaged, cut off, or joined to another")
