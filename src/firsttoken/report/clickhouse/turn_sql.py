"""The queries about turns. They read a span as `files/turns.py` does."""

from collections.abc import Iterator

from firsttoken import semconv
from firsttoken.report import model, sampling, vocabulary
from firsttoken.report.clickhouse import sql
from firsttoken.report.clickhouse.sql import attribute, number, sane

_OUTCOME = attribute(semconv.TURN_OUTCOME)

ANY = f"SELECT 1 {sql.TURN_SPANS} LIMIT 1"


def turns(selection: model.Selection) -> str:
    """The start of a query, which defines `turns`."""
    parts = vocabulary.TURN_PARTS
    name = attribute(semconv.HTTP_ROUTE) if selection.turns_by_route else sql.name_by(selection.by)
    return f"""
    WITH turns AS (
        WITH
            {", ".join(f"{number(key)} AS told_{part}" for part, key in parts.items())},
            {" + ".join(f"told_{part}" for part in vocabulary.UNSEEN_PARTS)} AS to_text,
            first_word + {" + ".join(f"told_{part}" for part in parts)} AS whole
        SELECT
            TraceId AS trace_id,
            SpanId AS span_id,
            {sql.ID} AS id,
            toUnixTimestamp64Nano(Timestamp) AS start_ns,
            {name} AS name,
            {attribute(semconv.TURN_MODEL)} AS model,
            if(has({sql.strings(vocabulary.TURN_OUTCOMES)}, {_OUTCOME}),
                {_OUTCOME}, '{vocabulary.UNKNOWN}') AS outcome,
            if(outcome = '{semconv.TURN_ANSWERED}',
                {number(semconv.TURN_TIME_TO_FIRST_WORD)}, NULL) AS first_word,
            if(outcome = '{semconv.TURN_LEFT}',
                coalesce({number(semconv.TURN_TIME_TO_LEAVE)}, {sane("toInt64(Duration) / 1e9")}),
                NULL) AS time_to_leave,
            {", ".join(_parts())}
        {sql.TURN_SPANS}
        LIMIT 1 BY id)
    """


def _parts() -> Iterator[str]:
    for part in vocabulary.TURN_PARTS:
        yield f"if(whole IS NULL, NULL, told_{part}) AS wait_{part}"
    has_them = f"outcome = '{semconv.TURN_UNSEEN}' AND to_text IS NOT NULL"
    for part in vocabulary.UNSEEN_PARTS:
        yield f"if({has_them}, told_{part}, NULL) AS unseen_{part}"


def _aggregates() -> Iterator[str]:
    yield "count() AS turns, min(start_ns) AS first_ns, max(start_ns) AS last_ns"
    yield from sql.spreads(model.TURN_MEASURES)
    for outcome in vocabulary.TURN_OUTCOMES:
        yield f"countIf(outcome = '{outcome}') AS outcome_{outcome}"
    for column in model.TURN_AVERAGED:
        yield f"avg({column}) AS {column}_mean"


SUMMARY = f"""
    SELECT grouping(name) AS is_total, name, {", ".join(_aggregates())}
    FROM turns GROUP BY GROUPING SETS ((name), ())"""
SLOWEST = """
    SELECT * FROM turns WHERE first_word IS NOT NULL
    ORDER BY first_word DESC, trace_id, span_id LIMIT {count:UInt32}"""
SAMPLE = sql.sample(
    "turns", f"first_word IS NOT NULL OR outcome = '{semconv.TURN_UNSEEN}'", sampling.TURN_COLUMNS
)

# Each turn comes under two keys, as `key_of` spells them: its group's, and that of all together.
_BY_KEY = """
    FROM turns ARRAY JOIN ['', concat('=', name)] AS key
    WHERE has({keys:Array(String)}, key) GROUP BY key"""
_OF_KEY = "[indexOf({keys:Array(String)}, key)]"


def key_of(name: str | None) -> str:
    return "" if name is None else f"={name}"


def left_after(most: int) -> str:
    """For each key, a count for each limit."""
    limits = "{wanted:Array(Array(Float64))}" + _OF_KEY
    counts = (f"countIf(ifNull(time_to_leave > {limits}[{n + 1}], 0))" for n in range(most))
    return f"SELECT key, [{', '.join(counts)}] {_BY_KEY}"


def ranked_first_words(most: int) -> str:
    """For each key, a value for each rank."""
    ranks = "{wanted:Array(Array(UInt64))}" + _OF_KEY
    picks = (f"arraySort(groupArray(first_word))[{ranks}[{n + 1}]]" for n in range(most))
    return f"SELECT key, [{', '.join(picks)}] {_BY_KEY}"
