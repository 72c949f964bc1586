"""The body of a plain HTTP response, which may be a model's stream.

Each library's tap tells it of the reads and of the ending. Until an event shows a dialect, no span
starts, so a body that turns out to be something else leaves nothing behind.
"""

from collections.abc import Callable, Iterator
from typing import Any

from firsttoken import semconv
from firsttoken.calls.call import Call
from firsttoken.calls.current import is_timed_by_hand
from firsttoken.calls.endings import outcome_of
from firsttoken.calls.event_loops import watch_event_loop
from firsttoken.dialects.dialect import END_MARKER, Dialect
from firsttoken.dialects.recognition import TELLING_WORDS, dialect_of_event
from firsttoken.dialects.requests import provider_of_host
from firsttoken.facts import error_type_of
from firsttoken.guard import guarded, raise_if_interruption, report_fault
from firsttoken.http.decoding import Decoder
from firsttoken.http.events import (
    END,
    LOOSE_TEXT,
    Event,
    EventSplitter,
    ObjectSplitter,
    count_whole_events,
    parse,
    splitter_for,
)
from firsttoken.http.plain_calls import Answered, start_late
from firsttoken.timing import clock

# The first event of OpenAI's Responses repeats the request's instructions and tools.
MOST_BYTES_TO_LOOK_AT = 2**20
MOST_EVENTS_TO_LOOK_AT = 4


