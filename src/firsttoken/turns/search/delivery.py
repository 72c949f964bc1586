"""Follows what is written to one user: the first word, and the gaps after it."""

import re

from firsttoken import semconv
from firsttoken.timing import clock
from firsttoken.turns.model_calls import ModelCall
from firsttoken.turns.origins import Origin
from firsttoken.turns.search.budget import Budget
from firsttoken.turns.search.first_word import FirstWordFinder
from firsttoken.turns.search.sightings import Sighting
from firsttoken.turns.search.texts import MOST_BYTES
from firsttoken.turns.search.unpacking import Unpacker
from firsttoken.turns.search.writes import WriteReader

_BUDGET_MICROSECONDS = 6_500
_LONGEST_KEEP_ALIVE = 160
_PING = r"(ping|pong|heartbeat|keep[-_ ]?alive|typing)"
_KEEP_ALIVE = re.compile(
    rf"""\s*(?:$ | event:\s*{_PING}\b | (?:data:\s*)?(?:
        \{{\s*\}}\s*$ | \{{\s*"{_PING}" | \{{\s*"(?:type|event|status|op)"\s*:\s*"{_PING}"
    ) | (?:data:\s*\[?{_PING}\]?\s*$))""",
    re.IGNORECASE | re.VERBOSE,
)
_COMMENTS = re.compile(r"(?::[^\n]*\n|\s)*$")
#: A write that comes sooner than this, and sets no record, is examined only if a gap follows.
_LONGEST_ROUTINE_GAP = 0.25
#: With this many different writes after a model's text, the user has probably been reading it.
_WRITES_OF_AN_ANSWER = 4


def is_keep_alive(write: bytes | str, *, may_be_comment: bool = False) -> bool:
    if len(write) > _LONGEST_KEEP_ALIVE:
        return False
    text = write if isinstance(write, str) else str(write, "latin-1")
    return bool(_KEEP_ALIVE.match(text) or (may_be_comment and _COMMENTS.match(text)))


class Reading:
    """Takes one connection's writes from their bytes to the sightings of an answer."""

    def __init__(self, content_type: str, encoding: str, budget: Budget, is_socket: bool) -> None:
        self.finder = FirstWordFinder()
        self.reader = WriteReader(content_type, is_socket=is_socket)
        self.is_packed = encoding not in ("", "identity")
        self._unpacker = Unpacker() if self.is_packed else None
        self._budget = budget
        #: Later writes cannot change the choice.
        self.is_certain = False

    @classmethod
    def of_response(
        cls, origin: Origin | None, budget: Budget, *, is_unpacked: bool = False
    ) -> "Reading":
        if origin is None:
            return cls("", "", budget, is_socket=False)
        encoding = "" if is_unpacked else origin.header("content-encoding")
        return cls(origin.header("content-type"), encoding, budget, origin.is_socket)

    @property
    def cannot_unpack(self) -> bool:
        return self._unpacker is not None and self._unpacker.has_given_up

    def unpacked(self, write: bytes | str) -> bytes | str:
        if self._unpacker is None:
            return write
        if self._budget.has_run_out:
            self._unpacker.give_up()
        unpacked = self._unpacker.unpack(write)
        self._budget.spend(len(unpacked) / 200)
        return unpacked

    def follow(self, now: float, unpacked: bytes | str, streams: list[ModelCall]) -> None:
        if (
            unpacked
            and self.reader.may_be_text
            and (trails := self.finder.open_trails(streams, now))
        ):
            texts, passed_over = self.reader.texts_in(unpacked, self._budget)
            for trail in trails if passed_over else ():
                trail.wrapped.look_in(now, passed_over, self._budget)
            self.is_certain = self.finder.follow(trails, now, texts, self._budget)


class LaterGaps:
    """Finds the longest gap after the first word. It runs for every write, so it does little."""

    __slots__ = (
        "_before_last",
        "_has_keep_alives",
        "_is_events",
        "_last",
        "_last_write",
        "_routine",
        "_word",
    )

    def __init__(self, word: Sighting, last: float, is_events: bool, has_keep_alives: bool) -> None:
        self._word, self._is_events, self._has_keep_alives = word, is_events, has_keep_alives
        self._last = self._before_last = last
        #: The last write, if that has not been examined.
        self._last_write: bytes | str | None = None
        self._routine = -1.0

    def wrote(self, write: bytes | str | None) -> None:
        now = clock.now()
        if now - self._last <= self._routine and write:
            self._before_last, self._last, self._last_write = self._last, now, write
        elif write:
            self._examine(now, write)

    def _examine(self, now: float, write: bytes | str) -> None:
        word, unexamined, self._last_write = self._word, self._last_write, None
        if unexamined and is_keep_alive(unexamined, may_be_comment=self._is_events):
            self._last, self._has_keep_alives = self._before_last, True
        if is_keep_alive(write, may_be_comment=self._is_events):
            self._has_keep_alives = True
        else:
            word.longest_gap = max(now - self._last, word.longest_gap or 0.0)
            self._last = now
        # A run of keep-alives would pass for words, so where there are any, each write is examined.
        longest = min(word.longest_gap or 0.0, _LONGEST_ROUTINE_GAP)
        self._routine = -1.0 if self._has_keep_alives else longest


