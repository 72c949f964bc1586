"""The table of turns. It reads a span as `files/turns.py` does."""

from collections.abc import Iterator

from firsttoken import semconv
from firsttoken.report import hang_ups, model, steps, vocabulary
from firsttoken.report.clickhouse import sql
from firsttoken.report.clickhouse.selecting import key_columns, selected
from firsttoken.report.clickhouse.sql import attribute, number, sane

_OUTCOME = attribute(semconv.TURN_OUTCOME)
_STEP_ATTRIBUTES = ", ".join(f"told['{key}']" for key in steps.ATTRIBUTES)
_STEPS = f"""toJSONString(arrayFilter(
    (step, event) -> event = '{semconv.EVENT_TURN_STEP}',
    arrayMap((at, told) -> (toUnixTimestamp64Nano(at) - start_ns, {_STEP_ATTRIBUTES}),
        Events.Timestamp, Events.Attributes),
    Events.Name))"""

ANY = f"SELECT 1 {sql.TURN_SPANS} LIMIT 1"


def turns(selection: model.Selection) -> str:
    """The start of a query, which defines `turns`."""
    parts = vocabulary.TURN_PARTS
    every_turn = f"""
        WITH
            {", ".join(f"{number(key)} AS told_{part}" for part, key in parts.items())},
            {" + ".join(f"told_{part}" for part in vocabulary.UNSEEN_PARTS)} AS to_text,
            first_word + {" + ".join(f"told_{part}" for part in parts)} AS whole
        SELECT
            TraceId AS trace_id,
            SpanId AS span_id,
            {sql.ID} AS id,
            toUnixTimestamp64Nano(Timestamp) AS start_ns,
            {key_columns(selection, selection.turn_names)},
            {attribute(semconv.TURN_MODEL)} AS model,
            if(has({sql.strings(vocabulary.TURN_OUTCOMES)}, {_OUTCOME}),
                {_OUTCOME}, '{vocabulary.UNKNOWN}') AS outcome,
            if(outcome = '{semconv.TURN_ANSWERED}',
                {number(semconv.TURN_TIME_TO_FIRST_WORD)}, NULL) AS first_word,
            coalesce(first_word, {number(semconv.TURN_TIME_TO_LEAVE)},
                {sane("toInt64(Duration) / 1e9")}) AS waited,
            if(outcome = '{semconv.TURN_LEFT}', waited, NULL) AS time_to_leave,
            first_word IS NOT NULL OR outcome = '{semconv.TURN_UNSEEN}' AS has_wait,
            {attribute(semconv.TURN_HUNG_UP)} = 'true' AS hung_up,
            hung_up AND has_wait AS mid_answer,
            if(hung_up, {number(semconv.TURN_TIME_AFTER_HANG_UP)}, NULL) AS {hang_ups.TIME},
            {hang_ups.TIME} >= {hang_ups.RAN_ON_SECONDS} AS ran_on,
            if(outcome = '{semconv.TURN_UNSEEN}', {attribute(semconv.TURN_UNSEEN_REASON)}, '')
                AS unseen_reason,
            {_STEPS} AS steps,
            {", ".join(_parts())}
        {sql.TURN_SPANS}
        LIMIT 1 BY id"""
    return f"WITH turns AS ({selected(every_turn, selection, selection.turn_names)})"


def _parts() -> Iterator[str]:
    for part in vocabulary.TURN_PARTS:
        yield f"if(whole IS NULL, NULL, told_{part}) AS wait_{part}"
    has_them = f"outcome = '{semconv.TURN_UNSEEN}' AND to_text IS NOT NULL"
    for part in vocabulary.UNSEEN_PARTS:
        yield f"if({has_them}, told_{part}, NULL) AS unseen_{part}"
