"""Findings, for a terminal."""

import os
import re
import shlex
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from firsttoken.cli import reading
from firsttoken.cli.terminal import printable
from firsttoken.report.figures import plural
from firsttoken.report.model import Selection
from firsttoken.report.sources import is_url

if TYPE_CHECKING:
    from firsttoken.report.findings.conclusion import Conclusion
    from firsttoken.report.findings.rules import Finding

#: So many fill a screen.
MOST_SHOWN = 3


def show_command(locations: Sequence[str], table: str | None = None) -> str:
    """The command that opens a trace of this source, less its id. A URL may hold a password."""
    is_one_path = len(locations) == 1 and locations[0] != "-" and not is_url(locations[0])
    words = [shlex.quote(locations[0]) if is_one_path else "SOURCE"]
    return " ".join(
        ["firsttoken show", *["--table", shlex.quote(table or "")] * bool(table), *words]
    )


def describe(findings: Sequence["Finding"], show: str, most: int | None = MOST_SHOWN) -> str:
    """With `most` None, every finding is shown and every group is named."""
    from firsttoken.report.findings import naming, topics, wording

    blocks, told = [], topics.topics(findings)
    for number, topic in enumerate(told[:most], 1):
        finding, evidence = topic.first, topic.evidence(most and topics.MOST_NAMED)
        label = f"{number}. "
        indent = " " * len(label)
        advice = wording.advice(finding)
        if steps := naming.lines(finding):
            lines = _wrapped(label, evidence)
            for time, text in steps:
                lines += _wrapped(f"{indent}{time:>8}  " if time else indent, text)
            lines += _wrapped(indent, advice)
        else:
            lines = _wrapped(label, f"{evidence} {advice}")
        # An id is the spans' text, and this line is there to be pasted into a shell.
        if re.fullmatch("[0-9a-f]+", trace_id := finding.example[0]):
            lines.append(printable(f"{indent}Example: {show} {trace_id}"))
        blocks.append("\n".join(lines))
    if hidden := len(told) - len(blocks):
        blocks.append(f"`firsttoken report --all` has {plural(hidden, 'more finding')}.")
    return "\n\n".join(blocks)


def _wrapped(label: str, text: str) -> list[str]:
    return textwrap.wrap(
        printable(text),
        reading.text_width(),
        initial_indent=label,
        subsequent_indent=" " * len(label),
    )


def conclusion_text(conclusion: "Conclusion", show: str, most: int | None = MOST_SHOWN) -> str:
    limits = "\n".join(map(reading.paragraph, conclusion.limits))
    found = describe(conclusion.findings, show, most) or conclusion.no_finding
    return f"{found}\n\n{limits}" if limits else found


def findings_of_file(path: Path, offset: int = 0) -> str | None:
    """Of a trace file from byte `offset` on. None without the report extra, or without streams."""
    if not reading.has_extra():
        return None
    from firsttoken.report.files.source import FileSource
    from firsttoken.report.findings.conclusion import conclude

    source = FileSource([os.path.abspath(path)], Selection(), offset=offset)
    if (summary := source.summarize(0)).is_empty:
        return None
    return conclusion_text(conclude(source, summary), show_command([str(path)]))
