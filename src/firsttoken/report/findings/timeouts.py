"""What a timeout on the first token would do, if the call were then tried once more.

The second try is taken to be independent of the first: any of the waits that were seen, with no
timeout of its own. A call that is retried waits for the timeout, and then for that try.
"""

import math
from dataclasses import dataclass

import numpy as np

from firsttoken.report.findings.waits import Column

#: Each retry is paid for, and adds to the load of a provider that is slow already.
MOST_RETRIED = 0.2
#: The figures that a timeout is chosen for, in order of preference.
FIGURES = ("p99", "p95", "mean")
_LEAST_GAIN = 0.1
# Of the timeouts that come this near to the best, the longest is advised, since it retries least.
_NEAR = 1.05


@dataclass(frozen=True)
class Timeout:
    seconds: float
    #: The share of the calls that would be tried again.
    retried: float
    #: Each of `FIGURES` as it is, and as it would be.
    before: dict[str, float]
    after: dict[str, float]
    #: The first of `FIGURES` that it cuts by a tenth or more, if any.
    cuts: str | None


def best_timeout(waits: Column) -> Timeout:
    ordered = np.sort(waits)
    before = _figures(ordered, float(ordered[-1]))
    slowest = ordered[math.ceil(len(ordered) * (1 - MOST_RETRIED)) - 1 :]
    tried = {each: _figures(ordered, each) for each in set(map(_rounded_up, slowest.tolist()))}

    def chosen_for(figure: str) -> float:
        least = min(after[figure] for after in tried.values())
        near = min(least * _NEAR, (least + before[figure]) / 2)
        return max(each for each, after in tried.items() if after[figure] <= max(near, least))

    def is_cut(figure: str) -> bool:
        return min(after[figure] for after in tried.values()) <= before[figure] * (1 - _LEAST_GAIN)

    cuts = next(filter(is_cut, FIGURES), None)
    seconds = chosen_for(cuts) if cuts else _rounded_up(float(np.percentile(ordered, 95)))
    after = _figures(ordered, seconds)
    return Timeout(seconds, float(np.mean(ordered > seconds)), before, after, cuts)


def _rounded_up(seconds: float) -> float:
    """To two digits, and to no less than a millisecond."""
    unit = max(math.floor(math.log10(max(seconds, 0.001))) - 1, -3)
    return round(max(math.ceil(round(seconds / 10.0**unit, 9)), 1) * 10.0**unit, 3)


def _figures(ordered: Column, timeout: float) -> dict[str, float]:
    count = len(ordered)
    retried = count - int(np.searchsorted(ordered, timeout, "right"))

    def percentile(level: int) -> float:
        # Every pair of a first and a second try is as likely, and so many pairs may lie beyond.
        pairs = count * count * (100 - level) / 100
        if retried * count <= pairs:
            return float(np.percentile(ordered, level))
        return timeout + float(ordered[count - math.ceil(pairs / retried)])

    mean = np.minimum(ordered, timeout).mean() + retried / count * ordered.mean()
    return {"p99": percentile(99), "p95": percentile(95), "mean": float(mean)}
