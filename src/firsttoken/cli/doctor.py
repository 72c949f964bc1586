"""`firsttoken doctor`: why no telemetry shows up, and what to do about it."""

import argparse
import platform
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from firsttoken import __version__
from firsttoken.cli.terminal import emit, printable

if TYPE_CHECKING:
    from firsttoken.doctor.findings import Section


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "doctor",
        help="find out why no telemetry shows up",
        description="Check the SDKs, other instrumentors, settings and exporters of this "
        "environment. The exit code is 1 if there is a problem.",
    )
    parser.add_argument(
        "--send", action="store_true", help="export one test span to the configured endpoint"
    )
    parser.set_defaults(handle=_handle)


def _handle(arguments: argparse.Namespace) -> int:
    from firsttoken.doctor.examination import examine

    title = f"firsttoken {__version__} on Python {platform.python_version()} ({sys.executable})"
    emit(printable(title))
    sections = examine(send=arguments.send)
    emit("\n".join(_lines(sections)))
    return int(any(section.problems for section in sections))


def _lines(sections: Sequence["Section"]) -> Iterator[str]:
    for section in sections:
        yield f"\n{section.title}"
        rows = [(printable(name), text) for name, text in section.rows]
        width = max((len(name) for name, _ in rows), default=0)
        yield from (_wrapped(f"  {name:{width}}  ", text) for name, text in rows)
    problems = [problem for section in sections for problem in section.problems]
    count = len(problems)
    yield f"\n{count} problem{'s' * (count > 1)}" if problems else "\nNo problems found."
    for number, problem in enumerate(problems, start=1):
        yield _wrapped(f"{number:3}. ", problem.what)
        yield _wrapped("     Fix: ", problem.fix)


def _wrapped(lead: str, text: str) -> str:
    return textwrap.fill(
        printable(text),
        max(shutil.get_terminal_size((100, 24)).columns, len(lead) + 30),
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )
