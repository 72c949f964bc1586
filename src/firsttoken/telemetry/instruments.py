"""The two ways in which a figure reaches a meter: as a histogram's sample, or in a sum of ours."""

import threading
from collections.abc import Iterable, Sequence
from typing import Any

from opentelemetry.context import Context
from opentelemetry.metrics import CallbackOptions, Histogram, Meter, Observation

#: A series' attributes, in a form that can be a dictionary's key.
Pairs = tuple[tuple[str, Any], ...]

# Not empty, or the SDK would take the current context in its place.
NO_EXEMPLAR = Context({"firsttoken-no-exemplar": True})


def histogram(
    meter: Meter, name: str, bounds: Sequence[float], about: str, unit: str = "s"
) -> Histogram:
    return meter.create_histogram(name, unit, about, explicit_bucket_boundaries_advisory=bounds)


class Sums:
    """A counter that is added up here, and reported when the SDK collects.

    Each measurement that the SDK takes costs as much as a dozen chunks cost us.
    """

    def __init__(self, meter: Meter, name: str, unit: str, about: str) -> None:
        self.forget()
        meter.create_observable_counter(name, [self._observe], unit, about)

    def forget(self) -> None:
        """Also runs in a forked child, where another thread's hold on the lock would never end."""
        self._lock = threading.RLock()
        self._sums: dict[Pairs, float] = {}

    def add(self, amount: float, attributes: Pairs) -> None:
        with self._lock:
            self._sums[attributes] = self._sums.get(attributes, 0) + amount

    def _observe(self, _: CallbackOptions) -> Iterable[Observation]:
        return [Observation(total, dict(pairs)) for pairs, total in self._sums.copy().items()]
