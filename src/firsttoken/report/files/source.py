"""Reads trace files into columns once, and answers from those."""

from collections.abc import Callable, Sequence

import polars as pl
from polars import col

from firsttoken.report.files import inputs
from firsttoken.report.files.pieces import read_files
from firsttoken.report.files.rows import TURN_SCHEMA, to_frame
from firsttoken.report.files.selecting import selected, with_turn_routes
from firsttoken.report.files.streams import once_each
from firsttoken.report.files.table import FileTable
from firsttoken.report.files.traces import FileTraces
from firsttoken.report.files.turns import derive_turns
from firsttoken.report.model import Selection, Skipped, Source, Stream
from firsttoken.report.traces import Span


class FileSource(Source):
    streams: FileTable
    turns: FileTable

    def __init__(
        self,
        locations: Sequence[str],
        selection: Selection,
        *,
        offset: int = 0,
        timelines: int = 0,
        progress: Callable[[int, int | None], None] | None = None,
    ) -> None:
        """`offset` is the byte at which to start in each file."""
        self.label = ", ".join(map(inputs.name_of, locations))
        self.skipped = Skipped()
        self.selection = selection
        self._locations = locations
        self._chunks: dict[tuple[str, str], list[float]] = {}
        self._names: set[str] = set()
        files = inputs.expand(locations)
        size, done = inputs.total_size(files), 0

        def on_read(count: int) -> None:
            nonlocal done
            done += count
            if progress is not None:
                progress(done, size)

        frames, turn_frames = [], [derive_turns(to_frame([], TURN_SCHEMA))]
        claims = []
        for part in read_files(files, offset, selection, timelines, on_read):
            frames += part.frames
            turn_frames += part.turns
            claims += part.claims
            self._chunks |= part.timelines.chunks
            self._names |= part.names
            self.skipped.include(part.skipped)
        first_export = col("id").is_null() | col("id").is_first_distinct()
        turns = pl.concat(turn_frames, rechunk=False).filter(first_export)
        self.turns = FileTable(selected(turns, selection, selection.turn_names))
        spans = pl.concat(frames, rechunk=False)
        if claims:
            spans = with_turn_routes(spans, pl.concat(claims))
        calls = once_each(spans, None if turns.is_empty() else turns["id"].drop_nulls())
        calls = selected(calls, selection, selection.stream_names)
        # Only now, so that another tool's span of a cache hit goes with ours.
        self._cache_hits = int(calls["cache_hit"].sum())
        self.streams = FileTable(calls.filter(~col("cache_hit")) if self._cache_hits else calls)

    def has_turns(self) -> bool:
        return not self.turns.frame.is_empty()

    def count_cache_hits(self) -> int:
        return self._cache_hits

    def attribute_names(self) -> set[str]:
        return self._names

    def chunks(self, stream: Stream) -> list[float]:
        return self._chunks.get((stream.trace_id, stream.span_id), [])

    def spans(self, prefixes: Sequence[str]) -> list[Span]:
        return FileTraces(self._locations, self.selection).spans(prefixes)

    def close(self) -> None:
        for table in (self.streams, self.turns):
            table.frame = table.frame.clear()
