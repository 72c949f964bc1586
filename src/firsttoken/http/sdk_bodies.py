"""The body of a response that a hooked SDK has got from httpx, below that SDK's parser.

It is watched for three things: closing, which every way of closing a stream comes down to; the end
marker, which the parser swallows; and programs that read the raw bytes.
"""

import sys
from collections.abc import AsyncIterator, Iterator
from typing import Any

from firsttoken.calls.call import Call
from firsttoken.calls.event_loops import watch_event_loop
from firsttoken.calls.phases import UNREAD
from firsttoken.facts import Reply
from firsttoken.guard import raise_if_interruption
from firsttoken.http import httpx
from firsttoken.http.decoding import Decoder
from firsttoken.http.events import EventSplitter, read_event, read_tail
from firsttoken.streams.generators import aclose, first_as_owner
from firsttoken.timing import clock
from firsttoken.timing.output import ChunkOutput

_LONG_PIECE_BYTES = 64
_TAIL_BYTES = 4096


def follow(call: Call, response: Any, *, has_events: bool = True) -> None:
    """The response stands for the stream, and the program can read, close or drop it itself.

    In a body that has no events, such as audio, each piece is a chunk.
    """
    tail = _listen_for_marker(call, response, call.request.ends_with_done)
    if not response.is_stream_consumed:
        httpx.put_tap(response, SdkBody(call, tail, response, has_events))
    call.ends_with(response)


def listen(call: Call, response: Any, *, has_end_marker: bool) -> None:
    """For a response that only the SDK sees."""
    tail = _listen_for_marker(call, response, has_end_marker)
    if tail and not response.is_stream_consumed:
        httpx.put_tap(response, SdkBody(None, tail, response, True))


def _listen_for_marker(call: Call, response: Any, has_end_marker: bool) -> "_Tail | None":
    if not has_end_marker:
        call.recognise()
        return None
    tail = _Tail(httpx.own_decoder(response.__class__, response.headers), call.reply)
    call.recognise(ended_cleanly=tail.has_marker)
    if response.is_stream_consumed:  # A transport that answers from memory
        tail.data = response.content[-_TAIL_BYTES:]
    return tail


class SdkBody:
    """A `Body` that reads only what the program reads raw. It must not lead to its response."""

    is_watched = True
    _is_raw = False
    _decode: Decoder | None = None
    #: None while the bytes cannot be read, or need not be.
    _splitter: EventSplitter | None = None

    def __init__(
        self, call: Call | None, tail: "_Tail | None", response: Any, has_events: bool
    ) -> None:
        self._call: Any = call
        self._tail, self._has_events = tail, has_events
        self._response_class, self._headers = response.__class__, response.headers

    def bypass(self, pieces: Any, *, is_async: bool) -> Any:
        # The SDK's parser asks the call for a chunk first. If it has not, the program is reading.
        if self._call is not None and self._call.phase is UNREAD:
            self._begin_raw_read()
            return None
        if self._tail is None:
            return pieces
        return (_keep_tail_async if is_async else _keep_tail)(self._tail, pieces)

    def _begin_raw_read(self) -> None:
        self._is_raw = True
        if not self._has_events:
            return
        try:
            self._decode = httpx.any_decoder(self._response_class, self._headers)
            if "amazon.eventstream" not in self._headers.get("content-type", ""):
                self._splitter = EventSplitter()
        except Exception:  # Nothing here can undo the encoding.
            raise_if_interruption()
        if self._splitter is None:
            self._call.timeline.lose_count()

    def ask(self, *, on_loop: bool = False) -> None:
        if on_loop and self._call.phase is UNREAD:
            watch_event_loop(self._call)
        self._call.ask()

    def arrive(self, piece: bytes) -> None:
        """Each event is a chunk, which arrives with its last byte."""
        call = self._call
        try:
            call.timeline.arrive_together(clock.now(), self._read(piece))
        except Exception:
            call.fault("reading a chunk", has_lost_chunk=True)
        call.stop_waiting()

    def _read(self, piece: bytes) -> list[ChunkOutput]:
        read, reply = self._call.read, self._call.reply
        if not self._has_events:
            return [read(piece, reply)] if piece else []
        if (splitter := self._splitter) is None:
            return []
        try:
            parts = (piece,) if self._decode is None else self._decode(piece)
            return [read_event(e, read, reply) for part in parts for e in splitter.events_in(part)]
        except Exception:
            self._call.fault("reading a response body")
            self._splitter = None
            self._call.timeline.lose_count()
            return []

    def exhausted(self) -> None:
        self._call.exhausted()

    def failed(self, error: BaseException) -> None:
        self._call.failed(error)

    def closed(self) -> None:
        # The parser closes the body inside a read, on its way to an ending that we will see.
        call = self._call
        if call is not None and not call.phase.is_sending and (self._is_raw or not call.is_waiting):
            call.closed()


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
            for decoded in (piece,) if self._decode is None else self._decode(piece):
                self.data = self.data[-_TAIL_BYTES:] + decoded
        except Exception:
            raise_if_interruption()  # The client's decoder fails too, and the program sees that.

    def has_marker(self) -> bool:
        return read_tail(self.data[-_TAIL_BYTES:], self._reply)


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
