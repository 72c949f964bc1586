"""`firsttoken report`: how long users wait, which streams are slow, and why."""

import argparse
import contextlib
import dataclasses
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firsttoken.cli import findings, formats, reading, selecting
from firsttoken.cli.errors import CommandError
from firsttoken.cli.pipes import readable_again
from firsttoken.cli.terminal import emit, printable, table
from firsttoken.report import prompt_sizes, records, tables, turn_tables
from firsttoken.report.errors import ReportError
from firsttoken.report.figures import STREAMS, plural
from firsttoken.report.grids import FLAG, Table
from firsttoken.report.model import Selection, Summary

if TYPE_CHECKING:
    from firsttoken.report.findings.conclusion import Conclusion

_SLOWEST = 5
_GROUPS_AFTER_A_RUN = 3


class _ListSlowest(argparse.Action):
    """Giving the number also brings out the tables, which the terminal otherwise leaves out."""

    def __call__(self, _parser: Any, arguments: Any, count: Any, _option: Any = None) -> None:
        arguments.slowest, arguments.lists_slowest = count, True


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "report",
        help="how long users wait, why, and what to do",
        description="Show how long users and streams wait and why, from trace files or ClickHouse.",
    )
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help=reading.SOURCE_HELP)
    selecting.add_by_option(parser)
    selecting.add_filter_options(parser)
    parser.add_argument(
        "--slowest",
        type=int,
        default=_SLOWEST,
        action=_ListSlowest,
        metavar="N",
        help=f"list so many of the slowest turns and streams (with --all, {_SLOWEST})",
    )
    parser.add_argument("--all", action="store_true", help="show every finding and table")
    formats.add_format_options(parser)
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a page with charts")
    parser.set_defaults(handle=reading.command(_handle), lists_slowest=False)


def _handle(arguments: argparse.Namespace) -> int:
    from firsttoken.report import step_tables
    from firsttoken.report.findings import conclusion

    if not 0 <= arguments.slowest <= 10_000:
        raise CommandError("--slowest must be from 0 to 10000.")
    selection = selecting.selection_of(arguments, arguments.sources)
    if arguments.html:
        formats.check_page_path(arguments.html)
    show = findings.show_command(arguments.sources, arguments.table)
    with contextlib.ExitStack() as stack:
        locations = arguments.sources
        if arguments.html:
            # The page's examples are looked up after the findings are known.
            locations = [stack.enter_context(readable_again(each)) for each in locations]
        source, summary = stack.enter_context(
            reading.reading(
                locations,
                selection,
                arguments.table,
                slowest=arguments.slowest,
                timelines=_SLOWEST if arguments.html else 0,
                needs_streams=arguments.csv,
            )
        )
        if locations != arguments.sources:
            source.label = ", ".join("standard input" if x == "-" else x for x in arguments.sources)
        selecting.check_grouping(selection, (source, summary))
        concluded = conclusion.conclude(source, summary)
        if not arguments.csv or arguments.html:
            summary = prompt_sizes.with_prompt_sizes(source, summary)
        if arguments.json:
            record: dict[str, Any] = {
                "findings": list(map(conclusion.record, concluded.findings)),
                "limits": concluded.limits,
                **records.summary_record(summary, selection.by, source.skipped),
            }
            if record["turns"]:
                step_tables.add_to_records(record["turns"]["groups"], concluded.waits)
            emit(formats.as_json(record))
        elif arguments.csv:
            emit(formats.as_csv(records.group_records(summary, selection.by)))
        else:
            asked = {"everything": arguments.all, "slowest": arguments.lists_slowest}
            emit(_text(summary, concluded, selection, show, **asked))
        if arguments.html:
            from firsttoken.report.page import render

            page = render(
                source,
                summary,
                concluded,
                by=selection.by,
                show=show,
                timelines=_SLOWEST,
                printable=printable,
            )
            formats.write_page(arguments.html, page)
    return 0


def _text(
    summary: Summary,
    concluded: "Conclusion",
    selection: Selection,
    show: str,
    *,
    everything: bool = False,
    slowest: bool = False,
) -> str:
    from firsttoken.report import step_tables

    causes = [each.cause for each in concluded.findings if each.waits.of == STREAMS]
    made = list(tables.tables(summary, selection.by, causes, slowest=slowest))
    # The steps follow the tables of the users' wait and its parts.
    place = sum(each.title in (turn_tables.WAIT_TITLE, *turn_tables.PART_TITLES) for each in made)
    made[place:place] = step_tables.tables(concluded.waits)
    shown = [each for each in made if everything or each.matters]
    notes = list(tables.notes(summary))
    if hidden := len(made) - len(shown):
        notes.append(f"`firsttoken report --all` has {plural(hidden, 'more table')}.")
    return "\n\n".join(
        [
            printable(tables.headline(summary) + selection.where_in_words),
            findings.conclusion_text(concluded, show, None if everything else findings.MOST_SHOWN),
            *map(_drawn, shown),
            "\n".join(map(reading.paragraph, notes)),
        ]
    )


def report_of_run(path: Path, offset: int, shown_as: Path | None = None) -> str | None:
    """The report of what was appended from byte `offset` on, if there is one to give."""
    if not reading.has_extra():
        return None
    try:
        from firsttoken.report.files.source import FileSource
        from firsttoken.report.findings.conclusion import conclude

        source = FileSource([os.path.abspath(path)], Selection(), offset=offset)
        summary = source.summarize(0)
    except (ReportError, ImportError) as error:
        # The exit code must stay the program's.
        return f"firsttoken: no report: {printable(str(error))}"
    if summary.is_empty:
        return None
    name, concluded = str(shown_as or path), conclude(source, summary)
    made = tables.tables(summary, Selection().by)
    shown = [
        _short(each) for each in made if each.title in (turn_tables.WAIT_TITLE, tables.WAIT_TITLE)
    ]
    notes = [*concluded.limits, f"`firsttoken report {shlex.quote(name)}` has more."]
    if any(cell.endswith(FLAG) for each in shown for row in each.rows for cell in row[1:]):
        notes.insert(0, f"{FLAG} Rests on too few requests.")
    # The findings come last, where the eye is when the program ends.
    found = findings.describe(concluded.findings, findings.show_command([name]))
    return "\n\n".join(
        [*map(_drawn, shown), reading.paragraph(" ".join(notes)), found or concluded.no_finding]
    )


def _short(whole: Table) -> Table:
    """With only the largest groups, and the row of all together."""
    *rows, last = whole.rows
    return dataclasses.replace(whole, rows=[*rows[: 1 + _GROUPS_AFTER_A_RUN], last])


def _drawn(shown: Table) -> str:
    return f"{printable(shown.title)}\n{table(shown.rows, shown.numeric, names=[0])}"
