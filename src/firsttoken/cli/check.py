"""`firsttoken check`: conditions on the figures, with an exit code for CI."""

import argparse
import os
import re
from typing import Any

from firsttoken.cli import formats, reading
from firsttoken.cli.errors import CommandError
from firsttoken.cli.terminal import table
from firsttoken.report import tables
from firsttoken.report.conditions import KNOWN_FIGURES, Condition, parse_condition
from firsttoken.report.figures import group_name
from firsttoken.report.model import Group, streams_needed
from firsttoken.report.sources import is_url


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "check",
        help="fail a build if the streams miss a limit",
        usage="firsttoken check [options] SOURCE [SOURCE ...] CONDITION [CONDITION ...]",
        description="Exit with 0 if every condition holds, 1 if one fails, "
        "and 2 on bad input or no streams.",
        epilog=f"Figures: {KNOWN_FIGURES}.",
    )
    parser.add_argument("source", metavar="SOURCE", help=reading.SOURCE_HELP)
    parser.add_argument(
        "rest", nargs="*", metavar="CONDITION", help="such as 'ttft.p95<500ms' or 'error_rate<1%%'"
    )
    reading.add_selection_options(parser, by=None)
    formats.add_format_options(parser)
    parser.set_defaults(handle=reading.command(_handle))


def _is_source(word: str) -> bool:
    is_pattern = re.search(r"[*?/\\]", word) and not re.search("[<>=]", word)
    return bool(word == "-" or os.path.exists(word) or is_url(word) or is_pattern)


def _handle(arguments: argparse.Namespace) -> int:
    sources = [arguments.source, *filter(_is_source, arguments.rest)]
    conditions = [parse_condition(word) for word in arguments.rest if word not in sources]
    if not conditions:
        raise CommandError("give a source and then a condition, in quotes: 'ttft.p95<500ms'.")
    selection = reading.selection_of(arguments, sources)
    with reading.reading(sources, selection, arguments.table) as (source, summary):
        groups = summary.groups if arguments.by else [summary.total]
    checks = [(condition, group) for group in groups for condition in conditions]
    results = [
        {
            "name": group.name or None,
            "condition": condition.text,
            "holds": condition.holds(group),
            "value": condition.figure.of(group),
            "limit": condition.limit,
            "too_few": condition.figure.too_few(group),
        }
        for condition, group in checks
    ]
    holds = all(result["holds"] for result in results)
    if arguments.json:
        record = {"holds": holds, "checks": results, "skipped_lines": source.skipped.count}
        reading.emit(formats.as_json(record))
    elif arguments.csv:
        reading.emit(formats.as_csv(results))
    else:
        rows = table([_row(condition, group) for condition, group in checks])
        notes = [tables.headline(summary), *tables.marker_notes(summary.total)]
        reading.emit("\n".join([rows, "", *map(reading.paragraph, notes)]))
    return 0 if holds else 1


def _row(condition: Condition, group: Group) -> list[str]:
    figure = condition.figure
    value = figure.of(group)
    found = "no stream has this figure" if value is None else f"is {figure.write(value)}"
    if figure.too_few(group):
        count = group.spreads[figure.kind].count
        found += f" (too few streams: {count} of {streams_needed(figure.percentile)})"
    name = [] if group.name is None else [group_name(group.name)]
    return ["ok" if condition.holds(group) else "FAIL", *name, condition.text, found]
