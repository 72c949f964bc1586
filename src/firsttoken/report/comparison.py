"""What changed between two sets of streams, with intervals that assume no distribution.

Each side gets an exact interval: from order statistics for a percentile, and Clopper and Pearson's
for a rate. The two are combined by the method of variance estimates recovery (Zou and Donner). The
allowed rate of false alarms is divided among all the changes, so it holds for the whole comparison.
"""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from scipy import stats

from firsttoken.report import first_words, model
from firsttoken.report.figures import Figure
from firsttoken.report.first_words import Sample
from firsttoken.report.model import Group, Rate, Source, Summary
from firsttoken.report.settling import more_needed

FIGURES = (
    *(Figure(model.TTFT, percentile) for percentile in (50, 95, 99)),
    *(Figure(model.ANSWER, percentile) for percentile in (50, 95)),
    Figure(model.PACE, 50),
    *map(Figure, model.RATES),
)
TURN_FIGURES = (
    *(Figure(model.FIRST_WORD, percentile) for percentile in (50, 95, 99)),
    *map(Figure, model.TURN_RATES),
)
WORSE, BETTER, UNCLEAR, TOO_FEW = "worse", "better", "unclear", "too few"
_MORE_IS_BETTER = (model.PACE, model.CACHED_SHARE)

Interval = tuple[float, float]
#: By group and figure, the value and what it rests on.
TurnFigures = dict[tuple[str, Figure], tuple[float, Sample | Rate]]


@dataclass(frozen=True)
class Change:
    name: str
    figure: Figure
    before: float
    after: float
    #: Of after minus before. An end is infinite where the streams are too few to bound it.
    low: float
    high: float
    #: Before and after, for a percentile of the first word.
    samples: tuple[Sample, ...] = ()
    #: Set where an open end is due to turns with no first word, and more turns would not close it.
    enough: bool = False
    #: For a clear change in a wait, that of each of its parts, the most to blame first.
    parts: Mapping[str, float] = field(default_factory=dict)
    #: The same for the functions that a turn's steps name.
    functions: Mapping[str, float] = field(default_factory=dict)
    #: For an unclear change, about how many more streams or turns on each side would settle it.
    more_needed: int | None = None

    @property
    def verdict(self) -> str:
        if self.low > 0 or self.high < 0:
            return BETTER if (self.low > 0) == (self.figure.kind in _MORE_IS_BETTER) else WORSE
        return UNCLEAR if self.enough or math.isfinite(self.high - self.low) else TOO_FEW


def compare(
    sources: Sequence[Source], summaries: Sequence[Summary], confidence: float
) -> list[Change]:
    """From before and after, the changes of the groups that both have. Turns come first."""
    before, after = ({group.name or "": group for group in each.groups} for each in summaries)
    values = {
        (name, figure): (old, new)
        for name in before
        if name in after
        for figure in FIGURES
        if (old := figure.of(before[name])) is not None
        and (new := figure.of(after[name])) is not None
    }
    old_turns, new_turns = map(_turn_figures, sources, summaries)
    shared = [key for key in old_turns if key in new_turns]
    if not values and not shared:
        return []
    tail = (1 - confidence) / (len(values) + len(shared)) / 2
    changes = []
    was = _turn_intervals(sources[0], {key: old_turns[key] for key in shared}, tail)
    now = _turn_intervals(sources[1], {key: new_turns[key] for key in shared}, tail)
    turn_counts = [{g.name or "": g.turns for g in s.turns.groups} for s in summaries if s.turns]
    for key in shared:
        (old, old_basis), (new, new_basis) = old_turns[key], new_turns[key]
        samples = tuple(basis for basis in (old_basis, new_basis) if isinstance(basis, Sample))
        enough = all(all(_bounding_ranks(s.size, key[1].percentile, tail)) for s in samples)
        interval = _difference(old, new, was[key], now[key])
        change = Change(*key, old, new, *interval, samples, enough)
        sizes = [each[key[0]] for each in turn_counts]
        changes.append(_with_more_needed(change, was[key], now[key], sizes, tail))
    if values:
        was = _intervals(sources[0], before, list(values), tail)
        now = _intervals(sources[1], after, list(values), tail)
    for key, (old, new) in values.items():
        change = Change(*key, old, new, *_difference(old, new, was[key], now[key]))
        sizes = [before[key[0]].streams, after[key[0]].streams]
        changes.append(_with_more_needed(change, was[key], now[key], sizes, tail))
    return changes


def _with_more_needed(
    change: Change, was: Interval, now: Interval, sizes: Sequence[int], tail: float
) -> Change:
    if change.verdict != UNCLEAR:
        return change
    old, new = change.before, change.after
    margins = (was[1] - old, new - now[0]) if new > old else (old - was[0], now[1] - new)
    return replace(change, more_needed=more_needed(new - old, margins, sizes, tail))


def _difference(old: float, new: float, was: Interval, now: Interval) -> Interval:
    if math.isfinite(new - old):
        return (
            new - old - math.hypot(new - now[0], was[1] - old),
            new - old + math.hypot(now[1] - new, old - was[0]),
        )
    # A first word that never came has no variance to recover. The wider, simple difference holds.
    low, high = now[0] - was[1], now[1] - was[0]
    return -math.inf if math.isnan(low) else low, math.inf if math.isnan(high) else high


def _turn_figures(source: Source, summary: Summary) -> TurnFigures:
    if summary.turns is None:
        return {}
    groups = summary.turns.groups
    wanted = [(g, figure) for g in groups for figure in TURN_FIGURES if figure.percentile]
    # Nobody gives a limit here, so it is the same percentile of the turns that were answered.
    samples = first_words.samples(source, [(g, figure.of(g) or 0.0) for g, figure in wanted])
    levels = [(s, figure.percentile) for s, (_, figure) in zip(samples, wanted, strict=True)]
    judged = zip(first_words.percentiles(source, levels), samples, strict=True)
    figures: TurnFigures = {}
    for group, figure in itertools.product(groups, TURN_FIGURES):
        basis: Sample | Rate
        if figure.percentile:
            value, basis = next(judged)
        else:
            value, basis = figure.of(group), group.rates[figure.kind]
        if value is not None:
            figures[group.name or "", figure] = value, basis
    return figures


def _turn_intervals(
    source: Source, figures: TurnFigures, tail: float
) -> dict[tuple[str, Figure], Interval]:
    intervals, ranks = {}, {}
    for (name, figure), (_, basis) in figures.items():
        if isinstance(basis, Rate):
            intervals[name, figure] = _rate_interval(basis, tail)
        else:
            ranks[name, figure] = basis, _bounding_ranks(basis.size, figure.percentile, tail)
    bounds = first_words.between(source, list(ranks.values())) if ranks else []
    return intervals | dict(zip(ranks, bounds, strict=True))


def _intervals(
    source: Source, groups: Mapping[str, Group], wanted: Sequence[tuple[str, Figure]], tail: float
) -> dict[tuple[str, Figure], Interval]:
    intervals = {}
    bounds = {}
    ranks: dict[str | None, dict[str, list[int]]] = {}
    for name, figure in wanted:
        if figure.percentile:
            count = groups[name].spreads[figure.kind].count
            bounds[name, figure] = pair = _bounding_ranks(count, figure.percentile, tail)
            ranks.setdefault(name, {}).setdefault(figure.kind, []).extend(filter(None, pair))
        else:
            intervals[name, figure] = _rate_interval(groups[name].rates[figure.kind], tail)
    found = source.streams.ranked(ranks)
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
