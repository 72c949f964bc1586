"""Results for programs: JSON and CSV."""

import argparse
import csv
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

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
            plain = printable(value)
            yield prefix + key, "'" * plain.lstrip().startswith(_FORMULA_STARTS) + plain
        else:
            yield prefix + key, " ".join(value) if isinstance(value, list) else value
