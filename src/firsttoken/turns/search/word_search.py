"""The search for one turn's first word: on its own connection, and elsewhere if that is silent."""

import math

from firsttoken import semconv
from firsttoken.timing import clock
from firsttoken.turns.model_calls import ModelCall, StreamedCall
from firsttoken.turns.origins import Origin
from firsttoken.turns.search.delivery import Delivery
from firsttoken.turns.search.elsewhere import Search
from firsttoken.turns.search.sightings import Sighting
from firsttoken.turns.search.twins import Opening

_MOST_ANSWERS = 8
#: After its stream has ended, an answer may still be written to another connection for this long.
_LAG_ELSEWHERE_SECONDS = 0.25
#: A collected body that is returned this soon after its first word has left with it.
_AT_ONCE_SECONDS = 0.02


class WordSearch:
    def __init__(self, origin: Origin, early_writes: bytes) -> None:
        self._origin, self._early_writes = origin, early_writes
        #: The latest streams, whose text may yet be the first word.
        self.streams: list[StreamedCall] = []
        #: Made at the first write, when the response's headers are known.
        self.delivery: Delivery | None = None
        self._elsewhere: Search | None = None
        self._openings: list[Opening] = []
        self._token = object()
        self.is_marked = False
        self.unseen_reason = semconv.UNSEEN_NO_MATCH

    @property
    def _calls(self) -> list[ModelCall]:
        return self.streams  # type: ignore[return-value]

    # The models' side

    def add(self, streamed: StreamedCall) -> None:
        if self.is_settled:
            streamed.answer = None
        for earlier in self.streams:
            earlier.is_followed |= earlier.end is not None
        for older in self.streams[: 1 - _MOST_ANSWERS]:
            older.answer = None
        if self.delivery is not None:
            self.delivery.stream_began(self._calls)
        self.streams = [*self.streams[1 - _MOST_ANSWERS :], streamed]

    def text_began(self, call: StreamedCall, *, has_responded: bool) -> None:
        origin = self._origin
        call.opening = Opening(call.first_text or clock.now(), self._token, id(origin))
        self._openings.append(call.opening)
        if origin.may_answer_elsewhere and (has_responded or not origin.has_begun_response):
            self._begin_elsewhere(call.first_text or clock.now())

    def response_ended(self, *, has_left: bool) -> None:
        """Text that was not in the response may leave elsewhere from now on."""
        has_text = any(call.has_text for call in self.streams)
        if has_text and not has_left and self._origin.may_answer_elsewhere:
            self._begin_elsewhere(clock.now())

    def _begin_elsewhere(self, since: float) -> None:
        if self.is_settled:
            return
        if self._elsewhere is None:
            self._elsewhere = Search(self._origin, since)
        else:
            self._elsewhere.resume()

    # The user's side

    def wrote(self, now: float, write: bytes | str, longest_pause: float) -> None:
        delivery = self.delivery or self._started_delivery()
        delivery.wrote(now, write, self._calls, longest_pause)
        if self._elsewhere is not None and delivery.is_settled:
            self._elsewhere.stop()
            self._elsewhere = None

    def _started_delivery(self) -> Delivery:
        if self.delivery is None:
            self.delivery = Delivery(self._origin)
            self.delivery.wrote(0.0, self._early_writes, [], math.inf)
            self._early_writes = b""
        return self.delivery

    def look_elsewhere(self) -> None:
        if (elsewhere := self._elsewhere) is not None:
            elsewhere.go_on(self._calls)
            for call in self.streams if elsewhere.is_certain else ():
                call.answer = None

    def mark_first_word(self) -> None:
        if not self.is_marked:
            self.is_marked = True
            call = next((c for c in reversed(self.streams) if c.has_text), None)
            self._started_delivery().mark_first_word(Sighting(clock.now(), call), self._calls)
            self._stop_looking_elsewhere()

    def give_up(self) -> None:
        if not self.is_settled:
            self.delivery = Delivery(None)
            self.delivery.settle(None, self._calls)
            self._stop_looking_elsewhere()

    def _stop_looking_elsewhere(self) -> None:
        elsewhere, self._elsewhere = self._elsewhere, None
        if elsewhere is not None:
            elsewhere.stop()

    # How far it has come

    @property
    def is_settled(self) -> bool:
        """Later writes cannot change the result."""
        is_settled_here = self.delivery is not None and self.delivery.is_settled
        return is_settled_here or (self._elsewhere is not None and self._elsewhere.is_certain)

    @property
    def reads_writes(self) -> bool:
        delivery = self.delivery
        return delivery is None or not (delivery.is_settled or delivery.has_given_up)

    @property
    def looks_elsewhere(self) -> bool:
        return self._elsewhere is not None and self._elsewhere.is_looking

    def _likeliest_word(self) -> Sighting | None:
        here = None if self.delivery is None else self.delivery.likeliest_word()
        return here or (None if self._elsewhere is None else self._elsewhere.first_word())

    @property
    def has_answered(self) -> bool:
        """A whole text in one write is not enough, since it may be a hidden call's."""
        return self.is_settled or bool((word := self._likeliest_word()) and word.is_streamed)

    @property
    def has_seen_text(self) -> bool:
        return self._likeliest_word() is not None

    @property
    def may_have_shown_text(self) -> bool:
        """Whether the text may have left in a form that we cannot read."""
        return self.delivery is not None and self.delivery.may_have_shown_text

    @property
    def may_have_answered(self) -> bool:
        return self.is_settled or self.may_have_shown_text or self.has_seen_text

    @property
    def holds_text_back(self) -> bool:
        has_written = self.delivery is not None and self.delivery.has_written_after_text
        return not has_written and any(call.has_text for call in self.streams)

    @property
    def awaits_a_tool(self) -> bool:
        return any(call.has_tool_calls for call in self.streams[-1:])

    # The end

    def first_word(self, now: float, *, was_cut_short: bool) -> Sighting | None:
        """Ends the search. With no word, `unseen_reason` says why."""
        if (elsewhere := self._elsewhere) is not None:
            elsewhere.go_on(self._calls, is_last_look=True)
        there = None if elsewhere is None else elsewhere.first_word()
        here = self._started_delivery().first_word(self._calls, was_cut_short=was_cut_short)
        self.unseen_reason = self._started_delivery().unseen_reason
        word = here or there
        for call in self.streams:
            if call.opening is not None:
                call.opening.until = max(call.running_until(now), word.at) if word else now
        if self.is_marked or word is None:
            if elsewhere is not None and elsewhere.has_given_up and not self.may_have_shown_text:
                self.unseen_reason = semconv.UNSEEN_TOO_MUCH
            return word
        if self._is_in_doubt(word, here, there):
            self.unseen_reason = semconv.UNSEEN_AMBIGUOUS
            return None
        if word is here and self._origin.is_buffered() and now - word.at > _AT_ONCE_SECONDS:
            self.unseen_reason = semconv.UNSEEN_BUFFERED
            return None
        return word

    def _is_in_doubt(self, word: Sighting, here: Sighting | None, there: Sighting | None) -> bool:
        if (opening := getattr(word.call, "opening", None)) is None:
            return False
        if here is None:
            # A late copy of an answer that is over would not come in pieces.
            lag = 0.0 if word.pieces else _LAG_ELSEWHERE_SECONDS
            return bool(opening.has_twin(word.at, lag, on_same_socket=False))
        if self._origin.is_socket:
            return bool(opening.has_twin(word.at, 0.0, on_same_socket=True))
        # It was streamed to somebody before its own response gave it whole. That may be the user.
        is_rival = there is not None and there.is_streamed and there.at < here.at
        if there is None or not is_rival or here.is_streamed:
            return False
        return not opening.has_twin(there.at, _LAG_ELSEWHERE_SECONDS, on_same_socket=False)

    def let_go(self) -> None:
        self._stop_looking_elsewhere()
        now = clock.now()
        for opening in self._openings:
            opening.until = min(opening.until, now)
        if self.delivery is not None and not self.delivery.is_settled:
            self.delivery.settle(None, self._calls)
        for call in self.streams:
            call.answer = None
        self.streams, self._openings = [], []
