"""One request of a user's. It is reported as a turn if a model call streams in it."""

import math
import os
import weakref
from typing import TYPE_CHECKING

from opentelemetry.trace import Span

from firsttoken import semconv
from firsttoken.facts import Labels, Request
from firsttoken.guard import guarded, report_fault
from firsttoken.starts.plain_calls import running_plain_call
from firsttoken.telemetry import exits, finalizers
from firsttoken.timing import clock
from firsttoken.turns import reporting
from firsttoken.turns.delivery import Delivery
from firsttoken.turns.first_word import Sighting
from firsttoken.turns.model_calls import ModelCall, StreamedCall
from firsttoken.turns.origins import Origin
from firsttoken.turns.result import TurnResult, parts_of_wait

if TYPE_CHECKING:
    from firsttoken.calls.call import Call

_MOST_CALLS = 10_000
_MOST_ANSWERS = 8
_MOST_EARLY_BYTES = 16_384
_MOST_KNOWN_ROUTES = 1_000

_unfinished: "weakref.WeakSet[Turn]" = weakref.WeakSet()
#: The methods and routes that have had a turn.
_asking_routes: set[tuple[str, str]] = set()


class Turn:
    """None of its methods raises. Most requests call no model, so it starts out small."""

    has_ended = False
    _first_byte: float | None = None
    _left_at: float | None = None
    _error_type: str | None = None
    _is_marked = _has_lost_calls = False
    _span: Span | None = None
    _start_ns = 0
    #: Those of the stream that answered, or else of the last. None without a stream.
    _labels: Labels | None = None
    _delivery: Delivery | None = None
    #: What was written before the first stream. A compressed body can only be read from its start.
    _early_writes = b""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self._arrival = clock.now()
        self._calls: list[ModelCall] = []
        #: The latest streams, whose text may yet be the first word.
        self._streams: list[ModelCall] = []
        # Whoever takes this out ends the turn, from whichever thread.
        self._right_to_end = [True]

    # What the models do

    @property
    def has_streams(self) -> bool:
        return bool(self._streams)

    @property
    def has_open_calls(self) -> bool:
        return any(call.end is None for call in self._streams or self._calls)

    def call_started(self, call: "Call") -> StreamedCall | None:
        streamed = StreamedCall(call, self._started_span)
        if not self._add(streamed):
            return None
        for outer in (running_plain_call(), *self._streams[-1:]):
            if isinstance(outer, ModelCall) and outer.stands_for(streamed):
                outer.is_duplicate = True
        self.origin.find_route()  # A framework may forget it before the answer has been read.
        if self._delivery is not None and self._delivery.is_settled:
            streamed.answer = None
        for earlier in self._streams:
            earlier.is_followed |= earlier.end is not None
        for older in self._streams[: 1 - _MOST_ANSWERS]:
            older.answer = None
        self._streams = [*self._streams[1 - _MOST_ANSWERS :], streamed]
        _unfinished.add(self)
        return streamed

    def plain_call_started(self, operation: str, model: str | None) -> ModelCall | None:
        call = ModelCall(Request(operation, model=model), clock.now())
        return call if self._add(call) else None

    def _add(self, call: ModelCall) -> bool:
        if self.has_ended:  # A background task has inherited the turn, and outlived it.
            return False
        if len(self._calls) >= _MOST_CALLS:
            self._has_lost_calls = True
            return False
        self._calls.append(call)
        return True

    # What the user gets

    def before_write(self) -> float:
        """Gives the time of a write that is about to be made."""
        try:
            is_looking = self._streams and not (self._delivery and self._delivery.is_settled)
            if is_looking and self.origin.user_is_gone():
                self.user_left()
            return clock.now()
        except Exception:
            self._fault()
            return self._arrival

    def wrote(self, now: float, write: bytes | str | None, longest_pause: float = math.inf) -> None:
        """A silence above `longest_pause` shows that the answer is over, and is not a gap in it."""
        try:
            if not write or (self._left_at is not None and self._left_at <= now):
                return
            if self._first_byte is None:
                self._first_byte = now
            if self._streams:
                if self._error_type is None:
                    self._deliveries().wrote(now, write, self._streams, longest_pause)
            elif len(self._early_writes) < _MOST_EARLY_BYTES and not isinstance(write, str):
                self._early_writes += write[:_MOST_EARLY_BYTES]
        except Exception:
            self._fault()

    def _deliveries(self) -> Delivery:
        if self._delivery is None:
            header = self.origin.header
            self._delivery = Delivery(header("content-type"), header("content-encoding"))
            self._delivery.wrote(self._arrival, self._early_writes, [], math.inf)
            self._early_writes = b""
        return self._delivery

    def _fault(self) -> None:
        report_fault("watching a response")
        if self._delivery is None or not self._delivery.is_settled:
            self._delivery = Delivery()
            self._delivery.settle(None, self._streams)  # A later write must not pass for the first.

    @guarded("recording a first word")
    def mark_first_word(self) -> None:
        if not self._is_marked and not self.has_ended and self._left_at is None:
            self._is_marked = True
            call = next((c for c in reversed(self._streams) if c.has_text), None)
            self._deliveries().mark_first_word(Sighting(clock.now(), call), self._streams)

    @guarded("noting a hang-up")
    def user_left(self) -> None:
        if self._left_at is None and self._error_type is None:
            self._left_at = clock.now()

    def connection_closed(self) -> None:
        """A socket also closes long after its last turn, which the user has then not left."""
        has_written = self._delivery is not None and self._delivery.has_written_after_text
        has_text = any(call.has_text for call in self._streams)
        if self.has_open_calls or (has_text and not has_written):
            self.user_left()

    def completed(self, now: float) -> None:
        """The response's last write began at `now`. A hang-up after that is the normal one."""
        if self._left_at is not None and self._left_at > now:
            self._left_at = None
        self.end()

    def note_status(self, status: object) -> None:
        if isinstance(status, int) and status >= 400:
            self.fail(str(int(status)))

    def fail(self, error_type: str) -> None:
        if self._left_at is None and self._error_type is None:
            self._error_type = error_type

    # The end

    def end(self) -> None:
        self.has_ended = True
        if self._streams or self._is_marked or self._left_at is not None:
            self._conclude()

    @guarded("ending a turn")
    def _conclude(self) -> None:
        try:
            self._right_to_end.pop()
        except IndexError:
            return
        _unfinished.discard(self)
        route = self.origin.find_route()
        key = self.origin.method, route or ""
        calls = [call for call in self._calls if not call.is_duplicate]
        has_streamed = any(call.is_streamed for call in calls)
        if has_streamed and route and len(_asking_routes) < _MOST_KNOWN_ROUTES:
            _asking_routes.add(key)
        is_left = self._left_at is not None and key in _asking_routes
        # A span that has started is the parent of another, and so has to end.
        if has_streamed or self._is_marked or is_left or self._span is not None:
            finalizers.run_clear_of_locks(self._report, self._measure(route, calls), calls)

    def _measure(self, route: str | None, calls: list[ModelCall]) -> TurnResult:
        def since_arrival(moment: float | None) -> float | None:
            return None if moment is None else moment - self._arrival

        was_cut_short = self._left_at is not None or self._error_type is not None
        word = self._deliveries().first_word(self._streams, was_cut_short=was_cut_short)
        speaker = word.call if word else next((c for c in reversed(calls) if c.has_text), None)
        if labelled := speaker or next(reversed(self._streams), None):
            self._labels = labelled.request.labels
        outcome, error_type = self._outcome(word, speaker, calls)
        begun = sum(word is None or call.start <= word.at for call in calls)
        result = TurnResult(route, outcome, clock.now() - self._arrival, error_type)
        result.calls = None if self._has_lost_calls and word is None else begun
        result.time_to_first_byte = since_arrival(self._first_byte)
        if word is not None:
            result.time_to_first_word, result.longest_gap = since_arrival(word.at), word.longest_gap
        if outcome == semconv.TURN_LEFT:
            result.time_to_leave = since_arrival(self._left_at)
        if speaker is not None and not (self._has_lost_calls and word is None):
            result.time_to_first_text = since_arrival(speaker.first_text)
            if outcome in (semconv.TURN_ANSWERED, semconv.TURN_UNSEEN):
                result.model = speaker.request.model
                at = None if word is None else word.at
                result.parts = parts_of_wait(self._arrival, calls, speaker, at)
        return result

    def _outcome(
        self, word: Sighting | None, speaker: ModelCall | None, calls: list[ModelCall]
    ) -> tuple[str, str | None]:
        if word is not None:
            return semconv.TURN_ANSWERED, None
        if not self._deliveries().may_have_shown_text:
            if self._left_at is not None:
                return semconv.TURN_LEFT, None
            # A program often tells of a model's failure in a response that has begun with 200.
            last_error = calls[-1].error_type if calls and not calls[-1].has_text else None
            if error_type := self._error_type or last_error:
                return semconv.OUTCOME_ERROR, error_type
        return semconv.TURN_NO_TEXT if speaker is None else semconv.TURN_UNSEEN, None

    def _started_span(self) -> Span:
        if self._span is None:
            origin = self.origin
            self._start_ns = clock.wall_ns() - round((clock.now() - self._arrival) * 1e9)
            self._span = reporting.start_span(
                origin.get_pipeline(),
                origin.find_route(),
                origin.parent.get_span_context(),
                self._start_ns,
            )
        return self._span

    @guarded("reporting a turn")
    def _report(self, result: TurnResult, calls: list[ModelCall]) -> None:
        span = self._started_span()
        labels = self.origin.labels() if self._labels is None else self._labels
        reporting.record_metrics(self.origin.get_pipeline(), result, labels, span)
        reporting.finish_span(span, result, labels, calls, self._arrival, self._start_ns)
        # The calls refer back to the turn, which would then wait for the garbage collector.
        self._calls, self._streams = [], []


def _end_unfinished() -> None:
    for turn in list(_unfinished):
        turn.end()
    finalizers.run_pending()


exits.steps.append(_end_unfinished)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unfinished.clear)
