"""A table of spans in ClickHouse. `files/table.py` gives the same answers from memory.

Only the project's own constants are written into a query. Whatever a user gives is a parameter.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from firsttoken.report.sampling import KEYS, MOST_ROWS, MULTIPLIER, Cuts, Rows
from firsttoken.report.span_table import (
    BINS_PER_DECADE,
    PERCENTILES,
    SHORTEST_BINNED,
    Aggregate,
    Row,
    Wanted,
    WantedByColumn,
)

#: Runs a query, with its parameters, after the clause that defines the table.
Ask = Callable[[str, Mapping[str, Any]], list[dict[str, Any]]]

_NAMES = "{names:Array(String)}"
_KEYS = "{keys:Array(String)}"


class ClickHouseTable:
    def __init__(self, name: str, ask: Ask) -> None:
        self._name = name
        self._ask = ask

    def aggregate(
        self, aggregates: Sequence[Aggregate], by: Sequence[str] = ("name",)
    ) -> tuple[Row, list[Row]]:
        figures = ", ".join(f"{_expression(each)} AS {each.name}" for each in aggregates)
        keys = ", ".join(by)
        query = f"""
            SELECT grouping({by[0]}) AS is_total, {keys}, {figures}
            FROM {self._name} GROUP BY GROUPING SETS (({keys}), ())"""
        rows = self._ask(query, {})
        total = next((row for row in rows if row["is_total"]), {})
        return total, [row for row in rows if not row["is_total"]]

    def largest(
        self, column: str, count: int, columns: Sequence[str], positive: Sequence[str] = ()
    ) -> list[Row]:
        query = f"""
            SELECT {", ".join(columns)} FROM {self._name}
            WHERE {column} IS NOT NULL {"".join(f" AND {each} > 0" for each in positive)}
            ORDER BY {column} DESC, trace_id, span_id LIMIT {{count:UInt32}}"""
        return [*self._ask(query, {"count": count})] if count else []

    def sample(self, columns: Sequence[str], cuts: Cuts, *, with_wait: bool = True) -> Rows:
        digits = "reinterpretAsUInt32(reverse(unhex(extract(lower(span_id), '([0-9a-f]{1,8})$'))))"
        key = f"(toUInt64(start_ns) % {KEYS} + {digits}) % {KEYS} * {MULTIPLIER} % {KEYS}"
        query = f"""
            SELECT name, groupArray({MOST_ROWS})(({", ".join(columns)})) AS taken FROM {self._name}
            WHERE {"has_wait" if with_wait else 1}
                AND {key} < {{cuts:Array(UInt64)}}[indexOf({_NAMES}, name)]
            GROUP BY name"""
        rows = self._ask(query, {"names": list(cuts), "cuts": list(cuts.values())})
        return {row["name"]: row["taken"] for row in rows}

    def count_above(self, column: str, limits: Wanted[float]) -> Wanted[int]:
        wanted = {name: {column: each} for name, each in limits.items()}
        found = self._for_each_group("countIf(ifNull({column} > {item}, 0))", "Float64", wanted)
        return {name: counts[column] for name, counts in found.items()}

    def ranked(self, ranks: WantedByColumn[int]) -> WantedByColumn[float]:
        return self._for_each_group("arraySort(groupArray({column}))[{item}]", "UInt64", ranks)

    def histogram(self, column: str, names: Sequence[str]) -> list[tuple[str, int, int]]:
        logarithm = f"log10(greatest({column}, {SHORTEST_BINNED}))"
        key = f"toInt64(floor({logarithm} * {BINS_PER_DECADE}))"
        return self._by_name_and(key, "count()", column, names=list(names))

    def over_time(
        self, column: str, names: Sequence[str], step_ns: int
    ) -> list[tuple[str, int, int, float, float]]:
        key = "intDiv(start_ns, {step:Int64}) * {step:Int64}"
        p50, p95 = (f"quantileExactInclusive({level})({column})" for level in (0.5, 0.95))
        figures = f"count(), {p50}, {p95}"
        return self._by_name_and(key, figures, column, names=list(names), step=step_ns)

    def _by_name_and(self, key: str, figures: str, known: str, **parameters: Any) -> list[Any]:
        query = f"""
            SELECT name, {key} AS second_key, {figures} FROM {self._name}
            WHERE {known} IS NOT NULL AND has({_NAMES}, name) GROUP BY name, second_key"""
        return sorted(tuple(row.values()) for row in self._ask(query, parameters))

    def _for_each_group(
        self, answer: str, item_type: str, wanted: WantedByColumn[Any]
    ) -> WantedByColumn[Any]:
        """`answer` is an aggregate of a `column` for one `item`. All are found in one scan."""
        names = {"" if name is None else f"={name}": name for name in wanted}
        parameters: dict[str, Any] = {"keys": list(names)}
        answers = []
        for column in dict.fromkeys(c for each in wanted.values() for c in each if each[c]):
            lists = [list(each.get(column, ())) for each in wanted.values()]
            parameters[f"for_{column}"] = lists
            # An item past the end of a group's list reads as 0, and its answer is dropped below.
            items = f"{{for_{column}:Array(Array({item_type}))}}[indexOf({_KEYS}, key)]"
            each_answer = (
                answer.format(column=column, item=f"{items}[{n + 1}]")
                for n in range(max(map(len, lists)))
            )
            answers.append(f"[{', '.join(each_answer)}] AS of_{column}")
        # Each row comes under two keys: that of all rows together, and its group's.
        query = f"""
            SELECT key, {", ".join(answers)}
            FROM {self._name} ARRAY JOIN ['', concat('=', name)] AS key
            WHERE has({_KEYS}, key) GROUP BY key"""
        rows = {names[row["key"]]: row for row in self._ask(query, parameters)} if answers else {}
        return {
            name: {
                column: rows.get(name, {}).get(f"of_{column}", [])[: len(items)]
                for column, items in each.items()
            }
            for name, each in wanted.items()
        }


def _expression(aggregate: Aggregate) -> str:
    column = aggregate.column
    match aggregate.function:
        case "positive":
            return f"countIf({column} > 0)"
        case "equal":
            return f"countIf({column} = '{aggregate.argument}')"
        case "percentile":
            # Spelt alike for every level, so that ClickHouse sorts the values once.
            levels = ", ".join(str(level / 100) for level in PERCENTILES)
            position = PERCENTILES.index(int(aggregate.argument)) + 1
            return f"quantilesExactInclusive({levels})({column})[{position}]"
        case "mean":
            return f"avg({column})"
        case same_name:
            return f"{same_name}({column})"
