"""How much of a group's waits each function accounts for, from the steps of its turns."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firsttoken import semconv
from firsttoken.report.steps import Place, steps_in

Column = NDArray[Any]
PROGRAM, DELIVERY = "program", "delivery"
#: The parts of a turn's wait that steps divide.
PARTS = (PROGRAM, DELIVERY)


@dataclass(frozen=True)
class StepTime:
    place: Place
    part: str
    seconds: float
    #: How many of the group's turns have this step.
    turns: int

    def record(self) -> dict[str, Any]:
        figures = {"part": self.part, "seconds": round(self.seconds, 6), "turns": self.turns}
        return self.place.record() | figures


class StepTimes:
    def __init__(self, turns: Iterable[tuple[str, float]]) -> None:
        """For each turn, its `steps` and the seconds until the model's first text."""
        self._seconds: dict[tuple[str, ...], dict[int, float]] = defaultdict(dict)
        spent: dict[tuple[str, ...], dict[Place, float]] = defaultdict(dict)
        for turn, (column, first_text) in enumerate(turns):
            for step in steps_in(column):
                part = DELIVERY if step.start + step.seconds / 2 > first_text else PROGRAM
                key, place = _key(part, step.place), step.place
                self._seconds[key][turn] = self._seconds[key].get(turn, 0) + step.seconds
                spent[key][place] = spent[key].get(place, 0) + step.seconds
        # A function's steps are told as one, at the line where most of their time went.
        self._places = {key: max(at, key=at.__getitem__) for key, at in spent.items()}

    def __bool__(self) -> bool:
        return bool(self._seconds)

    def weighted(self, weights: Column, parts: Collection[str] = PARTS) -> list[StepTime]:
        """Each function's seconds, summed over the turns with these weights. The largest first."""
        found = [
            StepTime(
                self._places[key],
                key[0],
                float(np.dot(weights[list(by_turn)], list(by_turn.values()))),
                len(by_turn),
            )
            for key, by_turn in self._seconds.items()
            if key[0] in parts
        ]
        return sorted(found, key=lambda each: (-round(each.seconds, 9), each.place))

    def by_function(self, weights: Column) -> dict[str, float]:
        totals: dict[str, float] = defaultdict(float)
        for each in self.weighted(weights):
            totals[each.place.name] += each.seconds
        return dict(totals)


def _key(part: str, place: Place) -> tuple[str, ...]:
    # A function's waits for a database and for an API have different remedies.
    library = place.library if place.state == semconv.STATE_WAITING else ""
    return part, place.name, place.state, library
