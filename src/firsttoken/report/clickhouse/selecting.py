"""Selects and names rows, as `files/selecting.py` does. A user's words are parameters."""

from collections.abc import Sequence
from typing import Any

from firsttoken import semconv
from firsttoken.report import selection, vocabulary
from firsttoken.report.selection import Selection


def first_text(*texts: str) -> str:
    return "coalesce(" + ", ".join(f"nullIf({text}, '')" for text in texts) + ", '')"


def parameters(chosen: Selection) -> dict[str, Any]:
    return {
        "attributes": chosen.attributes,
        **{f"attribute_{n}": name for n, name in enumerate(chosen.attributes)},
        **{f"values_{n}": list(match.values) for n, match in enumerate(chosen.where)},
    }


def key_columns(chosen: Selection, names: Sequence[str]) -> str:
    """A span's value of each key, as `key_0` and so on. The query must define `model`."""
    return ", ".join(
        f"{_value(key, chosen)} AS key_{n}" for n, key in enumerate(chosen.keys(names))
    )


def _value(key: str, chosen: Selection) -> str:
    own = [f"SpanAttributes['{name}']" for name in vocabulary.ALIASES.get(key, ())]
    if key in chosen.attributes:
        name = f"{{attribute_{chosen.attributes.index(key)}:String}}"
        return first_text(*own or [f"SpanAttributes[{name}]"], f"ResourceAttributes[{name}]")
    return {
        selection.MODEL: "model",
        selection.SERVICE: "toString(ServiceName)",
        selection.TRACE_ID: "lower(TraceId)",
    }.get(key, first_text(*own, "''"))


def selected(
    rows: str, chosen: Selection, names: Sequence[str], *, has_routes: bool = False
) -> str:
    """Those of `rows` that match, with the `name` of their group.

    With `has_routes` they have `linked_route` and `parent_route`, which their turn tells.
    """
    values = [
        first_text(f"key_{n}", "linked_route", "parent_route")
        if has_routes and key == semconv.HTTP_ROUTE
        else f"key_{n}"
        for n, key in enumerate(chosen.keys(names))
    ]
    matches = [
        f"has({{values_{n}:Array(String)}}, {value})"
        for n, value in enumerate(values[len(names) :])
    ]
    name = _name(values[: len(names)])
    return f"SELECT *, {name} AS name FROM ({rows}) WHERE {' AND '.join(matches) or 1}"


def _name(values: Sequence[str]) -> str:
    if len(values) == 1:
        return values[0]
    escaped = (rf"replaceRegexpAll({value}, '[|\\\\]', '\\\\\\0')" for value in values)
    shown = ", ".join(first_text(each, f"'{selection.NONE}'") for each in escaped)
    joined = f"concatWithSeparator('{selection.BETWEEN}', {shown})"
    return f"if(concat({', '.join(values)}) = '', '', {joined})"
