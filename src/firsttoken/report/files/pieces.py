"""Reads files piece by piece: in worker processes, where there is enough to pay for them."""

import functools
import itertools
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass, field

import polars as pl

from firsttoken.report.errors import ReportError
from firsttoken.report.files import inputs
from firsttoken.report.files.inputs import Piece
from firsttoken.report.files.reader import Reader
from firsttoken.report.files.rows import STREAM_SCHEMA, TURN_SCHEMA, Row, RowReader, to_frame
from firsttoken.report.files.selecting import CLAIM_SCHEMA, selected
from firsttoken.report.files.streams import derive, identity
from firsttoken.report.files.timelines import Timelines
from firsttoken.report.files.turns import derive_turns
from firsttoken.report.model import Selection, Skipped

PIECE_BYTES = 32 << 20
_FEWEST_PIECES = 3
# Each holds about 100 MB.
_MOST_WORKERS = 4
_BATCH = 5_000


@dataclass
class Part:
    """What one piece held. Its lines are counted from the piece's start."""

    file: str
    timelines: Timelines
    frames: list[pl.DataFrame] = field(default_factory=list)
    turns: list[pl.DataFrame] = field(default_factory=list)
    claims: list[pl.DataFrame] = field(default_factory=list)
    skipped: Skipped = field(default_factory=Skipped)
    lines: int = 0
    size: int = 0
    names: set[str] = field(default_factory=set)
    gave_spans: bool = False
    refusal: ReportError | None = None


def read_files(
    files: Sequence[Piece],
    offset: int,
    selection: Selection,
    timelines: int,
    on_read: Callable[[int], None],
) -> Iterator[Part]:
    """The parts in order, with their skipped lines counted from the start of each file."""
    read = functools.partial(_read_piece, selection, timelines)
    size = inputs.total_size(files) or 0
    workers = min(_cores(), _MOST_WORKERS)
    if not offset and workers > 1 and size >= _FEWEST_PIECES * PIECE_BYTES:
        pieces = [piece for file in files for piece in inputs.split(file, PIECE_BYTES)]
        if len(pieces) > 1 and (pool := _pool(min(workers, len(pieces)))):
            return _all_read(_in_workers(pool, read, pieces, on_read))
    return _all_read(read(file._replace(start=offset), on_read) for file in files)


def _all_read(parts: Iterator[Part]) -> Iterator[Part]:
    """Refuses a file of which no piece gave spans."""
    for _, of_file in itertools.groupby(parts, lambda part: part.file):
        gave_spans, refusal = False, None
        for part in of_file:
            gave_spans, refusal = gave_spans or part.gave_spans, refusal or part.refusal
            yield part
        if refusal and not gave_spans:
            raise refusal


def _cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def _pool(workers: int) -> ProcessPoolExecutor | None:
    try:
        # Polars' threads do not survive a fork. An interrupt ends a worker without a traceback.
        context = multiprocessing.get_context("spawn")
        return ProcessPoolExecutor(workers, context, signal.signal, (signal.SIGINT, signal.SIG_DFL))
    except (OSError, NotImplementedError):
        return None  # Some sandboxes have no semaphores.


def _in_workers(
    pool: ProcessPoolExecutor,
    read: Callable[[Piece], Part],
    pieces: Sequence[Piece],
    on_read: Callable[[int], None],
) -> Iterator[Part]:
    lines_before = 0
    try:
        for piece, part in zip(pieces, pool.map(read, pieces), strict=True):
            lines_before = lines_before if piece.start else 0
            first = part.skipped.first
            first[:] = [(file, lines_before + line, why) for file, line, why in first]
            lines_before += part.lines
            on_read(part.size)
            yield part
    except BrokenExecutor as error:
        raise ReportError("a reading process was killed. Is there enough memory?") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _read_piece(
    selection: Selection,
    timelines: int,
    piece: Piece,
    on_read: Callable[[int], None] = lambda _: None,
) -> Part:
    part = Part(piece.file, Timelines(timelines))
    row_reader = RowReader(selection, part.timelines.note if timelines else None)
    rows: list[Row] = []
    turns: list[Row] = []

    def count(size: int) -> None:
        part.size += size
        on_read(size)

    def store() -> None:
        part.frames.append(derive(to_frame(rows, STREAM_SCHEMA)))
        rows.clear()
        if turns:
            part.turns.append(derive_turns(to_frame(turns, TURN_SCHEMA)))
            turns.clear()
        if claims := row_reader.claims:
            part.claims.append(to_frame(claims, CLAIM_SCHEMA).with_columns(id=identity("span_id")))
            claims.clear()
        if timelines:
            names = selection.stream_names
            part.timelines.prune(selected(part.frames[-1], selection, names, route_may_follow=True))

    reader = Reader(piece, part.skipped.add)
    for more_rows, more_turns in reader.read(row_reader.rows, count):
        rows += more_rows
        turns += more_turns
        if len(rows) + len(turns) >= _BATCH:
            store()
    store()
    part.lines, part.names = reader.lines, row_reader.names
    part.gave_spans, part.refusal = reader.gave_spans, reader.refusal
    return part
