"""A table of spans in memory. `clickhouse/table.py` gives the same answers in SQL."""

from collections.abc import Collection, Sequence

import polars as pl
from polars import col

from firsttoken.report.sampling import KEYS, MOST_ROWS, MULTIPLIER, Cuts, Rows
from firsttoken.report.span_table import (
    BINS_PER_DECADE,
    SHORTEST_BINNED,
    Aggregate,
    Row,
    Wanted,
    WantedByColumn,
)


class FileTable:
    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame = frame

    def aggregate(
        self, aggregates: Sequence[Aggregate], by: Sequence[str] = ("name",)
    ) -> tuple[Row, list[Row]]:
        figures = [_expression(each).alias(each.name) for each in aggregates]
        groups = self.frame.group_by(by).agg(figures)
        return self.frame.select(figures).row(0, named=True), [*groups.iter_rows(named=True)]

    def largest(
        self, column: str, count: int, columns: Sequence[str], positive: Sequence[str] = ()
    ) -> list[Row]:
        return [*largest(self.frame, column, count, positive).select(columns).iter_rows(named=True)]

    def sample(self, columns: Sequence[str], cuts: Cuts, *, with_wait: bool = True) -> Rows:
        digits = col("span_id").str.extract("([0-9a-f]{1,8})$").str.to_integer(base=16).fill_null(0)
        number = ((digits + col("start_ns") % KEYS) % KEYS).cast(pl.UInt64)
        key = number * pl.lit(MULTIPLIER, pl.UInt64) % pl.lit(KEYS, pl.UInt64)
        cut = col("name").replace_strict(dict(cuts), default=0, return_dtype=pl.UInt64)
        is_taken = self.frame.select((col("has_wait") | (not with_wait)) & (key < cut)).to_series()
        taken = self.frame.select("name", *columns).filter(is_taken)
        groups = taken.partition_by("name", as_dict=True, include_key=False)
        return {str(name): rows.head(MOST_ROWS).rows() for (name,), rows in groups.items()}

    def count_above(self, column: str, limits: Wanted[float]) -> Wanted[int]:
        groups = self._groups(limits, [column])
        return {
            name: [int((groups[name][column] > limit).sum()) for limit in wanted]
            for name, wanted in limits.items()
        }

    def ranked(self, ranks: WantedByColumn[int]) -> WantedByColumn[float]:
        groups = self._groups(ranks, {column for wanted in ranks.values() for column in wanted})
        return {
            name: {
                column: groups[name][column].drop_nulls().sort()[[n - 1 for n in at]].to_list()
                for column, at in wanted.items()
            }
            for name, wanted in ranks.items()
        }

    def histogram(self, column: str, names: Sequence[str]) -> list[tuple[str, int, int]]:
        bins = (col(column).clip(SHORTEST_BINNED).log10() * BINS_PER_DECADE).floor().cast(pl.Int64)
        return sorted(self._known(column, names).group_by("name", bins).len().rows())

    def over_time(
        self, column: str, names: Sequence[str], step_ns: int
    ) -> list[tuple[str, int, int, float, float]]:
        periods = self._known(column, names).group_by("name", col("start_ns") // step_ns * step_ns)
        p50, p95 = (_percentile(column, level) for level in (50, 95))
        return sorted(periods.agg(pl.len(), p50=p50, p95=p95).rows())

    def _groups(
        self, names: Collection[str | None], columns: Collection[str]
    ) -> dict[str | None, pl.DataFrame]:
        rows = self.frame.select("name", *columns)
        groups = rows.partition_by("name", as_dict=True)
        return {name: rows if name is None else groups.get((name,), rows.clear()) for name in names}

    def _known(self, column: str, names: Sequence[str]) -> pl.DataFrame:
        rows = self.frame.select("name", "start_ns", column)
        return rows.filter(col(column).is_not_null(), col("name").is_in(names))


def largest(
    frame: pl.DataFrame, column: str, count: int, positive: Sequence[str] = ()
) -> pl.DataFrame:
    # The least value that makes the cut is found first, so that few rows are copied and sorted.
    value = pl.when(True, *(col(each).cast(pl.Float64) > 0 for each in positive)).then(column)
    top = frame.filter(value >= value.drop_nulls().top_k(count).min())
    return top.sort(-col(column), "trace_id", "span_id").head(count)


def _percentile(column: str, level: int) -> pl.Expr:
    return col(column).quantile(level / 100, "linear")


def _expression(aggregate: Aggregate) -> pl.Expr:
    values = col(aggregate.column)
    match aggregate.function:
        case "positive":
            return (values.cast(pl.Float64) > 0).sum()
        case "equal":
            return (values == aggregate.argument).sum()
        case "percentile":
            return _percentile(aggregate.column, int(aggregate.argument))
        case same_name:
            expression: pl.Expr = getattr(values, same_name)()
            return expression
