"""What the tables of streams and of turns are made of: a row for each group."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from firsttoken.report.figures import ABSENT, Figure, group_name, percent
from firsttoken.report.model import AnyGroup, Rate

FLAG = "*"
MOST_GROUPS = 30
SHOWN_PERCENTILES = (50, 95, 99)

_Group = TypeVar("_Group", bound=AnyGroup)
Cell = Callable[[AnyGroup], str]


@dataclass(frozen=True)
class Table:
    """The first row is the header, and the first column holds names that users chose."""

    title: str
    rows: list[list[str]]
    numeric: Collection[int]
    #: False for one that the terminal shows only when asked.
    matters: bool = True


def shown_groups(groups: Sequence[_Group], total: _Group) -> list[_Group]:
    return [*groups[:MOST_GROUPS], *[total] * (len(groups) > 1)]


def group_table(
    title: str,
    by: str,
    groups: Sequence[_Group],
    columns: Mapping[str, Callable[[_Group], str]],
    *,
    matters: bool = True,
) -> Iterator[Table]:
    """One table, or none if it would hold no figure."""
    rows = [[group_name(g.name), *(cell(g) for cell in columns.values())] for g in groups]
    if any(cell.strip() != ABSENT for row in rows for cell in row[1:]):
        yield Table(title, [[by, *columns], *rows], range(1, len(columns) + 1), matters)


def percentile_cells(measure: str) -> dict[str, Cell]:
    return {f"p{level} ": figure_cell(Figure(measure, level)) for level in SHOWN_PERCENTILES}


def figure_cell(figure: Figure) -> Cell:
    return lambda group: figure.write(figure.of(group)) + (FLAG if figure.too_few(group) else " ")


def rate_cell(name: str) -> Cell:
    def write(rate: Rate) -> str:
        if rate.value is None:
            return ABSENT
        return f"{rate.hits:,} ({percent(rate.value)})" if rate.hits else "0"

    return lambda group: write(group.rates[name])
