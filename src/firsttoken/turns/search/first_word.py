"""Tells which write held the first word, by following the start of each answer through the writes.

A write that begins like an answer is only a sighting: a status or an echoed question can do that
too. The sighting that the following writes carry furthest is the first word.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from firsttoken.turns.search.answers import Beginning, first_character
from firsttoken.turns.search.budget import PRICE_OF_A_TRAIL, PRICE_OF_A_VALUE, Budget
from firsttoken.turns.search.place_names import Place
from firsttoken.turns.search.sightings import Sighting
from firsttoken.turns.search.texts import Texts
from firsttoken.turns.search.trails import Trail, Values

if TYPE_CHECKING:
    from firsttoken.turns.model_calls import ModelCall


class FirstWordFinder:
    def __init__(self) -> None:
        self._trails: dict[Beginning, Trail] = {}
        #: The last choice found the answer, but could not tell which write began it.
        self.is_torn = False
        #: A text that is leaving piece by piece. While it goes on so, no other form is looked for.
        self._leader: Trail | None = None

    @property
    def sightings(self) -> list[Sighting]:
        return [sighting for trail in self._trails.values() for sighting in trail.sightings]

    def open_trails(self, calls: "list[ModelCall]", now: float) -> list[Trail]:
        """The texts of these calls that a write could still show more of."""
        trails = {
            beginning: self._trails.get(beginning) or Trail(call, answer, beginning)
            for call in calls
            if (answer := call.answer) is not None and (call.first_text or now) <= now
            for beginning in answer.beginnings
            if beginning.text
        }
        begun = {old: trail for old, trail in self._trails.items() if trail.has_begun}
        self._trails = begun | trails  # Never changed in place: our own threads read it too.
        return [trail for trail in trails.values() if not trail.is_finished]

    def follow(self, trails: list[Trail], now: float, texts: Texts, budget: Budget) -> bool:
        """Returns true once later writes cannot change the choice."""
        leader = self._leader
        is_alone = leader is not None and leader.call is trails[0].call is trails[-1].call
        if leader is not None and is_alone and leader.goes_on_with(texts):
            budget.spend(PRICE_OF_A_TRAIL)
            return leader.is_certain
        count = sum(map(len, texts.values()))
        in_each_form: dict[Callable[[str], str], dict[Place, Values]] = {}
        for trail in reversed(trails):
            if (values := in_each_form.get(trail.simplify)) is None:
                values = in_each_form[trail.simplify] = _values_of(texts, trail.simplify)
            budget.spend(PRICE_OF_A_TRAIL + PRICE_OF_A_VALUE * count * (1 + len(trail.sightings)))
            trail.follow(now, values, budget)
            if budget.is_empty:
                break
        self._leader = next((trail for trail in trails if trail.is_relayed), None)
        return any(trail.is_certain for trail in trails)

    def choose(self, *, was_cut_short: bool = False) -> Sighting | None:
        """The first word; None if none was seen, or if two sightings are equally likely."""
        best = (trail.best(was_cut_short) for trail in self._trails.values())
        found = sorted((each for each in best if each and not _is_aside(each)), key=_earliness)
        self.is_torn = any(trail.has_had_pieces for trail in self._trails.values())
        if not found:
            return None
        first = max(found, key=lambda each: (each.is_named, each.is_spoken))
        rivals = [each for each in found if each.at != first.at and each.call is not first.call]
        if not first.is_spoken and any(s.is_spoken or s.is_named == first.is_named for s in rivals):
            self.is_torn = True
            return None
        # A whole copy that follows the pieces of its own text is not where the answer began.
        trails = (trail for trail in self._trails.values() if trail.call is first.call)
        if not first.is_streamed and any(trail.had_pieces_before(first.at) for trail in trails):
            return None
        return first


def _values_of(texts: Texts, simplify: Callable[[str], str]) -> dict[Place, Values]:
    return {
        place: [(first, text) for text in each if (first := first_character(simplify, text))]
        for place, each in texts.items()
    }


def _is_aside(sighting: Sighting) -> bool:
    """A hidden call's output, such as a rewritten question, may be quoted once on the way."""
    is_followed = sighting.call is not None and sighting.call.is_followed
    return is_followed and not sighting.is_spoken and not sighting.is_named


def _earliness(sighting: Sighting) -> tuple[float, int, float]:
    """Where one write fits two calls, it is that of the one it fits further, or else the later."""
    return sighting.at, -sighting.shown, -(sighting.call.start if sighting.call else 0.0)
