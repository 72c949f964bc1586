"""Listens to the body of an httpx response, below the SDK's parser.

It is there for three things: closing, which every way of closing a stream comes down to; the
`[DONE]` marker, which the parser swallows; and programs that read the raw bytes.
"""

import functools
import re
import sys
import zlib
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from firsttoken.patching.call import Call
from firsttoken.patching.generators import aclose, close, first_as_owner
from firsttoken.patching.sse import EventSplitter, read_event
from firsttoken.timing import clock

_DONE = re.compile(rb"(?:^|[\r\n])data: ?\[DONE\]")
_TAIL_BYTES = 64
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class _Tail:
    """The end of a body, which is where its marker is."""

    __slots__ = ("data",)

    def __init__(self) -> None:
        #: None if the body cannot be read.
        self.data: bytes | None = b""

    def add(self, piece: bytes) -> None:
        self.data = (self.data or b"")[-_TAIL_BYTES:] + piece

    def has_marker(self) -> bool:
        # Without sight of the body there are no grounds to call it truncated.
        if self.data is None or self.data.endswith(b"\n\ndata: [DONE]\n\n"):
            return True
        return _DONE.search(self.data[-4096:]) is not None


def listen(call: Call, response: Any, *, marker: bool, relay: bool) -> None:
    """`marker`: the body ends with `[DONE]`. `relay`: the program can read or close it itself."""
    tail = _Tail() if marker else None
    call.saw_end_marker = tail.has_marker if tail else None
    if response.is_stream_consumed:  # A transport that answers from memory
        if tail:
            tail.add(response.content[-_TAIL_BYTES:])
    elif marker or relay:
        tap = _tap_class(response.__class__)
        response.stream = tap(response.stream, call if relay else None, tail, response.headers)


@functools.cache
def _tap_class(response_class: type) -> type["_Tap"]:
    """httpx checks that a body is of its own classes, and there are two packages of that kind."""
    package = sys.modules[response_class.__mro__[-2].__module__.partition(".")[0]]
    return type("Tap", (_Tap, package.SyncByteStream, package.AsyncByteStream), {})


class _Tap:
    def __init__(self, body: Any, call: Call | None, tail: _Tail | None, headers: Any) -> None:
        self._body = body
        self._call = call
        self._tail = tail
        self._headers = headers
        self._is_raw = False

    @property
    def elapsed(self) -> Any:
        return getattr(self._body, "elapsed", None)

    def __iter__(self) -> Iterator[bytes]:
        pieces: Iterator[bytes] = iter(self._body)
        if reader := self._raw_reader():
            return _relay(reader, pieces)
        if tail := self._tail:
            return _keep_tail(tail, self._tail_decoder(tail), pieces)
        return pieces

    def __aiter__(self) -> AsyncIterator[bytes]:
        pieces: AsyncIterator[bytes] = aiter(self._body)
        if reader := self._raw_reader():
            return _relay_async(reader, pieces)
        if tail := self._tail:
            return _keep_tail_async(tail, self._tail_decoder(tail), pieces)
        return pieces

    def close(self) -> None:
        self._closing()
        self._body.close()

    async def aclose(self) -> None:
        self._closing()
        await self._body.aclose()

    def _closing(self) -> None:
        # The parser closes the body inside a read, on its way to an ending that we will see.
        call = self._call
        if call is not None and not call.sending and (self._is_raw or not call.is_waiting):
            call.closed()

    def _raw_reader(self) -> "_RawReader | None":
        """Unless the SDK's parser, which we watch, is the one reading, the program is."""
        if self._call is None or self._call.reading_began or self._call.sending:
            return None
        self._is_raw = True
        return _RawReader(self._call, self._headers)

    def _tail_decoder(self, tail: _Tail) -> Callable[[bytes], None] | None:
        """What takes a compressed body's pieces for the tail; None for a plain body."""
        decode = _decoder(self._headers)
        if decode is bytes:
            return None

        def add(piece: bytes) -> None:
            try:
                if decode is None or tail.data is None:
                    tail.data = None
                else:
                    tail.add(decode(piece))
            except zlib.error:
                tail.data = None

        return add


def _decoder(headers: Any) -> Callable[[bytes], bytes] | None:
    """Undoes the body's content encoding; None for one that the standard library lacks."""
    if "content-encoding" not in headers:
        return bytes
    encoding = headers["content-encoding"].strip().lower()
    if encoding in ("gzip", "deflate"):
        return zlib.decompressobj(_GZIP_OR_ZLIB).decompress
    return bytes if encoding in ("identity", "") else None


def _keep_tail(
    tail: _Tail, add_encoded: Callable[[bytes], None] | None, pieces: Iterator[bytes]
) -> Iterator[bytes]:
    add, enough = (add_encoded, sys.maxsize) if add_encoded else (tail.add, _TAIL_BYTES)
    try:
        for piece in pieces:
            if len(piece) > enough:
                tail.data = piece  # The parser holds this piece anyway.
            else:
                add(piece)
            yield piece
    finally:
        close(pieces)


async def _keep_tail_async(
    tail: _Tail, add_encoded: Callable[[bytes], None] | None, pieces: AsyncIterator[bytes]
) -> AsyncIterator[bytes]:
    add, enough = (add_encoded, sys.maxsize) if add_encoded else (tail.add, _TAIL_BYTES)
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


class _RawReader:
    """Counts each server-sent event as a chunk, as its last byte passes."""

    def __init__(self, call: Call, headers: Any) -> None:
        self.call = call
        self._splitter = EventSplitter()
        self._decode = _decoder(headers)
        if self._decode is None or "amazon.eventstream" in headers.get("content-type", ""):
            self._decode = None
            call.go_blind()

    def passing(self, piece: bytes) -> None:
        call = self.call
        try:
            if self._decode is not None:
                now = clock.now()
                for data in self._splitter.feed(self._decode(piece)):
                    call.timeline.arrive(now, read_event(data, call.read, call.reply))
                    call.timeline.asked = now
        except Exception:
            self._decode = None
            call.fault("reading a response body")
            call.go_blind()
        call.stop_waiting()


def _relay(reader: _RawReader, pieces: Iterator[bytes]) -> Iterator[bytes]:
    call = reader.call
    call.ask()
    try:
        for piece in pieces:
            reader.passing(piece)
            yield piece
            call.ask()
    except GeneratorExit:
        close(pieces)  # The response is closed or dropped next, which ends the call.
        raise
    except BaseException as error:
        call.failed(error)
        raise
    call.exhausted()


async def _relay_async(reader: _RawReader, pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    call = reader.call
    call.ask()
    try:
        step = first_as_owner(pieces)
        while True:
            reader.passing(piece := await step)
            yield piece
            call.ask()
            step = anext(pieces)
    except StopAsyncIteration:
        call.exhausted()
    except GeneratorExit:
        await aclose(pieces)
        raise
    except BaseException as error:
        call.failed(error)
        raise
