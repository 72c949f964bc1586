"""Text for a terminal."""

import io
import itertools
import os
import shutil
import sys
import unicodedata
from collections.abc import Collection, Sequence

_NARROWEST_NAME = 10


def printable(text: str) -> str:
    """`text` with its escape sequences and other control characters spelt out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def width(text: str) -> int:
    """The columns that printable text takes in a terminal."""
    if text.isascii():
        return len(text)
    spacing = (char for char in text if not unicodedata.combining(char))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)


def shorten(text: str, most: int) -> str:
    """Printable, and cut in the middle: names of models differ at either end."""
    text = printable(text)
    if width(text) <= most:
        return text
    keep = most - 3
    while width(short := f"{text[: keep - keep // 2]}...{text[len(text) - keep // 2 :]}") > most:
        keep -= 1
    return short


def columns() -> int:
    return shutil.get_terminal_size((100, 24)).columns


def table(
    rows: Sequence[Sequence[str]],
    right_aligned: Collection[int] = (),
    names: Collection[int] = (),
) -> str:
    """The columns that hold `names` are shortened to fit the terminal, the widest first."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]
    for _ in range(sum(size + 2 for size in widths) - 2 - columns() if names else 0):
        widest = max(names, key=widths.__getitem__)
        if widths[widest] <= _NARROWEST_NAME:
            break
        widths[widest] -= 1
    for row, index in itertools.product(cells, names):
        row[index] = shorten(row[index], widths[index])

    def padded(index: int, cell: str) -> str:
        padding = " " * (widths[index] - width(cell))
        return padding + cell if index in right_aligned else cell + padding

    return "\n".join(
        "  ".join(padded(index, cell) for index, cell in enumerate(row)).rstrip() for row in cells
    )


def emit(text: str) -> None:
    """Print the result, to a terminal of any encoding or to a reader that has gone."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        print(text, flush=True)
    except BrokenPipeError:
        # Python would otherwise fail again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
