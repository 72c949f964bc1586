"""Reads trace files into columns once, and answers from those."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

import polars as pl
from polars import col

from firsttoken.report import model, sampling, vocabulary
from firsttoken.report.files import inputs
from firsttoken.report.files.pieces import read_files
from firsttoken.report.files.sample import sample
from firsttoken.report.files.streams import once_each, percentile
from firsttoken.report.files.timelines import most_stalled_of, slowest_of
from firsttoken.report.files.turns import Turns
from firsttoken.report.model import Group, Ranks, Selection, Skipped, Stream, Summary, Wanted
from firsttoken.report.sampling import Cuts, Rows


class FileSource:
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
        self._chunks: dict[tuple[str, str], list[float]] = {}
        self._names: set[str] = set()
        files = inputs.expand(locations)
        size, done = inputs.total_size(files), 0

        def on_read(count: int) -> None:
            nonlocal done
            done += count
            if progress is not None:
                progress(done, size)

        frames, turns = [], []
        for part in read_files(files, offset, selection, timelines, on_read):
            frames += part.frames
            turns += part.turns
            self._chunks |= part.timelines.chunks
            self._names |= part.names
            self.skipped.include(part.skipped)
        self._turns_by = selection.turns_by
        self._turns = Turns(turns) if turns else None
        calls = once_each(
            pl.concat(frames, rechunk=False), self._turns.ids if self._turns else None
        )
        # Only now, so that another tool's span of a cache hit goes with ours.
        self._cache_hits = int(calls["cache_hit"].sum())
        self._streams = calls.filter(~col("cache_hit")) if self._cache_hits else calls

    def summarize(self, slowest: int) -> Summary:
        turns = self._turns.summarize(self._turns_by, slowest) if self._turns else None
        if self._streams.is_empty():
            return Summary(Group.empty(), [], [], turns, self._cache_hits)
        figures = list(_aggregates())
        groups = self._streams.group_by("name").agg(figures)
        return Summary(
            Group.of(None, self._streams.select(figures).row(0, named=True)),
            [Group.of(row["name"], row) for row in groups.iter_rows(named=True)],
            _as_streams(slowest_of(self._streams, slowest)),
            turns,
            self._cache_hits,
        )

    def attribute_names(self) -> set[str]:
        return self._names

    def sample_streams(self, cuts: Cuts) -> Rows:
        return sample(self._streams, col("ttft").is_not_null(), sampling.STREAM_COLUMNS, cuts)

    def sample_turns(self, cuts: Cuts) -> Rows:
        return self._turns.sample(cuts) if self._turns else {}

    def left_after(self, limits: Wanted[float]) -> Wanted[int]:
        return self._turns.left_after(limits) if self._turns else {}

    def ranked_first_words(self, ranks: Wanted[int]) -> Wanted[float]:
        return self._turns.ranked_first_words(ranks) if self._turns else {}

    def ranked(self, ranks: Ranks) -> dict[str, dict[str, list[float]]]:
        groups = self._streams.select("name", *model.MEASURES).partition_by("name", as_dict=True)
        return {
            name: {
                measure: groups[name,][measure].drop_nulls().sort()[[n - 1 for n in at]].to_list()
                for measure, at in wanted.items()
            }
            for name, wanted in ranks.items()
        }

    def histogram(self, names: Sequence[str]) -> list[tuple[str, int, int]]:
        logarithm = col("ttft").clip(model.SHORTEST_BINNED).log10()
        bins = (logarithm * model.BINS_PER_DECADE).floor().cast(pl.Int64)
        return sorted(self._timed(names).group_by("name", bins).len().rows())

    def over_time(
        self, names: Sequence[str], step_ns: int
    ) -> list[tuple[str, int, int, float, float]]:
        periods = self._timed(names).group_by("name", col("start_ns") // step_ns * step_ns)
        p50, p95 = (percentile("ttft", level) for level in (50, 95))
        return sorted(periods.agg(pl.len(), p50=p50, p95=p95).rows())

    def most_stalled(self) -> Stream | None:
        return next(iter(_as_streams(most_stalled_of(self._streams))), None)

    def chunks(self, stream: Stream) -> list[float]:
        return self._chunks.get((stream.trace_id, stream.span_id), [])

    def close(self) -> None:
        self._streams = self._streams.clear()
        self._turns = None

    def _timed(self, names: Sequence[str]) -> pl.DataFrame:
        columns = self._streams.select("name", "start_ns", "ttft")
        return columns.filter(col("ttft").is_not_null(), col("name").is_in(names))


def _aggregates() -> Iterator[pl.Expr]:
    yield pl.len().alias("streams")
    yield col("start_ns").min().alias("first_ns")
    yield col("start_ns").max().alias("last_ns")
    for measure in model.MEASURES:
        yield col(measure).count().alias(f"{measure}_count")
        for level in model.PERCENTILES:
            yield percentile(measure, level).alias(f"{measure}_p{level}")
    for marker in vocabulary.MARKERS:
        yield (col("marker") == marker).sum().alias(f"marker_{marker}")
    for outcome in vocabulary.OUTCOMES:
        yield (col("outcome") == outcome).sum().alias(f"outcome_{outcome}")
    for wait in model.WAITS:
        yield col(f"wait_{wait}").mean().alias(f"wait_{wait}_mean")
    for part in vocabulary.STREAM_PARTS:
        yield col(f"part_{part}").count().alias(f"part_{part}_count")
        yield col(f"part_{part}").sum().alias(f"part_{part}_sum")
    for column in model.COUNTED:
        yield col(column).count().alias(f"{column}_count")
        yield col(column).sum().alias(f"{column}_sum")
        yield (col(column) > 0).sum().alias(f"{column}_hits")


def _as_streams(frame: pl.DataFrame) -> list[Stream]:
    columns = [field.name for field in dataclasses.fields(Stream)]
    return [Stream(*row) for row in frame.select(columns).rows()]
