"""Tells which write held the first word, by following the start of each answer through the writes.

A write that begins like an answer is only a sighting: a status or an echoed question can do that
too. The sighting that the following writes carry furthest is the first word.
"""

import math
from typing import TYPE_CHECKING

from firsttoken.turns.answers import Answer, Beginning, shared_length
from firsttoken.turns.writes import Place, Texts, is_named_as_answer

if TYPE_CHECKING:
    from firsttoken.turns.model_calls import ModelCall

#: One write has to show this many characters of a text, and several writes together this many.
_ENOUGH_AT_ONCE = 32
_ENOUGH_IN_PIECES = 12
_MOST_SIGHTINGS_OF_A_TEXT = 8


class Sighting:
    """A write that may have held the first word, and how the writes after it went on."""

    def __init__(self, at: float, call: "ModelCall | None", place: Place = ()) -> None:
        self.at, self.call, self.place = at, call, place
        #: The longest silence between the writes since this one.
        self.longest_gap: float | None = None
        #: How many characters of the text have been seen.
        self.shown = 0
        #: The later writes that held the next piece, and those that held all of it so far.
        self.pieces = self.repeats = 0
        #: It held all that the model had said by then.
        self.was_up_to_date = False
        #: A later piece has come in the same place.
        self.goes_on_in_place = False
        #: Other text has come in the same place since.
        self.is_interrupted = False

    @property
    def was_reasoning(self) -> bool:
        """Only later did it turn out that the model's text had not begun yet."""
        return self.call is not None and (self.call.first_text or math.inf) > self.at

    @property
    def is_streamed(self) -> bool:
        return self.pieces > 0 or self.repeats > 1

    @property
    def is_named(self) -> bool:
        return is_named_as_answer(self.place)

    @property
    def is_spoken(self) -> bool:
        """A program streams only what is for the user, and so is a remark before a tool call."""
        return self.is_streamed or (self.call is not None and self.call.has_tool_calls)


class FirstWordFinder:
    def __init__(self) -> None:
        self._trails: dict[Beginning, _Trail] = {}

    @property
    def sightings(self) -> list[Sighting]:
        return [sighting for trail in self._trails.values() for sighting in trail.sightings]

    def open_trails(self, calls: "list[ModelCall]") -> "list[_Trail]":
        """The texts of these calls that a write could still show more of."""
        trails = {
            beginning: self._trails.get(beginning) or _Trail(call, answer, beginning)
            for call in calls
            if (answer := call.answer) is not None
            for beginning in answer.beginnings
            if beginning.text
        }
        self._trails = {old: trail for old, trail in self._trails.items() if trail.sightings}
        self._trails.update(trails)
        return [trail for trail in trails.values() if not trail.is_finished]

    def follow(self, trails: "list[_Trail]", now: float, texts: Texts) -> bool:
        """Returns true once later writes cannot change the choice."""
        for trail in trails:
            trail.follow(now, texts)
        return any(trail.is_certain for trail in trails)

    def choose(self, *, was_cut_short: bool = False) -> Sighting | None:
        """The first word; None if none was seen, or if two sightings are equally likely."""
        best = (trail.best(was_cut_short) for trail in self._trails.values())
        found = sorted((each for each in best if each and not _is_aside(each)), key=_earliness)
        if not found:
            return None
        first = max(found, key=lambda each: (each.is_named, each.is_spoken))
        rivals = [each for each in found if each.at != first.at and each.call is not first.call]
        if not first.is_spoken and any(s.is_spoken or s.is_named == first.is_named for s in rivals):
            return None
        return first


def _is_aside(sighting: Sighting) -> bool:
    """A hidden call's output, such as a rewritten question, may be quoted once on the way."""
    is_followed = sighting.call is not None and sighting.call.is_followed
    return is_followed and not sighting.is_spoken and not sighting.is_named


def _earliness(sighting: Sighting) -> tuple[float, int, float]:
    """Where one write fits two calls, it is that of the one it fits further, or else the later."""
    return sighting.at, -sighting.shown, -(sighting.call.start if sighting.call else 0.0)


class _Trail:
    """The sightings of one text."""

    def __init__(self, call: "ModelCall", answer: Answer, beginning: Beginning) -> None:
        self._call, self._answer, self._beginning = call, answer, beginning
        self.sightings: list[Sighting] = []

    def _shows_all(self, sighting: Sighting) -> bool:
        beginning = self._beginning
        return sighting.shown == len(beginning.text) and (beginning.is_whole or beginning.is_full)

    @property
    def is_finished(self) -> bool:
        return any(self._shows_all(sighting) for sighting in self.sightings)

    @property
    def is_certain(self) -> bool:
        best = self.best(was_cut_short=False)
        if best is None or not best.is_streamed:
            return False
        return best.shown >= _ENOUGH_AT_ONCE or self._shows_all(best)

    def best(self, was_cut_short: bool) -> Sighting | None:
        believable = [each for each in self.sightings if self._is_believable(each, was_cut_short)]
        return max(believable, key=_progress, default=None)

    def _is_believable(self, sighting: Sighting, was_cut_short: bool) -> bool:
        if sighting.was_reasoning:
            return False
        if sighting.repeats == 1 and not sighting.pieces and not sighting.was_up_to_date:
            return False  # A short status, and then the answer in one write, look like this.
        if sighting.shown == len(self._beginning.text):
            return True
        if sighting.shown <= self._answer.shared_with_reasoning(self._beginning):
            return False
        if was_cut_short and not sighting.is_interrupted:
            return sighting.was_up_to_date or sighting.is_streamed or sighting.shown > 3
        return sighting.shown >= (_ENOUGH_IN_PIECES if sighting.is_streamed else _ENOUGH_AT_ONCE)

    def follow(self, now: float, texts: Texts) -> None:
        simplify = self._beginning.simplify
        values = {place: list(filter(None, map(simplify, each))) for place, each in texts.items()}
        from_start = {place: self._reach(each, 0) for place, each in values.items() if each}
        has_gone_on = False
        for sighting in self.sightings:
            onward = {place: self._reach(each, sighting.shown) for place, each in values.items()}
            reach = max(onward.values(), default=0)
            again = from_start.get(sighting.place)
            if again and again > sighting.shown and not sighting.is_interrupted and again >= reach:
                sighting.shown, sighting.repeats = again, sighting.repeats + 1
            elif reach > sighting.shown:
                sighting.shown, sighting.pieces, has_gone_on = reach, sighting.pieces + 1, True
                sighting.goes_on_in_place |= onward.get(sighting.place) == reach
            elif again == 0:
                sighting.is_interrupted = True
        if not has_gone_on and any(from_start.values()):
            place = max(from_start, key=lambda each: (from_start[each], is_named_as_answer(each)))
            sighting = Sighting(now, self._call, place)
            sighting.shown = from_start[place]
            sighting.was_up_to_date = sighting.shown == len(self._beginning.text)
            self.sightings[_MOST_SIGHTINGS_OF_A_TEXT - 1 :] = [sighting]

    def _reach(self, values: list[str], start: int) -> int:
        """How far into the text a run of consecutive values leads, from `start`."""
        text, furthest = self._beginning.text, start
        for first, value in enumerate(values):
            if value[0] == text[start : start + 1]:
                furthest = max(furthest, self._run(values[first : first + len(text)], start))
                if furthest == len(text):
                    break
        return furthest

    def _run(self, values: list[str], start: int) -> int:
        beginning, position = self._beginning, start
        for value in values:
            rest = beginning.text[position:]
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
