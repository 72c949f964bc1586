"""Follows one text through the writes, which may hold its next piece or all of it so far."""

import math
from typing import TYPE_CHECKING

from firsttoken.turns.search.answers import Answer, Beginning, shared_length
from firsttoken.turns.search.budget import Budget
from firsttoken.turns.search.place_names import AFTER_A_LABEL, Place, is_named_as_answer
from firsttoken.turns.search.sightings import Sighting
from firsttoken.turns.search.texts import Texts
from firsttoken.turns.search.wrapped_pieces import WrappedPieces

if TYPE_CHECKING:
    from firsttoken.turns.model_calls import ModelCall

#: One write has to show this many characters of a text, and several writes together this many.
_ENOUGH_AT_ONCE = 32
_ENOUGH_IN_PIECES = 12
_MOST_SIGHTINGS_OF_A_TEXT = 8
#: Between an answer's pieces a few other writes may come in the same place, but not most of them.
_OTHER_WRITES, _OTHER_WRITES_A_PIECE = 3, 2

#: The first character of a value as it is compared, and the value as it was written.
Values = list[tuple[str, str]]


class Trail:
    """The sightings of one text."""

    def __init__(self, call: "ModelCall", answer: Answer, beginning: Beginning) -> None:
        self.call, self._answer, self._beginning = call, answer, beginning
        self.simplify = beginning.simplify
        self.sightings: list[Sighting] = []
        #: Pieces from anywhere in the text, as leave when a filter takes something out of it.
        self._pieces_start = self._pieces_end = self._pieces = 0
        self._was_streamed_at = math.inf
        self.wrapped = WrappedPieces(answer, beginning)

    @property
    def has_begun(self) -> bool:
        return bool(self.sightings or self._pieces)

    @property
    def has_had_pieces(self) -> bool:
        return self._was_streamed_at < math.inf

    def had_pieces_before(self, moment: float) -> bool:
        return min(self._was_streamed_at, self.wrapped.noticed_at) < moment

    def _shows_all(self, sighting: Sighting) -> bool:
        beginning = self._beginning
        return sighting.shown == len(beginning.text) and (beginning.is_whole or beginning.is_full)

    @property
    def is_finished(self) -> bool:
        beginning = self._beginning
        return (beginning.is_whole or beginning.is_full) and any(
            map(self._shows_all, self.sightings)
        )

    @property
    def is_relayed(self) -> bool:
        return len(self.sightings) == 1 and not self.sightings[0].is_interrupted

    def goes_on_with(self, texts: Texts) -> bool:
        """The short way for the usual write, which holds the next piece and nothing else."""
        sighting = self.sightings[0]
        values = texts.get(sighting.place, ())
        if len(values) != 1 or not (piece := self.simplify(values[0])):
            return False
        text = self._beginning.text
        if not text.startswith(piece, sighting.shown) or text.startswith(piece):
            return False
        sighting.shown += len(piece)
        sighting.pieces += 1
        sighting.goes_on_in_place = True
        if sighting.pieces > 1 and sighting.shown >= _ENOUGH_IN_PIECES:
            self._was_streamed_at = min(self._was_streamed_at, sighting.at)
        return True

    @property
    def is_certain(self) -> bool:
        beginning = self._beginning
        if len(beginning.text) < _ENOUGH_AT_ONCE and not (beginning.is_whole or beginning.is_full):
            return False
        best = self.best(was_cut_short=False)
        if best is None or not best.is_streamed:
            return False
        return best.shown >= _ENOUGH_AT_ONCE or self._shows_all(best)

    def best(self, was_cut_short: bool) -> Sighting | None:
        believable = [each for each in self.sightings if self._is_believable(each, was_cut_short)]
        for each in believable:
            each.is_telling = each.shown >= _ENOUGH_AT_ONCE or self._shows_all(each)
        best = max(believable, key=_progress, default=None)
        if best is not None and not best.is_streamed and self.had_pieces_before(best.at):
            # The answer's start was streamed as it is, and then a filter changed something.
            return max((each for each in believable if each.pieces), key=_progress, default=best)
        return best

    def _is_believable(self, sighting: Sighting, was_cut_short: bool) -> bool:
        if sighting.was_reasoning:
            return False
        if AFTER_A_LABEL in sighting.place and not sighting.is_streamed:
            return False  # It may be quoted, as in "Topic: ...".
        if sighting.repeats == 1 and not sighting.pieces and sighting.may_be_chance:
            return False  # A short status, and then the answer in one write, look like this.
        if sighting.shown == len(self._beginning.text):
            return True
        if sighting.shown <= self._answer.shared_with_reasoning(self._beginning):
            return False
        if was_cut_short and not sighting.is_interrupted:
            return sighting.was_up_to_date or sighting.is_streamed or sighting.shown > 3
        return sighting.shown >= (_ENOUGH_IN_PIECES if sighting.is_streamed else _ENOUGH_AT_ONCE)

    def follow(self, now: float, values: dict[Place, Values], budget: Budget) -> None:
        from_start = {place: self._reach(each, 0, budget) for place, each in values.items() if each}
        if self.sightings and from_start:
            self.sightings[-1].follow_to_another_place(from_start)
        has_gone_on = False
        for sighting in self.sightings:
            # Stray letters of another text would add up to any answer in the end.
            if sighting.other_writes <= _OTHER_WRITES + _OTHER_WRITES_A_PIECE * sighting.followers:
                has_gone_on |= self._carry_on(sighting, values, from_start, budget)
        if not has_gone_on and any(from_start.values()):
            place = max(from_start, key=lambda each: (from_start[each], is_named_as_answer(each)))
            sighting = Sighting(now, self.call, place, from_start[place])
            sighting.was_up_to_date = sighting.shown >= self._answer.length_at(now, self._beginning)
            self.sightings[_MOST_SIGHTINGS_OF_A_TEXT - 1 :] = [sighting]
        if not self.has_had_pieces:
            self._look_for_a_piece(now, values)
            if not any(from_start.values()):
                self.wrapped.look_in(now, (v for each in values.values() for _, v in each), budget)

    def _carry_on(
        self,
        sighting: Sighting,
        values: dict[Place, Values],
        from_start: dict[Place, int],
        budget: Budget,
    ) -> bool:
        """Returns whether the write held the next piece after this sighting."""
        shown, updates = sighting.shown, sighting.place_of_updates
        onward = {place: self._reach(each, shown, budget) for place, each in values.items()}
        reach = max(onward.values(), default=0)
        again = None if updates is None else from_start.get(updates)
        if again and again > shown and again >= reach:
            sighting.shown, sighting.repeats = again, sighting.repeats + 1
        elif reach > shown:
            sighting.shown, sighting.pieces = reach, sighting.pieces + 1
            sighting.goes_on_in_place |= onward.get(sighting.place) == reach
            return True
        elif from_start.get(sighting.place if updates is None else updates) == 0:
            sighting.is_interrupted = True
            sighting.other_writes += 1
        if updates is not None and again is not None and again < shown and not sighting.followers:
            is_another_text = again > 0 or self._begins_alike(values[updates], shown)
            sighting.place_of_updates = None if is_another_text else updates
        return False

    def _begins_alike(self, values: Values, shown: int) -> bool:
        """Whether another text begins with what has been shown, and so may be what was seen."""
        start = self._beginning.text[:shown]
        alike = (text for first, text in values if first == start[0])
        return any(self.simplify(text[: 4 * shown + 8]).startswith(start) for text in alike)

    def _look_for_a_piece(self, now: float, values: dict[Place, Values]) -> None:
        text = self._beginning.text
        for each in values.values():
            for _, value in each[:2]:
                piece = self.simplify(value[: 2 * len(text)])
                at = text.find(piece, max(self._pieces_start, self._pieces_end - len(piece) + 1))
                if at < 0 or len(piece) < 2 or len(piece) == len(text) > _ENOUGH_AT_ONCE:
                    continue
                if not self._pieces or at > self._pieces_end + _ENOUGH_AT_ONCE:
                    self._pieces_start, self._pieces = at, 0
                self._pieces_end, self._pieces = at + len(piece), self._pieces + 1
                length = self._pieces_end - self._pieces_start
                is_enough = length >= _ENOUGH_IN_PIECES * (1 if self._pieces > 2 else 2)
                is_reasoning = self._pieces_end <= self._answer.shared_with_reasoning(
                    self._beginning
                )
                if self._pieces > 1 and is_enough and not is_reasoning:
                    self._was_streamed_at = now
                return

    def _reach(self, values: Values, start: int, budget: Budget) -> int:
        """How far into the text a run of consecutive values leads, from `start`."""
        text, furthest = self._beginning.text, start
        wanted = text[start : start + 1]
        for first, (character, _) in enumerate(values):
            if character == wanted and not budget.is_empty:
                run = values[first : first + len(text)]
                furthest = max(furthest, self._run(run, start, budget))
                if furthest == len(text):
                    break
        return furthest

    def _run(self, values: Values, start: int, budget: Budget) -> int:
        beginning, position = self._beginning, start
        for _, written in values:
            budget.spend(2 + len(written) / 20)
            value, rest = self.simplify(written), beginning.text[position:]
            if not rest.startswith(value):
                # The program may add to the answer's end, or change something later in it.
                end = position + shared_length(rest, value)
                is_all = end == len(beginning.text) and (
                    beginning.is_full or (beginning.is_whole and end >= _ENOUGH_IN_PIECES)
                )
                return end if is_all or end - start >= _ENOUGH_AT_ONCE else position
            position += len(value)
        return position


def _progress(sighting: Sighting) -> tuple[int, int, bool, bool, float]:
    # An answer that leaves in pieces begins only once, so an earlier beginning was something else.
    order = sighting.at if sighting.pieces else -sighting.at
    return sighting.shown, sighting.pieces, sighting.goes_on_in_place, sighting.is_named, order
