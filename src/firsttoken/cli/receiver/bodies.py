"""Reads a request's body, within a limit both as it is sent and as it expands."""

import gzip
import io
import re
import zlib
from email.message import Message
from http import HTTPStatus

#: The default of the Collector's own receiver.
MOST_BYTES = 20 << 20
_LONGEST_LINE = 1024
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,16})[ \t]*(;[^\n]*)?\r\n")


class Refusal(Exception):
    """Turns a request down. Its message names the cause, for the sender and the terminal."""

    def __init__(self, message: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(message)
        self.status = status


def read(headers: Message, stream: io.BufferedIOBase) -> bytes:
    """The body as it was sent."""
    if transfer := headers.get("transfer-encoding", "").strip().lower():
        if transfer != "chunked":
            raise Refusal("the transfer encoding must be chunked, or none")
        return _chunks(stream)
    length = headers.get("content-length", "").strip()
    if not re.fullmatch(r"[0-9]{1,20}", length):
        raise Refusal("Content-Length is missing or not a number", HTTPStatus.LENGTH_REQUIRED)
    _check_size(int(length))
    return _exactly(stream, int(length))


def expand(headers: Message, body: bytes) -> bytes:
    encoding = headers.get("content-encoding", "").strip().lower()
    if encoding in ("", "identity"):
        return body
    try:
        if encoding == "gzip":
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MOST_BYTES + 1)
        elif encoding == "deflate":
            inflating = zlib.decompressobj()
            body = inflating.decompress(body, MOST_BYTES + 1)
            if not inflating.eof and len(body) <= MOST_BYTES:
                raise EOFError
        else:
            message = "the content encoding must be gzip, deflate or none"
            raise Refusal(message, HTTPStatus.UNSUPPORTED_MEDIA_TYPE)
    except (OSError, EOFError, zlib.error):
        raise Refusal(f"the body is not valid {encoding}") from None
    _check_size(len(body), "expands to")
    return body


def _chunks(stream: io.BufferedIOBase) -> bytes:
    body = bytearray()
    while True:
        if not (line := _CHUNK_SIZE.fullmatch(stream.readline(_LONGEST_LINE))):
            raise Refusal("a chunk of the body has no valid size")
        size = int(line[1], 16)
        _check_size(len(body) + size)
        body += _exactly(stream, size)
        if stream.read(2) != b"\r\n":
            raise Refusal("a chunk of the body does not end where its size says")
        if not size:
            return bytes(body)


def _exactly(stream: io.BufferedIOBase, size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise Refusal("the body is shorter than its stated length")
    return data


def _check_size(size: int, verb: str = "is") -> None:
    if size > MOST_BYTES:
        message = f"the body {verb} more than {MOST_BYTES >> 20} MiB: send smaller batches"
        raise Refusal(message, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
