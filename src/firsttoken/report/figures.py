"""The figures that `check` and `compare` name, and how each is written for people."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from firsttoken.report import model
from firsttoken.report.model import AnyGroup, Group
from firsttoken.report.selection import NONE

STREAMS = "streams"
ABSENT = "-"
#: A percentile that falls among turns that had no first word.
NEVER = "never"


@dataclass(frozen=True)
class Figure:
    """A percentile of a measure, a rate, or the count of streams or turns."""

    kind: str
    percentile: int = 0

    def __str__(self) -> str:
        return f"{self.kind}.p{self.percentile}" if self.percentile else self.kind

    @property
    def is_duration(self) -> bool:
        return bool(self.percentile) and self.kind != model.PACE

    @property
    def is_rate(self) -> bool:
        return self.kind in (*model.RATES, *model.TURN_RATES)

    @property
    def is_of_turns(self) -> bool:
        return self.kind in (*model.TURN_MEASURES, *model.TURN_RATES, model.TURNS)

    def of(self, group: AnyGroup) -> float | None:
        if self.percentile:
            return group.spreads[self.kind].percentiles.get(self.percentile)
        if self.is_rate:
            return group.rates[self.kind].value
        return group.streams if isinstance(group, Group) else group.turns

    def too_few(self, group: AnyGroup) -> bool:
        return bool(self.percentile) and group.spreads[self.kind].too_few(self.percentile)

    def write(self, value: float | None) -> str:
        if value is None:
            return ABSENT
        if self.is_duration:
            return NEVER if math.isinf(value) else duration(value)
        if self.is_rate:
            return percent(value)
        return f"{value:,.1f}" if self.percentile else f"{value:,.0f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ABSENT
    size = abs(seconds)
    if size < 0.9995:
        return f"{seconds * 1000:.{1 if 0 < size < 0.00995 else 0}f} ms"
    return f"{seconds:,.{2 if size < 9.995 else 1}f} s"


def percent(share: float) -> str:
    # What is neither none nor all must not look it.
    if 0 < abs(share) < 0.001:
        return f"{share * 100:.1g}%"
    return ">99.9%" if 0.999 < share < 1 else f"{share * 100:.1f}%".replace(".0%", "%")


def group_name(name: str | None) -> str:
    return "(all)" if name is None else name or NONE


def part_name(part: str, of: str = model.TURNS) -> str:
    """A turn's `program` is its own work, and a stream's is the time in which nobody read it."""
    return "not reading" if (of, part) == (STREAMS, "program") else part.replace("_", " ")


def largest_parts(waits: Mapping[str, float | None], most: int, of: str = model.TURNS) -> str:
    """Up to `most` parts of a wait, the largest first, of those that are a tenth of it or more."""
    known = {part: seconds for part, seconds in waits.items() if seconds}
    large = [part for part in known if known[part] >= sum(known.values()) / 10]
    large.sort(key=lambda part: -known[part])
    return ", ".join(f"{part_name(p, of)} {duration(known[p])}" for p in large[:most]) or ABSENT


def finite(value: float | None) -> float | None:
    """JSON has no infinity."""
    return value if value is not None and math.isfinite(value) else None


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
