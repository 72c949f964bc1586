"""One question of a user's. It is reported as a turn if a model call streams for it."""

import math
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from opentelemetry.trace import Span

from firsttoken.facts import Labels
from firsttoken.guard import guarded, report_fault
from firsttoken.starts.unstreamed_calls import running_unstreamed_call
from firsttoken.telemetry import finalizers
from firsttoken.timing import clock
from firsttoken.turns import open_turns, reporting
from firsttoken.turns.asking import askers
from firsttoken.turns.asking.askers import Asker, Prompt
from firsttoken.turns.model_calls import ModelCall, StreamedCall
from firsttoken.turns.origins import Origin
from firsttoken.turns.result import Ending, TurnResult, measure
from firsttoken.turns.search.word_search import WordSearch
from firsttoken.turns.steps import routes

if TYPE_CHECKING:
    from firsttoken.calls.call import Call
    from firsttoken.turns.asking.questions import Question
    from firsttoken.turns.asking.work import Work
    from firsttoken.turns.steps.recordings import Recording

_MOST_CALLS = 10_000
_MOST_WORK = 256
MOST_EARLY_BYTES = 16_384

# Once its response is over, a turn ends when no model has been running for it for so many seconds.
_QUIET_AFTER_THE_ANSWER = 0.15
#: Its work is done, but the answer has not been seen to leave.
_QUIET_UNTIL_A_POLL = 3.0
#: Its own work goes on, or a model has called a tool: the answer may come after a long search.
_QUIET_WHILE_IT_WORKS = 60.0
#: A worker does not tell when it is done with a question.
_QUIET_OF_A_WORKER, _QUIET_OF_A_WORKER_AFTER_TEXT = 10.0, 2.0


