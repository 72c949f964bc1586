"""Selects and names rows. `clickhouse/selecting.py` does the same in SQL.

While files are read, a row's `name` holds its values of `Selection.keys`: the value itself if there
is one key, and else a JSON list. Rows are selected only once each call is down to one span, and
the turns are known.
"""

from collections.abc import Iterator, Mapping, Sequence

import msgspec
import polars as pl
from polars import col, lit, when

from firsttoken import semconv
from firsttoken.report import selection, vocabulary
from firsttoken.report.files import otlp
from firsttoken.report.files.otlp import Attributes, Span, text
from firsttoken.report.selection import Selection

#: A route, and a span whose stream or children belong to a turn of that route.
Claim = tuple[str, str, str, bool]
CLAIM_SCHEMA = {
    **dict.fromkeys(("turn_route", "trace_id", "span_id"), pl.String),
    "is_turn": pl.Boolean,
}


def resource_values(keys: Sequence[str], resource: Attributes) -> dict[str, str]:
    own = {selection.SERVICE: vocabulary.SERVICE}
    return {key: text(resource.get(own.get(key, key))) for key in keys}


def packed_values(
    keys: Sequence[str], span: Span, attributes: Attributes, model: str, resource: Mapping[str, str]
) -> str:
    def value(key: str) -> str:
        if key == selection.MODEL:
            return model
        if key == selection.TRACE_ID:
            return otlp.as_hex(span.trace_id).lower()
        if key == selection.SERVICE:
            return resource[key]
        found = otlp.first_text(attributes, vocabulary.ALIASES.get(key, (key,)))
        return found or ("" if key == selection.PROVIDER else resource[key])

    return value(keys[0]) if len(keys) == 1 else msgspec.json.encode([*map(value, keys)]).decode()


def claims(turn: Span, route: str) -> Iterator[Claim]:
    """A turn is the parent of each of its streams, or links to it."""
    named: list[Span | otlp.Link] = [turn, *(otlp.decode_links(turn.links) or ())]
    for each in named:
        trace_id, span_id = (otlp.as_hex(x).lower() for x in (each.trace_id, each.span_id))
        yield route, trace_id, span_id, each is turn


def with_turn_routes(streams: pl.DataFrame, claimed: pl.DataFrame) -> pl.DataFrame:
    """With `turn_route`, for the streams that do not tell theirs. Both have the column `id`."""
    routes = claimed.group_by("id", "is_turn").agg(col("turn_route").min())
    linked = routes.filter(~col("is_turn")).drop("is_turn")
    of_children = routes.filter("is_turn").select(parent="id", parent_route="turn_route")
    return (
        streams.join(linked, on="id", how="left", maintain_order="left")
        .join(of_children, on="parent", how="left", maintain_order="left")
        .with_columns(turn_route=pl.coalesce("turn_route", "parent_route", lit("")))
        .drop("parent_route")
    )


def selected(
    rows: pl.DataFrame, chosen: Selection, names: Sequence[str], *, route_may_follow: bool = False
) -> pl.DataFrame:
    """Those that match, with the name of their group. `names` are what they are grouped by."""
    keys = chosen.keys(names)
    has_routes = "turn_route" in rows.columns
    if len(keys) == 1 and not has_routes:
        return rows
    if len(keys) > 1:
        rows = rows.with_columns(col("name").str.json_decode(pl.List(pl.String)))
    values = [col("name").list.get(n) if len(keys) > 1 else col("name") for n in range(len(keys))]
    for n, key in enumerate(keys):
        if key == semconv.HTTP_ROUTE and has_routes:
            values[n] = when(values[n] != "").then(values[n]).otherwise("turn_route")
    for match, value in zip(chosen.where, values[len(names) :], strict=True):
        is_open = route_may_follow and match.name == semconv.HTTP_ROUTE
        rows = rows.filter(value.is_in([*match.values, *[""] * is_open]))
    return rows.with_columns(name=_name(values[: len(names)])).drop("turn_route", strict=False)


def _name(values: Sequence[pl.Expr]) -> pl.Expr:
    if len(values) == 1:
        return values[0]
    escaped = (x.str.replace_all(r"[|\\]", r"\$0").replace("", selection.NONE) for x in values)
    has_any = pl.any_horizontal(value != "" for value in values)
    return (
        when(has_any).then(pl.concat_str(escaped, separator=selection.BETWEEN)).otherwise(lit(""))
    )
