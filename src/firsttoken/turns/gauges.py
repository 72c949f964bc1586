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
from firsttoken.turns.steps.summary import stuck_in

if TYPE_CHECKING:
    from firsttoken.turns.turn import Turn


class TurnGauges:
    def __init__(
        self,
        meter: Meter,
        series_of: "Callable[[Turn], Pairs | None]",
        admit_function: Callable[[object, str], str],
    ) -> None:
        """`series_of` gives a turn's attributes, or None if its metrics go to another meter."""
        self._series_of, self._admit_function = series_of, admit_function
        #: A series in which nobody waits reports zero, so that an alert on it resolves.
        self.known: set[Pairs] = set()
        #: Those that also name a function in which turns have been stuck.
        self.known_with_function: set[Pairs] = set()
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
    def _waiting(self) -> "list[tuple[Pairs, Turn]]":
        found = [(s, turn) for turn in open_turns.waiting() if (s := self._series_of(turn))]
        self.known.update(series for series, _ in found)
        return found

    @guarded("finding where a turn is")
    def _with_function(self, series: Pairs, turn: "Turn") -> Pairs | None:
        since = clock.now() - turn.origin.get_pipeline().settings.stall_seconds
        if (function := stuck_in(turn.recording, since)) is None:
            return None
        function = self._admit_function(dict(series).get(semconv.HTTP_ROUTE), function)
        self.known_with_function.add(series := (*series, (semconv.CODE_FUNCTION_NAME, function)))
        return series

    def _observe_open(self, _: CallbackOptions) -> Iterable[Observation]:
        if (waiting := self._waiting()) is None:
            return []
        counts = Counter(self._with_function(series, turn) or series for series, turn in waiting)
        known = self.known | self.known_with_function
        return [Observation(counts[series], dict(series)) for series in known]

    def _observe_longest_wait(self, _: CallbackOptions) -> Iterable[Observation]:
        if (waiting := self._waiting()) is None:
            return []
        longest = dict.fromkeys(self.known.copy(), 0.0)
        for series, turn in waiting:
            longest[series] = max(clock.now() - turn.arrival, longest.get(series, 0.0))
        return [Observation(age, dict(series)) for series, age in longest.items()]
