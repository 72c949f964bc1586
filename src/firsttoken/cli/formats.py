"""Results for programs: JSON and CSV."""

import argparse
import csv
import io
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from firsttoken.cli.errors import CommandError
from firsttoken.cli.terminal import printable

# A spreadsheet runs a cell that starts with one of these.
_FORMULA_STARTS = ("=", "+", "-", "@")


def add_format_options(parser: argparse.ArgumentParser) -> None:
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON, with times in seconds")
    formats.add_argument("--csv", action="store_true", help="print CSV, with times in seconds")


def as_json(record: Mapping[str, Any]) -> str:
    return json.dumps(record, indent=2, allow_nan=False)


def as_csv(records: Sequence[Mapping[str, Any]]) -> str:
    rows = [dict(_cells(record)) for record in records]
    columns = list(dict.fromkeys(key for row in rows for key in row))
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().removesuffix("\n")


def _cells(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in record.items():
        if isinstance(value, Mapping):
            yield from _cells(value, f"{prefix}{key}.")
        elif isinstance(value, str):
            shown = printable(value)
            yield prefix + key, "'" * shown.lstrip().startswith(_FORMULA_STARTS) + shown
        else:
            yield prefix + key, " ".join(value) if isinstance(value, list) else value


def check_page_path(path: Path) -> None:
    """Before a long read, and because `--html *.jsonl` would write over the first trace file."""
    if os.path.isdir(path) or not os.path.isdir(path.parent):
        raise CommandError(f"cannot write {path}: --html needs a file in a folder that exists.")
    is_taken = os.path.isfile(path) and os.path.getsize(path)
    if is_taken and path.suffix.lower() not in (".html", ".htm"):
        raise CommandError(f"{path} exists and is not a page. Give --html a name ending in .html.")


def write_page(path: Path, page: str) -> None:
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}.") from error
