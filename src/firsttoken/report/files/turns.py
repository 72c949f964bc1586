"""Rows of what turns' spans say, to rows of figures. Mirrors `clickhouse/turn_sql.py`."""

import polars as pl
from polars import col, lit, when

from firsttoken import semconv
from firsttoken.report import hang_ups, model, vocabulary
from firsttoken.report.files.rows import TURN_NUMBERS
from firsttoken.report.files.streams import identity, sane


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
            *("hung_up", "steps"),
            when(unseen).then("unseen_reason"),
            id=identity("span_id"),
            mid_answer=col("hung_up") & (answered | unseen),
            time_after_hang_up=when("hung_up").then(hang_ups.TIME),
            ran_on=col("hung_up") & (col(hang_ups.TIME) >= hang_ups.RAN_ON_SECONDS),
            waited=pl.coalesce("first_word", "time_to_leave", "duration"),
            has_wait=answered | unseen,
            outcome=known.otherwise(lit(vocabulary.UNKNOWN)).cast(
                pl.Enum(vocabulary.TURN_OUTCOMES)
            ),
            time_to_leave=when(outcome == semconv.TURN_LEFT).then(
                pl.coalesce("time_to_leave", "duration")
            ),
        )
        .collect()
    )
