"""Asks ClickHouse for each answer. No answer grows with the number of streams, past a sample."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from firsttoken.report import model
from firsttoken.report.clickhouse import sql, turn_sql
from firsttoken.report.clickhouse.connection import Connection
from firsttoken.report.errors import ReportError
from firsttoken.report.model import (
    Group,
    Ranks,
    Selection,
    Skipped,
    Stream,
    Summary,
    Turn,
    TurnGroup,
    TurnSummary,
    Wanted,
)
from firsttoken.report.sampling import Cuts, Rows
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


class ClickHouseSource:
    def __init__(self, url: str, table: str, selection: Selection) -> None:
        self.skipped = Skipped()
        self._selection = selection
        self._connection = Connection(url)
        self.label = f"{self._connection.label} ({table})"
        database, _, name = table.rpartition(".")
        self._parameters: dict[str, Any] = {
            "database": database or self._connection.database,
            "table": name,
            "by": selection.by,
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
    def _streams(self) -> str:
        by = self._selection.by
        mixed = bool(self._connection.rows(sql.any_of_theirs(by), self._parameters))
        return sql.streams(by, mixed=mixed, turns=self._has_turns)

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

    def _ask(self, query: str, **parameters: Any) -> list[dict[str, Any]]:
        return self._connection.rows(self._streams + query, self._parameters | parameters)

    def _tuples(self, query: str, **parameters: Any) -> list[Any]:
        return sorted(tuple(row.values()) for row in self._ask(query, **parameters))

    def _ask_of_turns(self, query: str, **parameters: Any) -> list[dict[str, Any]]:
        start = turn_sql.turns(self._selection)
        return self._connection.rows(start + query, self._parameters | parameters)

    def summarize(self, slowest: int) -> Summary:
        found = self._ask(sql.SUMMARY)
        cache_hits = sum(row["streams"] for row in found if row["cache_hit"] and row["is_total"])
        rows = [row for row in found if not row["cache_hit"]]
        turns = self._summarize_turns(slowest) if self._has_turns else None
        groups = [Group.of(row["name"], row) for row in rows if not row["is_total"]]
        if not groups:
            return Summary(Group.empty(), [], [], turns, cache_hits)
        return Summary(
            next(Group.of(None, row) for row in rows if row["is_total"]),
            groups,
            [Stream(**row) for row in self._ask(sql.SLOWEST, count=slowest)] if slowest else [],
            turns,
            cache_hits,
        )

    def _summarize_turns(self, slowest: int) -> TurnSummary | None:
        rows = self._ask_of_turns(turn_sql.SUMMARY)
        groups = [TurnGroup.of(row["name"], row) for row in rows if not row["is_total"]]
        if not groups:
            return None
        top = self._ask_of_turns(turn_sql.SLOWEST, count=slowest) if slowest else []
        total = next(TurnGroup.of(None, row) for row in rows if row["is_total"])
        return TurnSummary(self._selection.turns_by, total, groups, list(map(Turn.of, top)))

    def attribute_names(self) -> set[str]:
        return {row["key"] for row in self._connection.rows(sql.ATTRIBUTE_NAMES, self._parameters)}

    def sample_streams(self, cuts: Cuts) -> Rows:
        found = self._ask(sql.SAMPLE, names=list(cuts), cuts=list(cuts.values()))
        return {row["name"]: row["taken"] for row in found}

    def sample_turns(self, cuts: Cuts) -> Rows:
        found = self._ask_of_turns(turn_sql.SAMPLE, names=list(cuts), cuts=list(cuts.values()))
        return {row["name"]: row["taken"] for row in found}

    def left_after(self, limits: Wanted[float]) -> Wanted[int]:
        return self._for_each_group(turn_sql.left_after, limits)

    def ranked_first_words(self, ranks: Wanted[int]) -> Wanted[float]:
        return self._for_each_group(turn_sql.ranked_first_words, ranks)

    def _for_each_group(self, query: Callable[[int], str], wanted: Wanted[Any]) -> Wanted[Any]:
        names = {turn_sql.key_of(name): name for name in wanted}
        lists = [list(each) for each in wanted.values()]
        rows = self._ask_of_turns(query(max(map(len, lists))), keys=list(names), wanted=lists)
        answers = {names[key]: values for key, values in (row.values() for row in rows)}
        return {name: values[: len(wanted[name])] for name, values in answers.items()}

    def ranked(self, ranks: Ranks) -> dict[str, dict[str, list[float]]]:
        most = max((len(at) for wanted in ranks.values() for at in wanted.values()), default=0)
        if not most:
            return {name: {measure: [] for measure in ranks[name]} for name in ranks}
        positions = {
            f"{measure}_ranks": [list(wanted.get(measure, ())) for wanted in ranks.values()]
            for measure in model.MEASURES
        }
        return {
            name: {
                measure: values[: len(ranks[name][measure])]
                for measure, values in zip(model.MEASURES, lists, strict=True)
                if measure in ranks[name]
            }
            for name, *lists in self._tuples(sql.ranked(most), names=list(ranks), **positions)
        }

    def histogram(self, names: Sequence[str]) -> list[tuple[str, int, int]]:
        return self._tuples(sql.HISTOGRAM, names=list(names))

    def over_time(
        self, names: Sequence[str], step_ns: int
    ) -> list[tuple[str, int, int, float, float]]:
        return self._tuples(sql.OVER_TIME, names=list(names), step=step_ns)

    def most_stalled(self) -> Stream | None:
        return next((Stream(**row) for row in self._ask(sql.MOST_STALLED)), None)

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
