"""What the commands that read traces share: their options, and the reading of a source."""

import argparse
import contextlib
import difflib
import importlib.util
import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterator, Sequence

from firsttoken.cli.errors import CommandError
from firsttoken.cli.terminal import printable
from firsttoken.report.errors import ReportError
from firsttoken.report.figures import plural
from firsttoken.report.model import GROUPINGS, Selection, Skipped, Source, Summary
from firsttoken.report.moments import parse_moment
from firsttoken.report.sources import is_url, open_source
from firsttoken.report.tables import cache_notes

SOURCE_HELP = "a trace file, folder or pattern, - for standard input, or a clickhouse:// URL"
_PACKAGES = ("msgspec", "polars", "numpy", "scipy", "plotly", "clickhouse_connect")
_QUIET_SECONDS = 1.0

Handler = Callable[[argparse.Namespace], int]


def has_extra() -> bool:
    return all(map(importlib.util.find_spec, _PACKAGES))


def command(handle: Handler) -> Handler:
    """`handle`, run only with the extra, and with its refusals shown as a command's."""

    def checked(arguments: argparse.Namespace) -> int:
        if not has_extra():
            raise CommandError("this needs the report extra, as in: pip install '.[report]'")
        try:
            return handle(arguments)
        except ReportError as error:
            raise CommandError(str(error)) from error

    return checked


def add_selection_options(parser: argparse.ArgumentParser, by: str | None = "model") -> None:
    parser.add_argument(
        "--by",
        default=by,
        metavar="NAME",
        help="group by model, provider, service, or any attribute of the span or its resource "
        f"(default: {by or 'all together'}). For model and provider, turns are grouped by route",
    )
    add_period_options(parser)


def add_period_options(parser: argparse.ArgumentParser) -> None:
    for option, words in (("--since", "from"), ("--until", "before")):
        parser.add_argument(
            option,
            metavar="TIME",
            help=f"only what started {words} this time (ISO 8601, UTC) or age (90m, 7d)",
        )
    parser.add_argument(
        "--table", metavar="NAME", help="ClickHouse's [DATABASE.]TABLE (default: otel_traces)"
    )


def moment(option: str, text: str) -> int:
    try:
        return parse_moment(text)
    except (ValueError, OverflowError) as error:
        forms = "2026-03-01, 2026-03-01T09:30+01:00, or an age such as 90m, 24h or 7d"
        raise CommandError(f"{option} {text}: not a time. Write {forms}.") from error


def selection_of(arguments: argparse.Namespace, locations: Sequence[str]) -> Selection:
    if arguments.table and not any(map(is_url, locations)):
        raise CommandError("--table is for a ClickHouse source, and none was given.")
    everything = Selection()
    since = moment("--since", arguments.since) if arguments.since else everything.since_ns
    until = moment("--until", arguments.until) if arguments.until else everything.until_ns
    if since >= until:
        raise CommandError("--since must be earlier than --until.")
    return Selection(arguments.by or everything.by, since, until)


@contextlib.contextmanager
def reading(
    locations: Sequence[str],
    selection: Selection,
    table: str | None,
    *,
    slowest: int = 0,
    timelines: int = 0,
    needs_streams: bool = False,
) -> Iterator[tuple[Source, Summary]]:
    """The open source and its summary. What was skipped is said on standard error."""
    with contextlib.ExitStack() as stack:
        with contextlib.closing(_Progress()) as progress:
            if is_url(locations[0]):
                progress.show("Asking ClickHouse...")
            source = open_source(
                locations, selection, table=table, timelines=timelines, progress=progress.update
            )
            stack.callback(source.close)
            summary = source.summarize(slowest)
        say_skipped(source.skipped)
        if summary.is_empty or (needs_streams and not summary.groups):
            advice = (
                "It should hold spans of streaming LLM calls, as `firsttoken run` writes them."
                if selection == Selection(selection.by)
                else "Try a longer period."
            )
            advice = next(cache_notes(summary), advice)
            raise CommandError(f"no streams in {source.label}. {advice}")
        yield source, summary


def check_grouping(selection: Selection, *read: tuple[Source, Summary]) -> None:
    """Refuses a `--by` that no span has, which would put everything in one group."""
    groups = [
        group.name
        for _, summary in read
        for of_a_kind in (summary.groups, summary.turns.groups if summary.turns else ())
        for group in of_a_kind
    ]
    if not selection.by_attribute or any(groups):
        return
    by, names = selection.by, {name for source, _ in read for name in source.attribute_names()}
    if by not in names:

        def likeness(name: str) -> tuple[bool, float]:
            ratio = difflib.SequenceMatcher(None, by.lower()[:200], name.lower()[:200]).ratio()
            # A slip of the hand, or a name without its prefix, comes before all others.
            return ratio >= 0.8 or name.endswith(f".{by}"), ratio

        nearest = max([*GROUPINGS, *sorted(names)], key=likeness)
        raise CommandError(
            printable(f"--by {by}: no span has this attribute. The nearest name is {nearest}.")
        )


def say_skipped(skipped: Skipped) -> None:
    if skipped.count:
        lines = [f"firsttoken: skipped {plural(skipped.count, 'line')}:"]
        lines += [printable(f"  {file}, line {n}: {why}") for file, n, why in skipped.first]
        if more := skipped.count - len(skipped.first):
            lines.append(f"  and {more:,} more")
        print(*lines, sep="\n", file=sys.stderr)


class _Progress:
    """One line on a terminal. A log gets a line now and then."""

    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._interval = 0.2 if self._on_terminal else 10.0
        self._next = time.monotonic() + (_QUIET_SECONDS if self._on_terminal else self._interval)
        self._shown = ""

    def update(self, done: int, size: int | None) -> None:
        if (now := time.monotonic()) >= self._next:
            self._next = now + self._interval
            of_all = f" of {size / 1e6:,.0f} MB ({min(done / size, 1):.0%})" if size else " MB"
            line = f"Read {done / 1e6:,.0f}{of_all}"
            if self._on_terminal:
                self.show(line)
            else:
                print(line, file=sys.stderr)

    def show(self, line: str) -> None:
        if self._on_terminal:
            print(f"\r{line.ljust(len(self._shown))}\r", end="", file=sys.stderr, flush=True)
            self._shown = line

    def close(self) -> None:
        if self._shown:
            self.show("")


def columns() -> int:
    return shutil.get_terminal_size((100, 24)).columns


def text_width() -> int:
    return max(min(columns(), 100), 20)


def paragraph(text: str) -> str:
    return textwrap.fill(printable(text), text_width())
