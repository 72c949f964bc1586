"""Listens to the body of an httpx response, below the SDK's parser.

It is there for three things: closing, which every way of closing a stream comes down to; the
`[DONE]` marker, which the parser swallows; and programs that read the raw bytes.
"""

import functools
import re
import sys
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any

from firsttoken.calls.call import Call
from firsttoken.calls.phases import UNREAD
from firsttoken.facts import Reply
from firsttoken.guard import raise_if_interruption
from firsttoken.http.decoding import Decoder, decoder_for
from firsttoken.http.sse import EventSplitter, read_event
from firsttoken.streams.generators import (
    Reading,
    aclose,
    first_as_owner,
    watch_async_chunks,
    watch_chunks,
)
from firsttoken.timing.output import ChunkOutput

_DONE = re.compile(rb"(?:^|[\r\n])data: ?\[DONE\]")
# llama.cpp has sent its errors in a field of this name, which parsers skip.
_ERROR_FIELD = re.compile(rb"(?:^|[\r\n])error: ?\{")
_LONG_PIECE_BYTES = 64
_TAIL_BYTES = 4096


class _Tail:
    """The end of a body, which is where its marker is."""

    __slots__ = ("_decode", "_reply", "data", "enough")

    def __init__(self, decode: Decoder | None, reply: Reply) -> None:
        self._decode, self._reply = decode, reply
        self.data = b""
        #: A longer piece than this can stand for the tail as it is.
        self.enough = _LONG_PIECE_BYTES if decode is None else sys.maxsize

    def add(self, piece: bytes) -> None:
        try:
            for plain in (piece,) if self._decode is None else self._decode(piece):
                self.data = self.data[-_TAIL_BYTES:] + plain
        except Exception:
            raise_if_interruption()  # The client's decoder fails too, and the program sees that.

    def has_marker(self) -> bool:
        data = self.data[-_TAIL_BYTES:]
        if b"error:" in data and _ERROR_FIELD.search(data):
            self._reply.fail()
        found = data.endswith(b"\n\ndata: [DONE]\n\n") or _DONE.search(data) is not None
        self._reply.has_end_marker = found
        return found


def is_success(response: Any) -> bool:
    """False also for a test's double of a response, which has no body to listen to."""
    # A double that is made with `spec` lies about `__class__`, but not about its `type`.
    return isinstance(getattr(type(response), "is_success", None), property) and (
        response.status_code < 400
    )


def follow(call: Call, response: Any) -> None:
    """The response stands for the stream, and the program can read, close or drop it itself."""
    listen(call, response, marker=call.request.ends_with_done, is_exposed=True)
    call.ends_with(response)


def listen(call: Call, response: Any, *, marker: bool, is_exposed: bool = False) -> None:
    """`marker` says that a whole body ends with `[DONE]`."""
    package = package_of(response.__class__)
    tail = _Tail(content_decoder(package, response.headers), call.reply) if marker else None
    call.recognise(ended_cleanly=tail.has_marker if tail else None)
    if response.is_stream_consumed:  # A transport that answers from memory
        if tail:
            tail.data = response.content[-_TAIL_BYTES:]
    elif marker or is_exposed:
        tap = tap_class(package, response.stream.__class__, _SyncTap, _AsyncTap)
        response.stream = tap(response.stream, call if is_exposed else None, tail, response.headers)


@functools.cache
def package_of(response_class: type) -> Any:
    """httpx checks that a body is of its own classes, and there are two packages of that kind."""
    return sys.modules[response_class.__mro__[-2].__module__.partition(".")[0]]


@functools.lru_cache(maxsize=64)
def tap_class(package: Any, tapped: type, sync_tap: type, async_tap: type) -> Any:
    """httpx and the SDKs tell by a body's classes whether it is read sync, async or both ways."""
    bases: tuple[type, ...] = ()
    for tap, kind in ((sync_tap, package.SyncByteStream), (async_tap, package.AsyncByteStream)):
        bases += (tap, kind) if issubclass(tapped, kind) else ()
    return type("Tap", bases, {"package": package})


class Tap:
    """Stands in the place of a response's body, and has that body's other attributes."""

    package: Any
    _tapped: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_tapped"), name)


