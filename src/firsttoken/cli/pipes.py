"""Input that can be read only once, for the commands that take several passes."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from firsttoken.cli.errors import CommandError
from firsttoken.report.errors import ReportError


@contextlib.contextmanager
def readable_again(location: str) -> Iterator[str]:
    """The location itself, or a copy if it is a pipe."""
    is_pipe = os.path.exists(location) and Path(location).is_fifo()
    if location != "-" and not is_pipe:
        yield location
        return
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        copy = Path(folder, "input")
        pipe = sys.stdin.buffer if location == "-" else stack.enter_context(open(location, "rb"))
        with copy.open("wb") as file:
            shutil.copyfileobj(pipe, file)
        try:
            yield str(copy)
        except (ReportError, CommandError) as error:
            raise CommandError(str(error).replace(str(copy), "the input")) from error
