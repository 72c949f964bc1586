"""Opens the source that a command line names."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence

from firsttoken.report.errors import ReportError
from firsttoken.report.model import Selection, Source
from firsttoken.report.traces import Traces

_TABLE = "otel_traces"

#: Told the bytes read so far, and how many there are if that is known.
Progress = Callable[[int, int | None], None]


def is_url(location: str) -> bool:
    return re.match(r"[A-Za-z][\w+.-]+://", location) is not None


def open_source(
    locations: Sequence[str],
    selection: Selection,
    *,
    table: str | None = None,
    timelines: int = 0,
    progress: Progress | None = None,
) -> Source:
    """`timelines` is how many of the slowest streams will be asked for their chunks."""
    if any(map(is_url, locations)):
        if len(locations) > 1:
            raise ReportError("give one ClickHouse URL, or files, but not several or both.")
        from firsttoken.report.clickhouse.source import ClickHouseSource

        return ClickHouseSource(locations[0], table or _TABLE, selection)
    from firsttoken.report.files.source import FileSource

    return FileSource(locations, selection, timelines=timelines, progress=progress)


@contextlib.contextmanager
def open_traces(location: str, selection: Selection, table: str | None) -> Iterator[Traces]:
    if is_url(location):
        from firsttoken.report.clickhouse.source import ClickHouseSource

        with contextlib.closing(ClickHouseSource(location, table or _TABLE, selection)) as source:
            yield source
    else:
        from firsttoken.report.files.traces import FileTraces

        yield FileTraces([location], selection)
