"""Asks ClickHouse for each answer. No answer grows with the number of streams, past a sample."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from firsttoken.report.clickhouse import selecting, sql, turn_sql
from firsttoken.report.clickhouse.connection import Connection
from firsttoken.report.clickhouse.table import ClickHouseTable
from firsttoken.report.errors import ReportError
from firsttoken.report.model import Selection, Skipped, Source, Stream
from firsttoken.report.traces import MOST_SPANS, Event, Span

_COLUMNS = """
    SELECT name, type FROM system.columns
    WHERE database = {database:String} AND table = {table:String}"""
_NEEDED = (
    *("Timestamp", "Duration", "TraceId", "SpanId", "ParentSpanId", "ServiceName", "StatusCode"),
    *("SpanAttributes", "ResourceAttributes"),
    *("Events.Timestamp", "Events.Name", "Events.Attributes"),
)
# ClickHouse's DateTime64(9) overflows in comparisons near the end of its range.
_LATEST_NS = 9 * 10**18


class ClickHouseSource(Source):
    def __init__(self, url: str, table: str, selection: Selection) -> None:
        self.skipped = Skipped()
        self.selection = selection
        self.streams = ClickHouseTable("streams", self._ask_of_streams)
        self.turns = ClickHouseTable("turns", self._ask_of_turns)
        self._connection = Connection(url)
        self.label = f"{self._connection.label} ({table})"
        database, _, name = table.rpartition(".")
        self._parameters: dict[str, Any] = {
            "database": database or self._connection.database,
            "table": name,
            **selecting.parameters(selection),
            "since": min(selection.since_ns, _LATEST_NS),
            "until": min(selection.until_ns, _LATEST_NS),
        }
        try:
            self._check_table()
        except ReportError:
            self.close()
            raise

    @functools.cached_property
    def _has_turns(self) -> bool:
        return bool(self._connection.rows(turn_sql.ANY, self._parameters))

    @functools.cached_property
    def _streams_clause(self) -> str:
        mixed = bool(self._connection.rows(sql.any_of_theirs(self.selection), self._parameters))
        return sql.streams(self.selection, mixed=mixed, turns=self._has_turns)

    def _check_table(self) -> None:
        found = self._connection.rows(_COLUMNS, self._parameters)
        types = {column["name"]: column["type"] for column in found}
        table = "{database}.{table}".format_map(self._parameters)
        if not types:
            raise ReportError(
                f"{self._connection.label} has no table {table} that this user can read: name the "
                "Collector's table of traces with --table DATABASE.TABLE."
            )
        missing = [name for name in _NEEDED if name not in types]
        if missing or not types["SpanAttributes"].startswith("Map("):
            fault = f"it has no column {missing[0]}" if missing else "its attributes are not maps"
            raise ReportError(
                f"{table} is not in the Collector's default schema for traces ({fault}): name "
                "such a table, or a view in that schema, with --table."
            )

    def _ask_of_streams(self, query: str, parameters: Mapping[str, Any]) -> list[dict[str, Any]]:
        return self._connection.rows(
            self._streams_clause + query, self._parameters | dict(parameters)
        )

    def _ask_of_turns(self, query: str, parameters: Mapping[str, Any]) -> list[dict[str, Any]]:
        clause = turn_sql.turns(self.selection)
        return self._connection.rows(clause + query, self._parameters | dict(parameters))

    def has_turns(self) -> bool:
        return self._has_turns

    def count_cache_hits(self) -> int:
        # The first query needs only an index, and spares most tables the scan of the second.
        if not self._connection.rows(sql.ANY_CACHE_HIT, self._parameters):
            return 0
        return int(self._ask_of_streams(sql.CACHE_HITS, {})[0]["hits"])

    def attribute_names(self) -> set[str]:
        return {row["key"] for row in self._connection.rows(sql.ATTRIBUTE_NAMES, self._parameters)}

    def chunks(self, stream: Stream) -> list[float]:
        which = {"start": stream.start_ns, "trace": stream.trace_id, "span": stream.span_id}
        rows = self._connection.rows(sql.CHUNKS, self._parameters | which)
        return [time for row in rows for times in row.values() for time in times]

    def spans(self, prefixes: Sequence[str]) -> list[Span]:
        which = {"prefixes": list(prefixes), "count": MOST_SPANS + 1}
        rows = self._connection.rows(sql.SPANS, self._parameters | which)
        for row in rows:
            row["events"] = [Event(*event) for event in row["events"]]
        return [Span(**row) for row in rows]

    def close(self) -> None:
        self._connection.close()