class PlainBody:
    """A `Body` that reads every event. It holds nothing that leads to the response."""

    is_watched = True
    decode: Decoder | None = None
    _splitter: EventSplitter | ObjectSplitter | None = None
    _holder: Callable[[], object] | None = None
    _is_recognised, _has_times = False, True
    #: The outcome and the error's type, should the program close the body and read no more.
    _interruption: tuple[str, str] | None = None
    _bytes = _foreign_events = 0
    _has_loose_text = _has_missed_event = False
    # While there is no call: when the present read began, and how long the earlier ones took.
    _asked: float | None = None
    _waited = 0.0

    def __init__(
        self,
        call: Call | None,
        answered: Answered | None = None,
        *,
        is_labelled: bool = True,
    ) -> None:
        """It has a call if the request asked for a stream. Otherwise it may make one.

        `is_labelled` says that its content type is that of a stream.
        """
        self._call, self._answered, self._is_labelled = call, answered, is_labelled

    def ends_with(self, holder: Callable[[], object]) -> None:
        """The stream is abandoned when the object behind this weak reference is collected."""
        self._holder = holder
        if self._call is not None and (alive := holder()) is not None:
            self._call.ends_with(alive)

    def bypass(self, pieces: Any, *, is_async: bool) -> Any:
        return None

    def ask(self, *, on_loop: bool = False) -> None:
        """The program begins to wait for bytes, unless it is waiting already."""
        try:
            if (call := self._call) is None:
                if self._asked is None:
                    self._asked = clock.now()
            elif not self._is_recognised and is_timed_by_hand():
                self.leave()
            elif call.timeline.asked is None:
                if on_loop and call.timeline.loop is None:
                    watch_event_loop(call)
                call.ask()
        except Exception:
            self._fault()

    def arrive(self, piece: bytes) -> None:
        """The wait is over. An event arrives with its last byte."""
        try:
            now, self._interruption = clock.now(), None
            if self._asked is not None:
                self._waited, self._asked = self._waited + now - self._asked, None
            if self._call is None and (not piece or self._passes_over(piece)):
                return
            for event in self._events_in(piece) if piece and self.is_watched else ():
                if isinstance(event, bytes):
                    self._parse(now, event)
                else:
                    self._read(now, event)
                if not self.is_watched:
                    return
            if (call := self._call) is not None:
                call.timeline.stop_waiting(now)
        except Exception:
            self._fault()

    def _passes_over(self, piece: bytes) -> bool:
        """Whole events that cannot be a model's are only counted, which is cheaper than reading."""
        is_at_event = self.decode is None and self._splitter is None
        if not is_at_event or self._bytes + len(piece) >= MOST_BYTES_TO_LOOK_AT:
            return False
        if TELLING_WORDS.search(piece) or (count := count_whole_events(bytes(piece))) is None:
            return False
        self._bytes += len(piece)
        self._count_foreign_events(count)
        return True

    def _events_in(self, piece: bytes) -> Iterator[Event]:
        for decoded in self._decoded(bytes(piece)):
            # A piece can be a whole download.
            for at in range(0, len(decoded), MOST_BYTES_TO_LOOK_AT):
                part = decoded[at : at + MOST_BYTES_TO_LOOK_AT]
                self._splitter = self._splitter or splitter_for(part)
                if self._splitter is not None:
                    yield from self._splitter.events_in(part)
                self._bytes += len(part)
                if not self._is_recognised and self._bytes >= MOST_BYTES_TO_LOOK_AT:
                    self.leave()
                    return

    def _decoded(self, piece: bytes) -> Iterator[bytes]:
        if self.decode is None:
            yield piece
            return
        try:
            yield from self.decode(piece)
        except Exception as error:
            raise_if_interruption()
            self.failed(error)  # The library's decoder fails too, and the program sees that.

    def _parse(self, now: float, data: bytes) -> None:
        if self._call is None and data != END_MARKER and not TELLING_WORDS.search(data):
            self._count_foreign_events(1)
        elif (event := parse(data)) is END:
            if self._call is not None:
                self._call.reply.finished = True
            # A client can stop here and keep the response open, as Hugging Face's async one does.
            self._end()
        elif event is LOOSE_TEXT:
            self._has_loose_text = True
            self._read(now, None)
        else:
            self._read(now, event)

    def _read(self, now: float, event: Any) -> None:
        if not self._is_recognised:
            self._judge(now, event)
        if (call := self._call) is not None and event is not None and self.is_watched:
            timeline = call.timeline
            if timeline.asked is None:
                call.ask(now)
            try:
                timeline.arrive(now, call.read(event, call.reply))
            except Exception:
                self._has_missed_event = True
                call.fault("reading a chunk", has_lost_chunk=True)

    def _judge(self, now: float, event: Any) -> None:
        dialect = dialect_of_event(event) if isinstance(event, dict) else None
        if dialect is not None and isinstance(self._splitter, ObjectSplitter):
            # A whole reply in one object can look like a chunk.
            is_whole = not dialect.allows_bare_json or (event.get("done") and self._call is None)
            dialect = None if is_whole else dialect
        if dialect is not None:
            self._recognise(now, dialect)
        elif isinstance(event, dict) and "jsonrpc" in event:
            self.leave()
        elif self._call is None or not _is_filler(event):
            self._count_foreign_events(1)

    def _count_foreign_events(self, count: int) -> None:
        self._foreign_events += count
        if self._foreign_events >= MOST_EVENTS_TO_LOOK_AT:
            self.leave()

    def _recognise(self, now: float, dialect: Dialect) -> None:
        answered, self._answered, self._is_recognised = self._answered, None, True
        if answered and not is_timed_by_hand() and (call := start_late(answered, dialect)):
            self._call = call
            call.ask(now - self._waited)
            if self._holder is not None:
                self.ends_with(self._holder)
        if (call := self._call) is None:
            self.leave()
            return
        if not self._has_times:
            call.timeline.distrust()
        if call.read is dialect.read:
            call.recognise()
        else:  # The path misled us.
            request, reply = call.request, dialect.new_reply(call.request.choices)
            reply.account, provider = call.reply.account, provider_of_host(request.host)
            request.redirect(operation=dialect.operation, provider=provider or dialect.provider)
            call.recognise(dialect.read, reply)

    def arrived_unseen(self, content: bytes) -> None:
        """The library has read the whole body already, so nobody knows when its events came."""
        self._has_times = False
        self.ask()
        self.arrive(content)
        self.exhausted()

    def exhausted(self) -> None:
        if isinstance(self._splitter, EventSplitter):  # The last line may have no line break.
            self.decode = None
            self.arrive(b"\n")
        self._end()

    @guarded("ending a stream")
    def _end(self) -> None:
        if (call := self._call) is None or self._is_something_else(call):
            self.leave()
        else:
            # It is complete also if the reply has its finish, which a missed event may have held.
            is_whole = self._has_missed_event
            call.end(semconv.OUTCOME_COMPLETE if is_whole else semconv.OUTCOME_TRUNCATED)
            self._take_call()  # Last, so that a job's timeout above leaves it for `closed` to end.

    def _is_something_else(self, call: Call) -> bool:
        has_said_something = self._foreign_events or self._has_loose_text
        is_other = has_said_something or (self._bytes and not self._is_labelled)
        return bool(is_other) and not self._is_recognised and call.reply.error is None

    @guarded("ending a stream")
    def failed(self, error: BaseException) -> None:
        if call := self._take_call():
            call.failed(error)

    def interrupted(self, error: BaseException) -> None:
        """A read was cancelled, in a library that lets the program read on."""
        if (call := self._call) is not None:
            self._interruption = outcome_of(error), error_type_of(error)
            call.stop_waiting()

    @guarded("ending a stream")
    def closed(self, *, by_collector: bool = False) -> None:
        if self._call is not None and self._is_something_else(self._call):
            self.leave()
        elif (call := self._take_call()) and by_collector:
            call.end(semconv.OUTCOME_ABANDONED)
        elif call and self._interruption:
            call.end(*self._interruption)
        elif call:
            call.closed()

    def leave(self) -> None:
        """This is no model's stream, or not ours to report."""
        if call := self._take_call():
            call.withdraw()

    def _take_call(self) -> Call | None:
        call, self.is_watched = self._call, False
        self._call = self._answered = self._splitter = None
        return call

    def _fault(self) -> None:
        if (call := self._call) is None or not self._is_recognised:
            report_fault("reading a response body")
            self.leave()
        else:
            call.fault("reading a response body")
            self._take_call()
            call.unwatchable()


def _is_filler(event: object) -> bool:
    """Whether a model's stream can send this before its first real event."""
    if not isinstance(event, dict):
        return True
    return not event or event.get("type") in ("ping", "keepalive") or event.get("choices") == []
