"""Takes the rows that `sampling.py` describes. Mirrors `sample` in `clickhouse/sql.py`."""

from collections.abc import Sequence

import polars as pl
from polars import col

from firsttoken.report.sampling import KEYS, MOST_ROWS, MULTIPLIER, Cuts, Rows


def sample(spans: pl.DataFrame, among: pl.Expr, columns: Sequence[str], cuts: Cuts) -> Rows:
    digits = col("span_id").str.extract("([0-9a-f]{1,8})$").str.to_integer(base=16).fill_null(0)
    number = ((digits + col("start_ns") % KEYS) % KEYS).cast(pl.UInt64)
    key = number * pl.lit(MULTIPLIER, pl.UInt64) % pl.lit(KEYS, pl.UInt64)
    cut = col("name").replace_strict(dict(cuts), default=0, return_dtype=pl.UInt64)
    taken = spans.select("name", *columns).filter(spans.select(among & (key < cut)).to_series())
    groups = taken.partition_by("name", as_dict=True, include_key=False)
    return {str(name): rows.head(MOST_ROWS).rows() for (name,), rows in groups.items()}
