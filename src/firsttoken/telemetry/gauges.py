"""The gauges of the streams that are open now. They are worked out when the SDK collects."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from opentelemetry.metrics import CallbackOptions, Meter, Observation

from firsttoken import semconv
from firsttoken.facts import Request
from firsttoken.guard import guarded
from firsttoken.telemetry.instruments import Pairs

_STATES = (
    semconv.STATE_WAITING,
    semconv.STATE_FLOWING,
    semconv.STATE_STALLED,
    semconv.STATE_PAUSED,
)


class Gauges:
    def __init__(
        self,
        meter: Meter,
        states: Callable[[], Iterable[tuple[Request, str, float]]],
        labels_of: Callable[[Request], dict[str, Any]],
    ) -> None:
        """`states` gives the request, the state and the age of each open stream."""
        self._states, self._labels_of = states, labels_of
        #: A series that has emptied reports zero, so that an alert on it resolves.
        self._once_open: set[Pairs] = set()
        self._once_ended: set[Pairs] = set()
        meter.create_observable_up_down_counter(
            semconv.METRIC_STREAMS_OPEN, [self._observe_open], "{stream}", "Streams open now"
        )
        meter.create_observable_gauge(
            semconv.METRIC_LONGEST_WAIT,
            [self._observe_longest_wait],
            "s",
            "The age of the oldest stream that is waiting for its first token",
        )

    def forget(self) -> None:
        self._once_open.clear()
        self._once_ended.clear()

    def note_ended(self, labels: dict[str, Any]) -> None:
        """Its longest wait is zero from now on, even if no collection has seen a stream open."""
        self._once_ended.add(tuple(labels.items()))

    @guarded("counting open streams")
    def _open_streams(self) -> list[tuple[Pairs, str, float]]:
        found = [
            (tuple(self._labels_of(request).items()), state, age)
            for request, state, age in self._states()
        ]
        self._once_open.update(labels for labels, _, _ in found)
        return found

    def _observe_open(self, _: CallbackOptions) -> Iterable[Observation]:
        if (streams := self._open_streams()) is None:
            return []
        counts = Counter((labels, state) for labels, state, _ in streams)
        return [
            Observation(counts[labels, state], {**dict(labels), semconv.STATE: state})
            for labels in list(self._once_open)
            for state in _STATES
        ]

    def _observe_longest_wait(self, _: CallbackOptions) -> Iterable[Observation]:
        if (streams := self._open_streams()) is None:
            return []
        longest = dict.fromkeys(self._once_open | self._once_ended, 0.0)
        for labels, state, age in streams:
            if state == semconv.STATE_WAITING:
                longest[labels] = max(age, longest.get(labels, 0.0))
        return [Observation(seconds, dict(labels)) for labels, seconds in longest.items()]
