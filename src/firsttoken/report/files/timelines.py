"""Keeps the chunk times of the streams that a page may draw, and of no others."""

import polars as pl

from firsttoken.report import model, vocabulary
from firsttoken.report.files.otlp import Span
from firsttoken.report.files.table import largest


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
        most_stalled = largest(seen, model.LONGEST_GAP, 1, model.STALLED)
        self._candidates = pl.concat([largest(seen, model.TTFT, self._slowest), most_stalled])
        wanted = self._candidates.select("trace_id", "span_id").rows()
        self.chunks = {key: self.chunks[key] for key in wanted if key in self.chunks}
