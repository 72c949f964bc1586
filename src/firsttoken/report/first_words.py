"""The percentiles of the first word that `check` and `compare` judge.

Those of the answered turns alone would improve as the slowest users gave up. So a turn that failed,
or whose user had waited past a limit before leaving, is ranked after all that were answered.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from firsttoken import semconv
from firsttoken.report import model
from firsttoken.report.figures import plural
from firsttoken.report.model import Source, TurnGroup
from firsttoken.report.span_table import Wanted

_Asked = TypeVar("_Asked")
_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class Sample:
    """The turns of a group that count against one limit."""

    group: TurnGroup
    left_late: int

    @property
    def answered(self) -> int:
        return self.group.spreads[model.FIRST_WORD].count

    @property
    def failed(self) -> int:
        return self.group.outcomes[semconv.OUTCOME_ERROR]

    @property
    def size(self) -> int:
        return self.answered + self.failed + self.left_late

    @property
    def left_out(self) -> int:
        return self.group.turns - self.size

    def record(self) -> dict[str, int]:
        return {"failed": self.failed, "left_late": self.left_late, "left_out": self.left_out}

    def __str__(self) -> str:
        return (
            f"of {plural(self.group.turns, 'turn')}, {self.failed:,} failed and "
            f"{self.left_late:,} left late (counted as over), {self.left_out:,} left out"
        )


def samples(source: Source, limits: Sequence[tuple[TurnGroup, float]]) -> list[Sample]:
    """One for each group and limit."""
    asked = [(g.name, limit) for g, limit in limits if g.outcomes[semconv.TURN_LEFT]]
    counts = _ask(lambda wanted: source.turns.count_above(model.TIME_TO_LEAVE, wanted), asked)
    return [Sample(group, counts.get((group.name, limit), 0)) for group, limit in limits]


def percentiles(source: Source, levels: Sequence[tuple[Sample, int]]) -> list[float | None]:
    """Infinite where one falls among turns that had no first word, and None of no turns at all."""
    places = [(sample, *divmod((sample.size - 1) * level, 100)) for sample, level in levels]
    ranks = [(sample, (below + 1, below + 1 + bool(part))) for sample, below, part in places]
    found: list[float | None] = []
    for (sample, _, part), (low, high) in zip(places, between(source, ranks), strict=True):
        value = high if math.isinf(high) else low + (high - low) * part / 100
        found.append(value if sample.size else None)
    return found


def between(
    source: Source, ranks: Sequence[tuple[Sample, tuple[int, int]]]
) -> list[tuple[float, float]]:
    """The waits at two positions (from 1) of each sorted sample. Position 0 is an open end."""
    asked = [(s.group.name, rank) for s, pair in ranks for rank in pair if 0 < rank <= s.answered]

    def first_words_at(wanted: Wanted[int]) -> Wanted[float]:
        found = source.turns.ranked({name: {model.FIRST_WORD: at} for name, at in wanted.items()})
        return {name: values[model.FIRST_WORD] for name, values in found.items()}

    at = _ask(first_words_at, asked).get
    return [
        (
            at((sample.group.name, low), math.inf if low else -math.inf),
            at((sample.group.name, high), math.inf),
        )
        for sample, (low, high) in ranks
    ]


def _ask(
    question: Callable[[Wanted[_Asked]], Wanted[_Answer]],
    asked: Sequence[tuple[str | None, _Asked]],
) -> dict[tuple[str | None, _Asked], _Answer]:
    """All in one question, because each costs ClickHouse a scan."""
    wanted: dict[str | None, list[_Asked]] = {}
    for name, item in dict.fromkeys(asked):
        wanted.setdefault(name, []).append(item)
    answers = question(wanted) if wanted else {}
    return {
        (name, item): answer
        for name, found in answers.items()
        for item, answer in zip(wanted[name], found, strict=True)
    }
