"""What changed between two sets of streams, with intervals that assume no distribution.

Each side gets an exact interval: from order statistics for a percentile, and Clopper and Pearson's
for a rate. The two are combined by the method of variance estimates recovery (Zou and Donner). The
allowed rate of false alarms is divided among all the changes, so it holds for the whole comparison.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scipy import stats

from firsttoken.report import model
from firsttoken.report.figures import Figure
from firsttoken.report.model import Group, Rate, Source, Summary

FIGURES = (
    *(Figure(model.TTFT, percentile) for percentile in (50, 95, 99)),
    *(Figure(model.ANSWER, percentile) for percentile in (50, 95)),
    Figure(model.PACE, 50),
    *map(Figure, model.RATES),
)
WORSE, BETTER, UNCLEAR, TOO_FEW = "worse", "better", "unclear", "too few"

Interval = tuple[float, float]


@dataclass(frozen=True)
class Change:
    name: str
    figure: Figure
    before: float
    after: float
    #: Of after minus before. An end is infinite where the streams are too few to bound it.
    low: float
    high: float

    @property
    def verdict(self) -> str:
        if self.low > 0 or self.high < 0:
            return BETTER if (self.low > 0) == (self.figure.kind == model.PACE) else WORSE
        return UNCLEAR if math.isfinite(self.high - self.low) else TOO_FEW


def compare(
    sources: Sequence[Source], summaries: Sequence[Summary], confidence: float
) -> list[Change]:
    """From before and after, the changes of the groups that both have."""
    before, after = ({group.name or "": group for group in each.groups} for each in summaries)
    values = {
        (name, figure): (old, new)
        for name in before
        if name in after
        for figure in FIGURES
        if (old := figure.of(before[name])) is not None
        and (new := figure.of(after[name])) is not None
    }
    if not values:
        return []
    tail = (1 - confidence) / len(values) / 2
    was = _intervals(sources[0], before, list(values), tail)
    now = _intervals(sources[1], after, list(values), tail)
    return [
        Change(
            *key,
            old,
            new,
            new - old - math.hypot(new - now[key][0], was[key][1] - old),
            new - old + math.hypot(now[key][1] - new, old - was[key][0]),
        )
        for key, (old, new) in values.items()
    ]


def _intervals(
    source: Source, groups: Mapping[str, Group], wanted: Sequence[tuple[str, Figure]], tail: float
) -> dict[tuple[str, Figure], Interval]:
    intervals = {}
    bounds = {}
    ranks: dict[str, dict[str, list[int]]] = {}
    for name, figure in wanted:
        if figure.percentile:
            count = groups[name].spreads[figure.kind].count
            bounds[name, figure] = pair = _bounding_ranks(count, figure.percentile, tail)
            ranks.setdefault(name, {}).setdefault(figure.kind, []).extend(filter(None, pair))
        else:
            intervals[name, figure] = _rate_interval(groups[name].rates[figure.kind], tail)
    found = source.ranked(ranks)
    for (name, figure), (low, high) in bounds.items():
        value_at = dict(zip(ranks[name][figure.kind], found[name][figure.kind], strict=True))
        intervals[name, figure] = value_at.get(low, -math.inf), value_at.get(high, math.inf)
    return intervals


@functools.lru_cache(maxsize=4096)
def _bounding_ranks(count: int, percentile: int, tail: float) -> tuple[int, int]:
    """The positions of the sorted values that bound a percentile; 0 where none does."""
    low = int(stats.binom.ppf(tail, count, percentile / 100))
    high = int(stats.binom.isf(tail, count, percentile / 100)) + 1
    return low, high if high <= count else 0


@functools.lru_cache(maxsize=4096)
def _rate_interval(rate: Rate, tail: float) -> Interval:
    misses = rate.known - rate.hits
    return (
        float(stats.beta.ppf(tail, rate.hits, misses + 1)) if rate.hits else 0.0,
        float(stats.beta.isf(tail, rate.hits + 1, misses)) if misses else 1.0,
    )
