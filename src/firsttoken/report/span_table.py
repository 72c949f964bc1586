"""The one kind of table that every source gives: a row for each stream, or for each turn.

Every table has the columns `name`, which is the row's group, `trace_id`, `span_id` and `start_ns`,
and `has_wait`, which is true of the rows that findings can examine. A new figure needs its column
in both sources, and one `Aggregate` in `model.py`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

from firsttoken.report.sampling import Cuts, Rows

BINS_PER_DECADE = 20
#: Shorter times share the lowest bin.
SHORTEST_BINNED = 1e-4
PERCENTILES = (5, 50, 90, 95, 99)

Row = Mapping[str, Any]
_Item = TypeVar("_Item")
#: Several questions, or their answers, for each name of a group. None names all rows together.
Wanted = Mapping[str | None, Sequence[_Item]]
#: The same for each of several columns.
WantedByColumn = Mapping[str | None, Mapping[str, Sequence[_Item]]]


@dataclass(frozen=True)
class Aggregate:
    """One figure of a group of rows. Unknown values are left out of it."""

    name: str
    #: `count`, `positive` and `equal` count the values that are known, above 0, or the argument.
    function: Literal["count", "positive", "equal", "sum", "mean", "min", "max", "percentile"]
    column: str
    #: The text for `equal`, or one of `PERCENTILES`.
    argument: str | int = 0


class SpanTable(Protocol):
    def aggregate(
        self, aggregates: Sequence[Aggregate], by: Sequence[str] = ("name",)
    ) -> tuple[Row, list[Row]]:
        """The figures of all rows together, and those for each value of the columns `by`."""

    def largest(
        self, column: str, count: int, columns: Sequence[str], positive: Sequence[str] = ()
    ) -> list[Row]:
        """The `columns` of the top rows, of those whose `positive` columns are true or above 0."""

    def sample(self, columns: Sequence[str], cuts: Cuts, *, with_wait: bool = True) -> Rows:
        """By group, the rows that `sampling.py` describes: of those that have a wait, or of all."""

    def count_above(self, column: str, limits: Wanted[float]) -> Wanted[int]:
        """How many values are above each limit."""

    def ranked(self, ranks: WantedByColumn[int]) -> WantedByColumn[float]:
        """The values at these positions (from 1) among the sorted ones."""

    def histogram(self, column: str, names: Sequence[str]) -> list[tuple[str, int, int]]:
        """Name, logarithmic bin and count, sorted."""

    def over_time(
        self, column: str, names: Sequence[str], step_ns: int
    ) -> list[tuple[str, int, int, float, float]]:
        """Name, start of the period, count, p50 and p95, sorted."""
