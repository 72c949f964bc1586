"""The figures that `check` and `compare` name, and how each is written for people."""

from dataclasses import dataclass

from firsttoken.report import model
from firsttoken.report.model import Group

STREAMS = "streams"
ABSENT = "-"


@dataclass(frozen=True)
class Figure:
    """A percentile of a measure, a rate, or the count of streams."""

    kind: str
    percentile: int = 0

    def __str__(self) -> str:
        return f"{self.kind}.p{self.percentile}" if self.percentile else self.kind

    @property
    def is_duration(self) -> bool:
        return bool(self.percentile) and self.kind != model.PACE

    def of(self, group: Group) -> float | None:
        if self.percentile:
            return group.spreads[self.kind].percentiles.get(self.percentile)
        return group.streams if self.kind == STREAMS else group.rates[self.kind].value

    def too_few(self, group: Group) -> bool:
        return bool(self.percentile) and group.spreads[self.kind].too_few(self.percentile)

    def write(self, value: float | None) -> str:
        if value is None:
            return ABSENT
        if self.is_duration:
            return duration(value)
        if self.kind in model.RATES:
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
    return "(all)" if name is None else name or "(none)"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
