"""The gauges of the users who wait for a first word now. They are worked out at each collection."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from opentelemetry.metrics import CallbackOptions, Meter, Observation

from firsttoken import semconv
from firsttoken.guard import guarded
from firsttoken.telemetry.instruments import Pairs
from firsttoken.timing import clock
from firsttoken.turns import open_turns

if TYPE_CHECKING:
    from firsttoken.turns.turn import Turn


class TurnGauges:
    def __init__(self, meter: Meter, series_of: "Callable[[Turn], Pairs | None]") -> None:
        """`series_of` gives a turn's attributes, or None if its metrics go to another meter."""
        self._series_of = series_of
        #: A series in which nobody waits reports zero, so that an alert on it resolves.
        self.known: set[Pairs] = set()
        meter.create_observable_up_down_counter(
            semconv.METRIC_TURNS_OPEN,
            [self._observe_open],
            "{turn}",
            "Requests that wait for their first word now",
        )
        meter.create_observable_gauge(
            semconv.METRIC_TURNS_LONGEST_WAIT,
            [self._observe_longest_wait],
            "s",
            "The age of the oldest request that waits for its first word",
        )

    @guarded("counting open turns")
    def _ages(self) -> list[tuple[Pairs, float]]:
        found = [
            (series, clock.now() - turn.arrival)
            for turn in open_turns.waiting()
            if (series := self._series_of(turn))
        ]
        self.known.update(series for series, _ in found)
        return found

    def _observe_open(self, _: CallbackOptions) -> Iterable[Observation]:
        if (ages := self._ages()) is None:
            return []
        counts = Counter(series for series, _ in ages)
        return [Observation(counts[series], dict(series)) for series in self.known.copy()]

    def _observe_longest_wait(self, _: CallbackOptions) -> Iterable[Observation]:
        if (ages := self._ages()) is None:
            return []
        longest = dict.fromkeys(self.known.copy(), 0.0)
        for series, age in ages:
            longest[series] = max(age, longest.get(series, 0.0))
        return [Observation(age, dict(series)) for series, age in longest.items()]