class Turn(Asker):
    """None of its methods raises. Most requests call no model, so it starts out small."""

    origin: Origin
    #: What the user sent, while that is held.
    question: "Question | None" = None
    #: The response to the request is over. A message on a socket has none to wait for.
    has_responded = False
    #: The code that the server called for this question is still running.
    is_being_handled = True
    #: It takes no more calls.
    has_ended = False
    #: Work that was not started for this question, such as a queue's worker, has called for it.
    is_handed_over = False
    first_byte: float | None = None
    work: "Sequence[Work]" = ()
    #: The search for the first word, from the first stream on.
    search: WordSearch | None = None
    #: The samples of its work, if it is sampled.
    recording: "Recording | None" = None
    _calls: Sequence[ModelCall] = ()
    _responded_at = 0.0
    _left_at: float | None = None
    _error_type: str | None = None
    _is_refused = _has_lost_calls = False
    _doubted_at = math.inf
    _span: Span | None = None
    _start_ns = 0
    #: What was written before the first stream. A compressed body can only be read from its start.
    _early_writes = b""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.arrival = clock.now()

    @property
    def _lock(self) -> threading.RLock:
        """Made on first use, in a way that gives every thread the same one."""
        fields = vars(self)
        return fields.get("_made_lock") or fields.setdefault("_made_lock", threading.RLock())  # type: ignore[no-any-return]

    # Whose call it is

    def turn_for(self, prompt: Prompt) -> "Turn | None":
        return askers.turn_of_work(self, prompt)

    def turn_of_new_work(self) -> "Turn | None":
        return self

    @property
    def has_calls(self) -> bool:
        return bool(self._calls)

    @property
    def has_streams(self) -> bool:
        return self.search is not None and bool(self.search.streams)

    @property
    def may_be_served(self) -> bool:
        """Whether a call that other work makes could be for this question."""
        serves_itself = self.has_streams and not self.is_handed_over
        return not (self.has_ended or serves_itself or self._error_type)

    @property
    def expects_calls(self) -> bool:
        search = self.search
        return search is None or search.awaits_a_tool or not search.may_have_answered

    def doubt(self) -> None:
        """Its calls from now on may be those of another question."""
        self._doubted_at = min(self._doubted_at, clock.now())

    def add_work(self, work: "Work") -> None:
        known = vars(self).setdefault("work", [])
        if len(known) >= _MOST_WORK:
            known[:] = [each for each in known if each.goes_on][-_MOST_WORK // 2 :]
        known.append(work)

    @property
    def work_goes_on(self) -> bool:
        return self.is_being_handled or any(work.goes_on for work in self.work)

    # What the models do

    def add_call(self, call: ModelCall) -> bool:
        with self._lock:
            if self.has_ended:
                return False
            if len(self._calls) >= _MOST_CALLS:
                self._has_lost_calls = True
                return False
            vars(self).setdefault("_calls", []).append(call)
        if self.recording is not None:
            self.recording.call_started(self, call)
        if self._left_at is None:
            self._left_at = self.origin.closed_at
        return True

    def add_stream(self, call: "Call") -> StreamedCall | None:
        streamed = StreamedCall(call, self._started_span, self._text_began)
        if not self.add_call(streamed):
            return None
        # A framework may forget the route before the answer has been read.
        call.request.route = self.origin.find_route()
        search = self._started_search()
        for outer in (running_unstreamed_call(), *search.streams[-1:]):
            if isinstance(outer, ModelCall) and outer.stands_for(streamed):
                outer.is_duplicate = True
        search.add(streamed)
        self.origin.send_writes_to(self)
        open_turns.watch(self)
        return streamed

    def _started_search(self) -> WordSearch:
        with self._lock:
            if self.search is None:
                self.search = WordSearch(self.origin, self._early_writes)
                self._early_writes = b""
            return self.search

    def _text_began(self, call: StreamedCall) -> None:
        if (search := self.search) is not None and not self.has_ended:
            search.text_began(call, has_responded=self.has_responded)
            if search.looks_elsewhere:
                open_turns.watch(self)

    @property
    def has_running_calls(self) -> bool:
        return any(call.end is None for call in self._calls[-64:])

    # What the user gets

    def before_write(self) -> float:
        """Gives the time of a write that is about to be made."""
        try:
            if (search := self.search) is not None and search.reads_writes:
                self.ask_if_user_is_gone()
                if self.recording is not None:
                    self.recording.is_about_to_write()
            return clock.now()
        except Exception:
            self._fault()
            return self.arrival

    def wrote(self, now: float, write: bytes | str | None, longest_pause: float = math.inf) -> None:
        """A silence above `longest_pause` shows that the answer is over, and is not a gap in it."""
        try:
            if not write or (self._left_at is not None and self._left_at <= now):
                return
            if self.first_byte is None:
                self.first_byte = now
            if self.search is not None:
                if self._error_type is None:
                    self.search.wrote(now, write, longest_pause)
            elif len(self._early_writes) < MOST_EARLY_BYTES and not self.has_responded:
                self._early_writes += b"" if isinstance(write, str) else write[:MOST_EARLY_BYTES]
        except Exception:
            self._fault()

    def _fault(self) -> None:
        report_fault("watching a response")
        self._started_search().give_up()  # A later write must not pass for the first.

    @guarded("recording a first word")
    def mark_first_word(self) -> None:
        if not self.has_ended and self._left_at is None:
            self._started_search().mark_first_word()
            open_turns.watch(self)

    def ask_if_user_is_gone(self) -> None:
        if self._left_at is None and self.origin.is_open and self.origin.user_is_gone():
            self.user_left()

    @guarded("noting a hang-up")
    def user_left(self) -> None:
        if self._left_at is None and self._error_type is None:
            self._left_at = clock.now()

    def connection_closed(self) -> None:
        """A socket also closes long after its last turn, which the user has then not left."""
        holds_text_back = self.search is not None and self.search.holds_text_back
        if self.has_running_calls or holds_text_back or self.is_waiting:
            self.user_left()

    def note_status(self, status: object) -> None:
        if isinstance(status, int) and status >= 400:
            self._is_refused = status < 500 and self._error_type is None
            self.fail(str(int(status)))

    @guarded("noting an error")
    def fail(self, error_type: str) -> None:
        self.ask_if_user_is_gone()  # Servers and frameworks tell of a hang-up by raising.
        if self._left_at is None and self._error_type is None:
            self._error_type = error_type

    @property
    def is_waiting(self) -> bool:
        """Whether a user is waiting for this turn's first word now, as far as we can tell."""
        if self.has_ended or self._left_at is not None or self._error_type is not None:
            return False
        if self.search is not None and self.search.may_have_answered:
            return False
        if not self.has_responded or self.has_running_calls:
            return True
        if self.search is not None:
            return self.search.awaits_a_tool
        # Any message may start a task, but only one with some text in it looks like a question.
        has_text = self.question is not None and bool(self.question.sentences())
        return has_text and self.work_goes_on

    def labels(self) -> Labels:
        """Those of its latest stream, or else of its request."""
        streams = () if self.search is None else self.search.streams
        return streams[-1].request.labels if streams else self.origin.labels()

    # The end

    def response_ended(self) -> None:
        self.has_responded, self._early_writes = True, b""
        if self.recording is not None:
            self.recording.response_ended(self)
        if self.search is not None or self._left_at is not None or self._error_type is not None:
            self._end_unless_streams_go_on()

    @guarded("ending a turn")
    def _end_unless_streams_go_on(self) -> None:
        self._responded_at = clock.now()
        search = self.search
        running = [] if search is None else [c for c in search.streams if c.end is None]
        may_be_read = self.is_handed_over or any(call.is_being_read for call in running)
        if search is not None and running and (may_be_read or self.work_goes_on):
            search.response_ended(has_left=self._left_at is not None)
            open_turns.watch(self)
        else:
            self.end()

    def look_around(self, now: float) -> None:
        """The patrol calls this, for what no write or chunk would tell."""
        if (search := self.search) is None:
            return
        search.look_elsewhere()
        if self.has_running_calls:
            self.ask_if_user_is_gone()
        if self.has_responded and now - self._last_activity(now) >= self._quiet_to_end(search):
            self.end()

    def _last_activity(self, now: float) -> float:
        is_answered = self.search is not None and self.search.has_answered
        calls = [c for c in self._calls[-64:] if c.is_streamed or not is_answered]
        return max((call.running_until(now) for call in calls), default=self.arrival)

    def _quiet_to_end(self, search: WordSearch) -> float:
        goes_on = self.is_handed_over or self.work_goes_on
        if goes_on and (search.awaits_a_tool or any(c.end is None for c in search.streams)):
            return _QUIET_WHILE_IT_WORKS
        if search.has_answered or self._left_at is not None:
            return _QUIET_AFTER_THE_ANSWER
        if not goes_on:
            may_be_fetched = search.looks_elsewhere and not search.has_seen_text
            return _QUIET_UNTIL_A_POLL if may_be_fetched else _QUIET_AFTER_THE_ANSWER
        if self.is_handed_over:
            return _QUIET_OF_A_WORKER_AFTER_TEXT if search.has_seen_text else _QUIET_OF_A_WORKER
        return math.inf if self.is_being_handled else _QUIET_WHILE_IT_WORKS

    @guarded("ending a turn")
    def end(self) -> None:
        with self._lock:
            if self.has_ended:
                return
            self.has_ended = True
        open_turns.forget(self)
        calls = [call for call in self._calls if not call.is_duplicate]
        route = self.origin.find_route()
        has_streamed = any(call.is_streamed for call in calls)
        is_marked = self.search is not None and self.search.is_marked
        if has_streamed:
            open_turns.note_asking_route(self.origin)
            routes.note_turn(self.origin.method, route, was_handed_over=self.is_handed_over)
        has_failed = self._error_type is not None and not self._is_refused
        counts = (has_failed or self._left_at is not None) and open_turns.asks(self.origin)
        # A span that has started is the parent of another, and so has to end.
        if has_streamed or is_marked or counts or self._span is not None:
            result = measure(self._ending(route, calls), self._started_search())
            finalizers.run_clear_of_locks(self._report, result, calls)
        # The calls refer back to the turn, which would then wait for the garbage collector.
        self._calls = ()
        if self.recording is not None:
            self.recording.release()
        if self.search is not None:
            self.search.let_go()

    def _ending(self, route: str | None, calls: list[ModelCall]) -> Ending:
        now = clock.now()
        return Ending(
            route=route,
            arrival=self.arrival,
            now=now,
            responded_at=self._responded_at if self.has_responded else now,
            calls=calls,
            has_lost_calls=self._has_lost_calls,
            unclaimed_calls=list(askers.unclaimed_calls.copy()) if self.is_handed_over else [],
            first_byte=self._first_byte(),
            left_at=self._left_at,
            error_type=self._error_type,
            doubted_at=self._doubted_at,
            recording=self.recording,
        )

    def _first_byte(self) -> float | None:
        origin = self.origin
        return origin.first_write_since(self.arrival) if origin.is_socket else self.first_byte

    def _started_span(self) -> Span:
        with self._lock:
            if self._span is None:
                origin = self.origin
                self._start_ns = clock.wall_ns() - round((clock.now() - self.arrival) * 1e9)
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
        labels = self.origin.labels() if result.labels is None else result.labels
        reporting.record_metrics(self.origin.get_pipeline(), result, labels, span)
        reporting.finish_span(span, result, labels, calls, self.arrival, self._start_ns)
        self._span = reporting.ids_of(span)
