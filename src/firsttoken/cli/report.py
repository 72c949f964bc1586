"""`firsttoken report`: how long users wait, which streams are slow, and why."""

import argparse
import os
from pathlib import Path
from typing import Any

from firsttoken.cli import formats, reading
from firsttoken.cli.errors import CommandError
from firsttoken.cli.terminal import printable, table
from firsttoken.report import records, tables
from firsttoken.report.errors import ReportError
from firsttoken.report.model import Selection, Summary

_SLOWEST = 5


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "report",
        help="the users' wait, percentiles, outcomes and the slowest streams",
        description="Show which streams are slow and why, from trace files or ClickHouse.",
    )
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help=reading.SOURCE_HELP)
    reading.add_selection_options(parser)
    parser.add_argument(
        "--slowest",
        type=int,
        default=_SLOWEST,
        metavar="N",
        help="how many of the slowest turns and streams to list (default: %(default)s)",
    )
    formats.add_format_options(parser)
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a page with charts")
    parser.set_defaults(handle=reading.command(_handle))


def _handle(arguments: argparse.Namespace) -> int:
    if not 0 <= arguments.slowest <= 10_000:
        raise CommandError("--slowest must be from 0 to 10000.")
    selection = reading.selection_of(arguments, arguments.sources)
    if arguments.html:
        _check_destination(arguments.html)
    with reading.reading(
        arguments.sources,
        selection,
        arguments.table,
        slowest=arguments.slowest,
        timelines=_SLOWEST if arguments.html else 0,
        needs_streams=arguments.csv,
    ) as (source, summary):
        if arguments.json:
            record = records.summary_record(summary, selection.by, source.skipped)
            reading.emit(formats.as_json(record))
        elif arguments.csv:
            reading.emit(formats.as_csv(records.group_records(summary)))
        else:
            reading.emit(_text(summary, selection.by))
        if arguments.html:
            from firsttoken.report.page import render

            page = render(source, summary, selection.by, _SLOWEST, printable)
            try:
                arguments.html.write_text(page, encoding="utf-8")
            except OSError as error:
                raise CommandError(f"cannot write {arguments.html}: {error.strerror}.") from error
    return 0


def _check_destination(path: Path) -> None:
    """Before a long read, and because `--html *.jsonl` would write over the first trace file."""
    if os.path.isdir(path) or not os.path.isdir(path.parent):
        raise CommandError(f"cannot write {path}: --html needs a file in a folder that exists.")
    is_taken = os.path.isfile(path) and os.path.getsize(path)
    if is_taken and path.suffix.lower() not in (".html", ".htm"):
        raise CommandError(f"{path} exists and is not a page. Give --html a name ending in .html.")


def _text(summary: Summary, by: str) -> str:
    parts = [tables.headline(summary)]
    parts += [
        f"{each.title}\n{table(each.rows, each.numeric, reading.columns())}"
        for each in tables.tables(summary, by)
    ]
    return "\n\n".join([*parts, "\n".join(map(reading.paragraph, tables.notes(summary)))])


def report_of_run(path: Path, offset: int) -> str | None:
    """The report of what was appended from byte `offset` on, if there is one to give."""
    if not reading.has_extra():
        return None
    try:
        from firsttoken.report.files.source import FileSource

        summary = FileSource([os.path.abspath(path)], Selection(), offset=offset).summarize(3)
    except (ReportError, ImportError) as error:
        # The exit code must stay the program's.
        return f"firsttoken: no report: {printable(str(error))}"
    return None if summary.is_empty else _text(summary, Selection().by)
