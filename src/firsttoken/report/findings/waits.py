"""The waits of each group's streams or turns, as columns, and how a wait divides into parts."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firsttoken import semconv
from firsttoken.report import model, sampling, vocabulary
from firsttoken.report.figures import STREAMS
from firsttoken.report.findings.step_times import StepTimes
from firsttoken.report.model import TURNS, Source, Summary

Column = NDArray[Any]
#: Fewer waits than this have no finding.
FEWEST = 10

_TEXTS = ("trace_id", "span_id", "steps", *vocabulary.CAUSE_TEXTS)


@dataclass(frozen=True)
class Waits:
    of: str
    group: str
    #: How many waits the group has. These may be a sample of them.
    size: int
    seconds: Column
    #: As measured. A span that has none has NaN in each.
    parts: Mapping[str, Column]
    #: All that the source told. NaN is unknown.
    told: Mapping[str, Column]
    #: These turns' first words were not seen, so their waits end at the model's first text.
    unseen: bool = False

    def __len__(self) -> int:
        return len(self.seconds)

    @property
    def has_parts(self) -> Column:
        found: Column = ~np.isnan(sum(self.parts.values()))
        return found

    @functools.cached_property
    def steps(self) -> StepTimes:
        if "steps" not in self.told:
            return StepTimes(())
        first_texts = self.seconds - np.nan_to_num(self.parts.get("delivery", 0))
        return StepTimes(zip(self.told["steps"], first_texts, strict=True))

    def parts_at(self, level: int) -> dict[str, float]:
        """The parts of this percentile, or none if most of the waits lack theirs."""
        known = self.has_parts
        if known.sum() * 2 <= len(self):
            return {}
        parts = {name: part[known] for name, part in self.parts.items()}
        return divide(self.seconds[known], parts, level)


def divide(seconds: Column, parts: Mapping[str, Column], level: int) -> dict[str, float]:
    """A percentile, divided as the waits around it divide: for the median, the middle fifth."""
    weights = weights_at(seconds, level)
    around = np.flatnonzero(weights)
    return {name: float(part[around] @ weights[around]) for name, part in parts.items()}


def weights_at(seconds: Column, level: int) -> Column:
    """One for each wait. Those around a percentile have the same, and add up to it."""
    reach = min(10, level / 2, (100 - level) / 2)
    first = int(len(seconds) * (level - reach) // 100)
    last = -int(-len(seconds) * (level + reach) // 100)
    around = np.argsort(seconds, kind="stable")[first:last]
    weights = np.zeros(len(seconds))
    if whole := seconds[around].sum():
        weights[around] = np.percentile(seconds, level) / whole
    return weights


def read_waits(source: Source, summary: Summary) -> list[Waits]:
    """Those of turns come first, and larger groups before smaller."""
    return [*_of_turns(source, summary), *_of_streams(source, summary)]


def _of_streams(source: Source, summary: Summary) -> Iterator[Waits]:
    sizes = {group.name or "": group.spreads[model.TTFT].count for group in summary.groups}
    cuts = sampling.cuts(sizes)
    found = source.streams.sample(sampling.STREAM_COLUMNS, cuts) if cuts else {}
    for name in filter(found.get, cuts):
        told = as_columns(sampling.STREAM_COLUMNS, found.pop(name))
        # Where a transport does not show a part, `provider` holds its time.
        parts = {
            part: np.nan_to_num(told[f"part_{part}"]) + 0 * told["part_provider"]
            for part in vocabulary.STREAM_PARTS
        }
        yield Waits(STREAMS, name, sizes[name], told[model.TTFT], parts, told)


def _of_turns(source: Source, summary: Summary) -> Iterator[Waits]:
    counts = {
        group.name or "": (
            group.spreads[model.FIRST_WORD].count,
            group.outcomes[semconv.TURN_UNSEEN],
        )
        for group in (summary.turns.groups if summary.turns else ())
    }
    cuts = sampling.cuts({name: sum(both) for name, both in counts.items()})
    found = source.turns.sample(sampling.TURN_COLUMNS, cuts) if cuts else {}
    for name in filter(found.get, cuts):
        told = as_columns(sampling.TURN_COLUMNS, found.pop(name))
        answered, unseen = counts[name]
        if to_text := answered < FEWEST <= unseen:
            parts = {part: told[f"unseen_{part}"] for part in vocabulary.UNSEEN_PARTS}
            seconds = np.sum(list(parts.values()), axis=0)
        else:
            parts = {part: told[f"wait_{part}"] for part in vocabulary.TURN_PARTS}
            seconds = told[model.FIRST_WORD]
        if (kept := ~np.isnan(seconds)).any():
            parts, told = ({key: x[kept] for key, x in each.items()} for each in (parts, told))
            size = unseen if to_text else answered
            yield Waits(TURNS, name, size, seconds[kept], parts, told, to_text)


def as_columns(names: Sequence[str], rows: list[tuple[Any, ...]]) -> dict[str, Column]:
    """In order of start, so that ties fall the same way in whatever order the rows came."""
    columns = zip(*sorted(rows, key=lambda row: row[:3]), strict=True)
    return {
        name: np.array(column, object if name in _TEXTS else float)
        for name, column in zip(names, columns, strict=True)
    }
