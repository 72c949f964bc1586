"""What the commands that read traces share: the reading of a source."""

import argparse
import contextlib
import importlib.util
import sys
import textwrap
import time
from collections.abc import Callable, Iterator, Sequence

from firsttoken.cli.errors import CommandError
from firsttoken.cli.selecting import check_matches
from firsttoken.cli.terminal import columns, printable
from firsttoken.report.errors import ReportError
from firsttoken.report.figures import plural
from firsttoken.report.model import Skipped, Source, Summary
from firsttoken.report.selection import TRACE_ID, Selection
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
        check_matches(source, summary)
        if summary.is_empty or (needs_streams and not summary.groups):
            raise CommandError(_why_empty(source, summary))
        yield source, summary


def _why_empty(source: Source, summary: Summary) -> str:
    selection, where = source.selection, source.selection.where_in_words
    advice = "It should hold spans of streaming LLM calls, as `firsttoken run` writes them."
    if matches := [match for match in selection.where if match.name != TRACE_ID]:
        advice = f"`firsttoken report --by {matches[-1].name}` shows the values that there are."
    elif selection != Selection(selection.by):
        advice = "Try a longer period."
    one_trace = "that trace of " * (len(matches) < len(selection.where))
    return f"no streams in {one_trace}{source.label}{where}. {next(cache_notes(summary), advice)}"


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


def text_width() -> int:
    return max(min(columns(), 100), 20)


def paragraph(text: str) -> str:
    return textwrap.fill(printable(text), text_width())
