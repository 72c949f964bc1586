"""Keeps the chunk times of the streams that a page may draw, and of no others."""

import polars as pl

from firsttoken.report import vocabulary
from firsttoken.report.files.otlp import Span


class Timelines:
    def __init__(self, slowest: int) -> None:
        self._slowest = slowest
        self._candidates: pl.DataFrame | None = None
        self.chunks: dict[tuple[str, str], list[float]] = {}

    def note(self, span: Span) -> None:
        times = [e.time_unix_nano for e in span.events if e.name in vocabulary.CHUNK_EVENTS]
        if times:
            offsets = sorted((time - span.start_time_unix_nano) / 1e9 for time in times)
            self.chunks[span.trace_id.lower(), span.span_id.lower()] = offsets

    def prune(self, batch: pl.DataFrame) -> None:
        batch = batch.filter("ours", ~pl.col("cache_hit"))
        seen = batch if self._candidates is None else pl.concat([self._candidates, batch])
        seen = seen.unique(["trace_id", "span_id"])
        self._candidates = pl.concat([slowest_of(seen, self._slowest), most_stalled_of(seen)])
        wanted = self._candidates.select("trace_id", "span_id").rows()
        self.chunks = {key: self.chunks[key] for key in wanted if key in self.chunks}


def slowest_of(streams: pl.DataFrame, count: int) -> pl.DataFrame:
    return _top(streams, pl.lit(True), "ttft", count)


def most_stalled_of(streams: pl.DataFrame) -> pl.DataFrame:
    return _top(streams, pl.col("stalls") > 0, "longest_gap", 1)


def _top(streams: pl.DataFrame, among: pl.Expr, column: str, count: int) -> pl.DataFrame:
    # The least value that makes the cut is found first, so that few rows are copied and sorted.
    value = pl.when(among & pl.col("ttft").is_not_null()).then(column)
    top = streams.filter(value >= value.drop_nulls().top_k(count).min())
    return top.sort(-pl.col(column), "trace_id", "span_id").head(count)