class Delivery:
    """What leaves on a turn's own connection. A request with no model call has none."""

    def __init__(self, origin: Origin | None) -> None:
        self.budget = Budget(_BUDGET_MICROSECONDS)
        reading = Reading.of_response(origin, self.budget)
        self._reading: Reading | None = reading
        self._is_events, self._is_packed = reading.reader.is_events, reading.is_packed
        self._may_be_text = reading.reader.may_be_text
        self._first_word: Sighting | None = None
        self._last_write = 0.0
        self._has_missed_writes = self._has_keep_alives = False
        self._writes_after_text: set[int] = set()
        #: Why no first word was found, once the search is over.
        self.unseen_reason = semconv.UNSEEN_NO_MATCH

    @property
    def is_settled(self) -> bool:
        return self._reading is None

    @property
    def has_given_up(self) -> bool:
        """Nothing more can be learned from writes, until another stream begins."""
        is_spent = self._has_missed_writes and self.budget.has_run_out
        return (is_spent or not self._may_be_text) and self.may_have_shown_text

    @property
    def has_written_after_text(self) -> bool:
        return bool(self._writes_after_text)

    @property
    def may_have_shown_text(self) -> bool:
        """Whether the text may have left in a form that we cannot read."""
        return len(self._writes_after_text) >= _WRITES_OF_AN_ANSWER

    def wrote(
        self, now: float, write: bytes | str, streams: list[ModelCall], longest_pause: float
    ) -> None:
        reading = self._reading
        if reading is None:
            if self._first_word is not None:
                self._note_gap(now, write, [self._first_word], longest_pause)
            return
        if not self.budget.has_run_out:
            self._note_gap(now, write, reading.finder.sightings, longest_pause)
        elif self.has_given_up and not self._is_packed:
            return
        unpacked = reading.unpacked(write)
        if not any(call.first_text is not None and call.first_text <= now for call in streams):
            return
        if not self.may_have_shown_text and not self._is_keep_alive(unpacked or write):
            self._writes_after_text.add(hash(repr((unpacked or write)[:256])))
        if not self.budget.allows(min(len(unpacked), MOST_BYTES)):
            if not self._has_missed_writes:
                self._has_missed_writes = bool(reading.finder.open_trails(streams, now))
            return
        reading.follow(now, unpacked, streams)
        self._has_missed_writes |= self.budget.is_empty
        if reading.is_certain:
            self.settle(reading.finder.choose(), streams)

    def stream_began(self, earlier: list[ModelCall]) -> None:
        """If the earlier streams have used up their share of the budget, they are given up."""
        if self._has_missed_writes or self.budget.has_run_out:
            for call in earlier:
                call.answer = None
        self._has_missed_writes = False
        self.budget.renew()

    def later_gaps(self) -> "LaterGaps | None":
        """Takes over the writes of a response once the search is settled."""
        if self._first_word is None or self._is_packed:
            return None
        return LaterGaps(self._first_word, self._last_write, self._is_events, self._has_keep_alives)

    def _is_keep_alive(self, write: bytes | str) -> bool:
        return is_keep_alive(write, may_be_comment=self._is_events)

    def _note_gap(
        self, now: float, write: bytes | str, sightings: list[Sighting], longest_pause: float
    ) -> None:
        # In a compressed body, a keep-alive could not be told from a word.
        if self._is_packed or not write:
            return
        if self._is_keep_alive(write):
            self._has_keep_alives = True
            return
        gap = now - self._last_write
        if gap <= longest_pause or not sightings:
            self._last_write = now
            for sighting in sightings:
                if sighting.longest_gap is None or gap > sighting.longest_gap:
                    sighting.longest_gap = gap

    def settle(self, first_word: Sighting | None, streams: list[ModelCall]) -> None:
        """Stop looking, and let go of all the text that was held for it."""
        self._first_word, self._reading = first_word, None
        for call in streams:
            call.answer = None

    def mark_first_word(self, first_word: Sighting, streams: list[ModelCall]) -> None:
        self._last_write = first_word.at
        self.settle(first_word, streams)

    def likeliest_word(self, *, was_cut_short: bool = False) -> Sighting | None:
        """The first word, if nothing more is written."""
        reading = self._reading
        word = reading.finder.choose(was_cut_short=was_cut_short) if reading else self._first_word
        if word is not None and reading is not None and self._has_missed_writes:
            word.longest_gap = None
            return word if word.is_streamed else None  # A whole text may have been an aside.
        return None if word is None or word.was_reasoning else word

    def first_word(self, streams: list[ModelCall], *, was_cut_short: bool) -> Sighting | None:
        word = self.likeliest_word(was_cut_short=was_cut_short)
        if (reading := self._reading) is not None:
            self.unseen_reason = self._reason(reading)
            self.settle(word, streams)
        return word

    def _reason(self, reading: Reading) -> str:
        if reading.reader.has_met_no_text:
            return semconv.UNSEEN_NOT_TEXT
        if self._has_missed_writes:
            return semconv.UNSEEN_TOO_MUCH
        if reading.cannot_unpack:
            return semconv.UNSEEN_ENCODING
        return semconv.UNSEEN_AMBIGUOUS if reading.finder.is_torn else semconv.UNSEEN_NO_MATCH