class _Tap(Tap):
    def __init__(self, body: Any, call: Call | None, tail: _Tail | None, headers: Any) -> None:
        self._tapped = body
        self._call = call
        self._tail = tail
        self._headers = headers
        self._is_raw = False

    def _watched(self, pieces: Any, watch: Any, keep_tail: Any) -> Any:
        # The SDK's parser asks the call for a chunk first. If it has not, the program is reading.
        if (call := self._call) is None or call.phase is not UNREAD:
            return keep_tail(self._tail, pieces) if self._tail else pieces
        self._is_raw = True
        # The program closes or drops the response after it leaves the loop, which ends the call.
        read_piece = call.read_piece or _RawBody(call, self.package, self._headers).read_piece
        return watch(pieces, Reading(lambda: call, read_piece=read_piece))

    def _closing(self) -> None:
        # The parser closes the body inside a read, on its way to an ending that we will see.
        call = self._call
        if call is not None and not call.phase.is_sending and (self._is_raw or not call.is_waiting):
            call.closed()


class _SyncTap(_Tap):
    def __iter__(self) -> Iterator[bytes]:
        return self._watched(iter(self._tapped), watch_chunks, _keep_tail)  # type: ignore[no-any-return]

    def close(self) -> None:
        self._closing()
        self._tapped.close()


class _AsyncTap(_Tap):
    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._watched(aiter(self._tapped), watch_async_chunks, _keep_tail_async)  # type: ignore[no-any-return]

    async def aclose(self) -> None:
        self._closing()
        await self._tapped.aclose()


def content_decoder(package: Any, headers: Any) -> Decoder | None:
    """Undoes the body's content encoding as the HTTP client does; None if that leaves it alone."""
    if "content-encoding" not in headers:
        return None
    twin = package.Response(200, headers=headers, stream=package.SyncByteStream())
    decoder = twin._get_content_decoder()
    if type(decoder).__name__ == "IdentityDecoder":
        return None

    def decode(piece: bytes) -> Iterable[bytes]:
        plain = decoder.decode(piece)
        return (plain,) if isinstance(plain, bytes) else plain

    return decode


def any_decoder(package: Any, headers: Any) -> Decoder | None:
    """Also undoes an encoding that httpx cannot, since a relay may pass that on."""
    if "content-encoding" not in headers:
        return None
    return content_decoder(package, headers) or decoder_for(headers)


def _keep_tail(tail: _Tail, pieces: Iterator[bytes]) -> Iterator[bytes]:
    add, enough = tail.add, tail.enough
    # No `finally`: an exception that a signal handler raised in it would be lost on collection.
    for piece in pieces:
        if len(piece) > enough:
            tail.data = piece  # The parser holds this piece anyway.
        else:
            add(piece)
        yield piece


async def _keep_tail_async(tail: _Tail, pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    add, enough = tail.add, tail.enough
    try:
        add(piece := await first_as_owner(pieces))
        yield piece
        async for piece in pieces:
            if len(piece) > enough:
                tail.data = piece
            else:
                add(piece)
            yield piece
    except StopAsyncIteration:
        pass
    finally:
        await aclose(pieces)


class _RawBody:
    """Takes each server-sent event of a body for a chunk, which arrives with its last byte."""

    def __init__(self, call: Call, package: Any, headers: Any) -> None:
        self._call = call
        self._splitter: EventSplitter | None = EventSplitter()
        try:
            self._decode = any_decoder(package, headers)
        except Exception:  # Nothing here can undo the encoding.
            raise_if_interruption()
            self._give_up()
        if "amazon.eventstream" in headers.get("content-type", ""):
            self._give_up()

    def read_piece(self, piece: bytes, reply: Reply) -> list[ChunkOutput]:
        if (splitter := self._splitter) is None:
            return []
        try:
            parts = (piece,) if self._decode is None else self._decode(piece)
            events = (data for part in parts for data in splitter.feed(part))
            return [read_event(data, self._call.read, reply) for data in events]
        except Exception:
            self._call.fault("reading a response body")
            self._give_up()
            return []

    def _give_up(self) -> None:
        self._splitter = None
        self._call.timeline.lose_count()
