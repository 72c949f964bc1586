"""`firsttoken show`: one request, as a waterfall."""

import argparse
import dataclasses
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from firsttoken.cli import formats, reading, selecting, terminal
from firsttoken.cli.errors import CommandError
from firsttoken.cli.pipes import readable_again
from firsttoken.cli.terminal import emit, printable, shorten, width
from firsttoken.report import traces, waterfall
from firsttoken.report.figures import duration
from firsttoken.report.model import Stream, Turn
from firsttoken.report.moments import to_datetime
from firsttoken.report.selection import TRACE_ID, Match, Selection
from firsttoken.report.sources import open_traces
from firsttoken.report.waterfall import Row, Waterfall

_WIDEST_NAME = 36
_DEEPEST = 8
_TIMES = "{:>9}{:>9}  "
_MARKS = {
    waterfall.PART: "#",
    waterfall.OUTPUT: "-",
    waterfall.STALL: "!",
    waterfall.STEP: "+",
    waterfall.UNNAMED: "?",
}


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "show",
        help="one request, as a waterfall",
        description="Draw one request: the turn, its model calls and the parts of their waits.",
    )
    parser.add_argument("source", metavar="SOURCE", help=reading.SOURCE_HELP)
    parser.add_argument("trace_id", nargs="?", metavar="TRACE_ID", help="or its first digits")
    parser.add_argument(
        "--slowest", action="store_true", help="the slowest turn, or else the slowest stream"
    )
    selecting.add_filter_options(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, with times in seconds")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write it as a page")
    parser.set_defaults(handle=reading.command(_handle), by=None)


def _handle(arguments: argparse.Namespace) -> int:
    if (arguments.trace_id is None) != arguments.slowest:
        raise CommandError("give a trace id or --slowest, but not both.")
    selection = selecting.selection_of(arguments, [arguments.source])
    if arguments.html:
        formats.check_page_path(arguments.html)
    prefix, only = "" if arguments.slowest else traces.parse_id(arguments.trace_id), None
    with readable_again(arguments.source) as location:
        if arguments.slowest:
            trace_id, only = _slowest(location, selection, arguments.table)
            prefix = traces.parse_id(trace_id)
        with open_traces(location, selection, arguments.table) as source:
            try:
                trace_id, spans = traces.find_trace(source, prefix)
            finally:
                if not arguments.slowest:
                    reading.say_skipped(source.skipped)
        if selection.where and not arguments.slowest:
            _check_it_matches(location, selection, arguments.table, spans)
    drawn, turns = waterfall.waterfalls(spans, only)
    about = f"Trace {trace_id}"
    if turns > len(drawn):
        about += f", which has {turns:,} turns. Drawn: the slowest {len(drawn)}."
    sections = [(f"{to_datetime(each.start_ns):%Y-%m-%d %H:%M:%S} UTC", each) for each in drawn]
    if arguments.json:
        record = {"trace_id": trace_id, "turns": turns, "waterfalls": list(map(_record, drawn))}
        emit(formats.as_json(record))
    else:
        blocks = ["\n".join(_lines(title, each)) for title, each in sections]
        emit("\n\n".join([printable(about), *blocks]))
    if arguments.html:
        from firsttoken.report.waterfall_page import render

        formats.write_page(arguments.html, render(about, sections, printable))
    return 0


def _slowest(location: str, selection: Selection, table: str | None) -> tuple[str, str]:
    """The ids of its trace and its span."""
    with reading.reading([location], selection, table, slowest=1) as (source, summary):
        answered: list[Turn | Stream] = [*(summary.turns.slowest if summary.turns else ())]
        for slowest in [*answered, *summary.slowest]:
            return slowest.trace_id, slowest.span_id
        # With nothing answered, it is the one that waited longest in vain.
        spans, wait = (source.turns, "waited") if summary.turns else (source.streams, "duration")
        ids = ("trace_id", "span_id")
        (row,) = spans.largest(wait, 1, ids) or spans.largest("start_ns", 1, ids)
        return row["trace_id"], row["span_id"]


def _check_it_matches(
    location: str, selection: Selection, table: str | None, spans: Sequence[traces.Span]
) -> None:
    in_trace = Match(TRACE_ID, tuple({span.trace_id for span in spans}))
    narrowed = dataclasses.replace(selection, where=(*selection.where, in_trace))
    with reading.reading([location], narrowed, table):
        pass  # It refuses a selection of nothing.


def _record(drawn: Waterfall) -> dict[str, Any]:
    rows = [
        {
            "kind": row.kind,
            "name": row.name,
            "depth": row.depth,
            "start": round(row.start, 9),
            "duration": round(row.duration, 9),
            "failed": row.failed,
            "span_id": row.span_id,
            **row.details,
        }
        for row in drawn.rows
    ]
    start = to_datetime(drawn.start_ns).isoformat()
    return {"start": start, "first_word": drawn.first_word, "rows": rows}


def _indent(row: Row) -> str:
    return "  " * min(row.depth, _DEEPEST)


def _lines(title: str, drawn: Waterfall) -> Iterator[str]:
    columns = max(terminal.columns(), 60)
    rows = drawn.folded_rows
    longest = max(len(_indent(row)) + width(printable(row.label)) for row in rows)
    names = max(min(longest, _WIDEST_NAME, columns // 3), len(title))
    heading = title.ljust(names) + _TIMES.format("start", "took")
    room = columns - len(heading)
    yield heading + "0" + duration(drawn.seconds).rjust(room - 1)
    for row in rows:
        indent = _indent(row)
        name = indent + shorten(row.label, names - len(indent))
        took = "" if row.kind == waterfall.FIRST_WORD else duration(row.duration)
        times = _TIMES.format(duration(row.start), took)
        yield f"{name}{' ' * (names - width(name))}{times}{_bar(row, drawn, room)}".rstrip()
        is_cut_function = row.kind == waterfall.STEP and name != indent + printable(row.name)
        for note in [row.name] * is_cut_function + [*row.notes]:
            # A request id stays whole, to be copied.
            yield from textwrap.wrap(
                printable(note),
                columns,
                initial_indent=f"{indent}  > ",
                subsequent_indent=f"{indent}    ",
                break_on_hyphens=False,
                break_long_words=False,
            )


def _bar(row: Row, drawn: Waterfall, room: int) -> str:
    def column(seconds: float) -> int:
        return min(max(round(seconds / (drawn.seconds or 1) * room), 0), room)

    cells = [" "] * room
    first = min(column(row.start), room - 1)
    if row.kind != waterfall.FIRST_WORD:
        last = max(column(row.start + row.duration), first + 1)
        cells[first:last] = _MARKS.get(row.kind, "=") * (last - first)
    if drawn.first_word is not None:
        at = min(column(drawn.first_word), room - 1)
        # The line of the first word must not hide a short bar.
        if cells[at] == " " or room - cells.count(" ") > 1:
            cells[at] = "|"
    return "".join(cells)
