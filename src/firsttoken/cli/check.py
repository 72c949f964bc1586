"""`firsttoken check`: conditions on the figures, with an exit code for CI."""

import argparse
import math
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from firsttoken.cli import findings, formats, reading, selecting
from firsttoken.cli.errors import CommandError
from firsttoken.cli.terminal import emit, table
from firsttoken.report import tables
from firsttoken.report.conditions import KNOWN_FIGURES, parse_condition
from firsttoken.report.figures import finite, group_name
from firsttoken.report.model import streams_needed
from firsttoken.report.sources import is_url
from firsttoken.report.verdicts import Verdict, judge


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "check",
        help="fail a build if the turns or streams miss a limit",
        usage="firsttoken check [options] SOURCE [SOURCE ...] CONDITION [CONDITION ...]",
        description="Exit with 0 if every condition holds, 1 if one fails, "
        "and 2 on bad input or no streams.",
        epilog=f"Figures: {KNOWN_FIGURES}.",
    )
    parser.add_argument("source", metavar="SOURCE", help=reading.SOURCE_HELP)
    parser.add_argument(
        "rest",
        nargs="*",
        metavar="CONDITION",
        help="such as 'first_word.p95<2s' or 'error_rate<1%%'",
    )
    selecting.add_by_option(parser, by=None)
    selecting.add_filter_options(parser)
    formats.add_format_options(parser)
    parser.set_defaults(handle=reading.command(_handle))


def _is_source(word: str) -> bool:
    is_pattern = re.search(r"[*?/\\]", word) and not re.search("[<>=]", word)
    return bool(word == "-" or os.path.exists(word) or is_url(word) or is_pattern)


def _handle(arguments: argparse.Namespace) -> int:
    from firsttoken.report.findings import conclusion, failures

    sources = [arguments.source, *filter(_is_source, arguments.rest)]
    conditions = [parse_condition(word) for word in arguments.rest if word not in sources]
    if not conditions:
        raise CommandError("give a source and then a condition, in quotes: 'ttft.p95<500ms'.")
    selection = selecting.selection_of(arguments, sources)
    of_streams = not all(condition.figure.is_of_turns for condition in conditions)
    with reading.reading(sources, selection, arguments.table, needs_streams=of_streams) as read:
        selecting.check_grouping(selection, read)
        source, summary = read
        verdicts = judge(source, summary, conditions, each_group=bool(arguments.by))
        holds = all(verdict.holds for verdict in verdicts)
        concluded = conclusion.Conclusion([], [], [])
        if not holds:
            concluded = conclusion.conclude(source, summary)
    reasons = [failures.why(verdict, summary, concluded) for verdict in verdicts]
    found = failures.findings(verdicts, concluded)
    results = [_record(v) | {"why": why} for v, why in zip(verdicts, reasons, strict=True)]
    if arguments.json:
        record = {"holds": holds, "checks": results, "skipped_lines": source.skipped.count}
        more = {"cache_hits": summary.cache_hits, "findings": list(map(conclusion.record, found))}
        emit(formats.as_json(record | more))
    elif arguments.csv:
        emit(formats.as_csv(results))
    else:
        notes = [tables.headline(summary), *_sample_notes(verdicts)]
        if of_streams:
            notes += [*tables.marker_notes(summary.total), *tables.cache_notes(summary)]
        rows = table([_row(verdict, named=bool(arguments.by)) for verdict in verdicts])
        blocks = [
            rows,
            *(
                reading.paragraph(f"Why {verdict.condition.text} fails: {why}")
                for verdict, why in zip(verdicts, reasons, strict=True)
                if why
            ),
            findings.describe(found, findings.show_command(sources, arguments.table)),
            "\n".join(map(reading.paragraph, notes)),
        ]
        emit("\n\n".join(filter(None, blocks)))
    return 0 if holds else 1


def _record(verdict: Verdict) -> dict[str, Any]:
    return {
        "name": verdict.group.name or None,
        "condition": verdict.condition.text,
        "holds": verdict.holds,
        "value": finite(verdict.value),
        "limit": verdict.condition.limit,
        "too_few": verdict.too_few,
        **(verdict.sample.record() if verdict.sample else {}),
    }


def _row(verdict: Verdict, *, named: bool) -> list[str]:
    figure, value = verdict.condition.figure, verdict.value
    noun = "turn" if figure.is_of_turns else "stream"
    found = f"no {noun} has this figure" if value is None else f"is {figure.write(value)}"
    if value == math.inf:
        found = "is over: too many turns failed or were left"
    if verdict.too_few:
        found += f" (too few {noun}s: {verdict.count} of {streams_needed(figure.percentile)})"
    name = [group_name(verdict.group.name)] if named else []
    return ["ok" if verdict.holds else "FAIL", *name, verdict.condition.text, found]


def _sample_notes(verdicts: Sequence[Verdict]) -> Iterator[str]:
    for verdict in verdicts:
        if (sample := verdict.sample) and sample.answered < sample.group.turns:
            where = "" if sample.group.name is None else f" in {group_name(sample.group.name)}"
            yield f"{verdict.condition.text}{where}: {sample}."
