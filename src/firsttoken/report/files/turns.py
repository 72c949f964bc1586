"""Turns from their spans, and the answers about them. Mirrors `clickhouse/turn_sql.py`."""

from collections.abc import Iterator, Sequence

import polars as pl
from polars import col, lit, when

from firsttoken import semconv
from firsttoken.report import model, sampling, vocabulary
from firsttoken.report.files.rows import TURN_NUMBERS
from firsttoken.report.files.sample import sample
from firsttoken.report.files.streams import identity, percentile, sane
from firsttoken.report.model import Turn, TurnGroup, TurnSummary, Wanted
from firsttoken.report.sampling import Cuts, Rows


def derive_turns(rows: pl.DataFrame) -> pl.DataFrame:
    outcome = col("outcome")
    parts = [col(f"wait_{part}") for part in vocabulary.TURN_PARTS]
    answered, unseen = col(model.FIRST_WORD).is_not_null(), outcome == semconv.TURN_UNSEEN
    # Means add up only if each is of the same turns, so a turn has all of its parts or none.
    whole = answered & pl.all_horizontal(part.is_not_null() for part in parts)
    to_text = unseen & pl.all_horizontal(part.is_not_null() for part in parts[:-1])
    known = when(outcome.is_in(vocabulary.TURN_OUTCOMES)).then(outcome)
    return (
        rows.lazy()
        .with_columns(
            *(sane(col(name)) for name in TURN_NUMBERS),
            col("trace_id", "span_id").str.to_lowercase(),
            duration=sane((col("end_ns") - col("start_ns")) / 1e9),
        )
        .with_columns(first_word=when(outcome == semconv.TURN_ANSWERED).then("first_word"))
        .select(
            *("trace_id", "span_id", "name", "model", "start_ns", "first_word"),
            *(when(whole).then(part) for part in parts),
            *(
                when(to_text).then(f"wait_{part}").alias(f"unseen_{part}")
                for part in vocabulary.UNSEEN_PARTS
            ),
            id=identity("span_id"),
            outcome=known.otherwise(lit(vocabulary.UNKNOWN)).cast(
                pl.Enum(vocabulary.TURN_OUTCOMES)
            ),
            time_to_leave=when(outcome == semconv.TURN_LEFT).then(
                pl.coalesce("time_to_leave", "duration")
            ),
        )
        .collect()
    )


class Turns:
    def __init__(self, frames: Sequence[pl.DataFrame]) -> None:
        first_export = col("id").is_null() | col("id").is_first_distinct()
        self._turns = pl.concat(frames, rechunk=False).filter(first_export)
        self.ids = self._turns["id"].drop_nulls()

    def summarize(self, by: str, slowest: int) -> TurnSummary:
        figures = list(_aggregates())
        groups = self._turns.group_by("name").agg(figures)
        wait = col(model.FIRST_WORD)
        top = self._turns.filter(wait >= wait.drop_nulls().top_k(slowest).min())
        top = top.sort(-wait, "trace_id", "span_id").head(slowest)
        return TurnSummary(
            by,
            TurnGroup.of(None, self._turns.select(figures).row(0, named=True)),
            [TurnGroup.of(row["name"], row) for row in groups.iter_rows(named=True)],
            [Turn.of(row) for row in top.iter_rows(named=True)],
        )

    def sample(self, cuts: Cuts) -> Rows:
        among = col(model.FIRST_WORD).is_not_null() | (col("outcome") == semconv.TURN_UNSEEN)
        return sample(self._turns, among, sampling.TURN_COLUMNS, cuts)

    def left_after(self, limits: Wanted[float]) -> Wanted[int]:
        return {
            name: [int((times > limit).sum()) for limit in limits[name]]
            for name, times in self._values(model.TIME_TO_LEAVE, list(limits))
        }

    def ranked_first_words(self, ranks: Wanted[int]) -> Wanted[float]:
        return {
            name: times.sort()[[rank - 1 for rank in ranks[name]]].to_list()
            for name, times in self._values(model.FIRST_WORD, list(ranks))
        }

    def _values(
        self, measure: str, names: Sequence[str | None]
    ) -> Iterator[tuple[str | None, pl.Series]]:
        known = self._turns.select("name", measure).drop_nulls()
        groups = known.partition_by("name", as_dict=True)
        for name in names:
            yield name, (known if name is None else groups.get((name,), known.clear()))[measure]


def _aggregates() -> Iterator[pl.Expr]:
    yield pl.len().alias("turns")
    yield col("start_ns").min().alias("first_ns")
    yield col("start_ns").max().alias("last_ns")
    for measure in model.TURN_MEASURES:
        yield col(measure).count().alias(f"{measure}_count")
        for level in model.PERCENTILES:
            yield percentile(measure, level).alias(f"{measure}_p{level}")
    for outcome in vocabulary.TURN_OUTCOMES:
        yield (col("outcome") == outcome).sum().alias(f"outcome_{outcome}")
    for column in model.TURN_AVERAGED:
        yield col(column).mean().alias(f"{column}_mean")
