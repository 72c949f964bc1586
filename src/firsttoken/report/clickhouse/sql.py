"""The queries. They read a span as `files/rows.py` and `files/streams.py` do.

Only the project's own constants are written into the text. Whatever a user gives is a parameter.
"""

import dataclasses
from collections.abc import Iterable, Iterator

from firsttoken import semconv
from firsttoken.report import model, vocabulary

TABLE = "{database:Identifier}.{table:Identifier}"
_STREAM_COLUMNS = ", ".join(field.name for field in dataclasses.fields(model.Stream))


def _strings(names: Iterable[str]) -> str:
    return "[" + ", ".join(f"'{name}'" for name in names) + "]"


def _attribute(key: str) -> str:
    return f"SpanAttributes['{key}']"


def _first(*texts: str) -> str:
    return "coalesce(" + ", ".join(f"nullIf({text}, '')" for text in texts) + ", '')"


def _sane(value: str) -> str:
    return f"if({value} >= 0 AND {value} < {vocabulary.ABSURD}, {value}, NULL)"


def _number(*keys: str) -> str:
    text = _first(*map(_attribute, keys)) if len(keys) > 1 else _attribute(keys[0])
    return _sane(f"toFloat64OrNull({text})")


def _event_times(*names: str) -> str:
    """Seconds from the span's start to each of these events."""
    return (
        "arrayMap(t -> (toUnixTimestamp64Nano(t) - toUnixTimestamp64Nano(Timestamp)) / 1e9, "
        f"arrayFilter((t, n) -> has({_strings(names)}, n), Events.Timestamp, Events.Name))"
    )


_REQUEST = _attribute(vocabulary.OPENINFERENCE_REQUEST)
_NAMES = {
    "model": "model",
    "provider": _first(*map(_attribute, vocabulary.PROVIDER)),
    "service": "toString(ServiceName)",
}
_ANY_ATTRIBUTE = _first("SpanAttributes[{by:String}]", "ResourceAttributes[{by:String}]")
_MODEL = _first(
    *map(_attribute, vocabulary.REQUESTED_MODEL),
    f"JSONExtractString({_REQUEST}, 'model')",
    *map(_attribute, vocabulary.ANSWERING_MODEL),
)
_TOLD_TOKENS = (
    f"if(told['{semconv.TOKENS_ESTIMATED}'] = 'true', '', told['{semconv.TOTAL_TOKENS}'])"
)
_OUTPUT_TOKENS = _first(
    *map(_attribute, vocabulary.OUTPUT_TOKENS), f"if(measured, '', {_TOLD_TOKENS})"
)
_OUTCOME = _attribute(semconv.FIRSTTOKEN_OUTCOME)


def _spans(by: str) -> str:
    """A row for each span that tells of a stream."""
    return f"""
    WITH
        {_event_times(*vocabulary.FIRST_TOKEN_EVENTS)} AS our_times,
        {_event_times(vocabulary.OPENINFERENCE_EVENT)} AS their_times,
        arrayFirstIndex(n -> has({_strings(vocabulary.COMPLETE_EVENTS)}, n), Events.Name) AS end_at,
        Events.Attributes[end_at] AS told,
        {_OUTCOME} != '' AS measured,
        StatusCode IN ('Error', 'STATUS_CODE_ERROR') AS failed,
        {_number(semconv.FIRSTTOKEN_TIME_TO_FIRST_TOKEN)} AS first_token,
        {_number(semconv.FIRSTTOKEN_TIME_PER_OUTPUT_TOKEN)} AS per_token,
        NOT measured OR first_token IS NOT NULL AS may_fall_back,
        if(notEmpty(our_times), {_sane("arrayMin(our_times)")}, NULL) AS by_ours,
        if(notEmpty(their_times) AND may_fall_back, {_sane("arrayMin(their_times)")}, NULL)
            AS by_theirs,
        if(may_fall_back, {_number(semconv.GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK)}, NULL)
            AS by_attribute,
        if(measured, {_OUTCOME}, told['{semconv.OUTCOME}']) AS told_outcome,
        first_token - {_number(semconv.FIRSTTOKEN_TIME_TO_HEADERS)} AS from_headers,
        if(from_headers < 0, 0, from_headers) AS after_headers,
        ifNull({_number(semconv.FIRSTTOKEN_APP_TIME_BEFORE_FIRST_TOKEN)}, 0) AS program,
        multiIf(
            per_token > 0, 1 / per_token,
            NOT measured AND NOT failed AND output_tokens > 1 AND duration > ttft
                AND ifNull({_number(*vocabulary.REASONING_TOKENS)}, 0) = 0,
            (output_tokens - 1) / (duration - ttft),
            NULL) AS pace,
        {_MODEL} AS model,
        if(ParentSpanId != '', ParentSpanId, ResourceAttributes['{vocabulary.PROCESS}']) AS beside
    SELECT
        TraceId AS trace_id,
        SpanId AS span_id,
        if(SpanId = '', cityHash64(Timestamp, Duration), cityHash64(TraceId, SpanId)) AS id,
        cityHash64(TraceId, ParentSpanId) AS parent,
        if(beside = '', 0, cityHash64(beside, model)) AS place,
        toUnixTimestamp64Nano(Timestamp) AS start_ns,
        intDiv(start_ns, {vocabulary.SAME_START_NS}) AS slot,
        {_NAMES.get(by, _ANY_ATTRIBUTE)} AS name,
        measured OR end_at > 0 OR notEmpty(our_times) AS ours,
        coalesce(by_ours, by_theirs, by_attribute) AS ttft,
        multiIf(
            by_ours IS NOT NULL, 0,
            by_theirs IS NOT NULL, 1,
            ttft IS NOT NULL, 2,
            if(measured, first_token IS NULL, end_at > 0 OR failed) AND empty(our_times), 3,
            4) AS marker,
        multiIf(
            has({_strings(vocabulary.OUTCOMES)}, told_outcome), told_outcome,
            failed, '{semconv.OUTCOME_ERROR}',
            '{vocabulary.UNKNOWN}') AS outcome,
        {_sane("toInt64(Duration) / 1e9")} AS duration,
        {_number(semconv.FIRSTTOKEN_TIME_TO_FIRST_ANSWER)} + (ttft - first_token) AS answer,
        {_number(semconv.FIRSTTOKEN_LONGEST_GAP)} AS longest_gap,
        {_number(semconv.FIRSTTOKEN_STALLS)} AS stalls,
        {_number(semconv.FIRSTTOKEN_RETRIES)} AS retries,
        {_number(*vocabulary.INPUT_TOKENS)} AS input_tokens,
        {_sane(f"toFloat64OrNull({_OUTPUT_TOKENS})")} AS output_tokens,
        {_sane("pace")} AS tokens_per_second,
        if(ttft < after_headers, 0, ttft - after_headers) AS wait_headers,
        if(wait_headers IS NULL, NULL, least(program, after_headers)) AS wait_program,
        after_headers - wait_program AS wait_first_token
    FROM {TABLE}
    WHERE Timestamp >= fromUnixTimestamp64Nano({{since:Int64}})
        AND Timestamp < fromUnixTimestamp64Nano({{until:Int64}})
        AND (ours OR (
            (notEmpty(their_times)
                OR {_attribute(semconv.GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK)} != ''
                OR {_attribute(semconv.GEN_AI_REQUEST_STREAM)} = 'true'
                OR JSONExtractRaw({_REQUEST}, 'stream') = 'true')
            AND {_attribute(vocabulary.OPENINFERENCE_KIND)} IN ('', 'LLM')
            AND NOT has(
                {_strings(vocabulary.NOT_A_CALL)}, {_attribute(semconv.GEN_AI_OPERATION_NAME)})))
    """


def any_of_theirs(by: str) -> str:
    return f"SELECT 1 FROM ({_spans(by)}) WHERE NOT ours LIMIT 1"


def streams(by: str, *, mixed: bool) -> str:
    """The start of a query, which defines `streams`. Only `mixed` spans need the costly joins."""
    levels = range(1, vocabulary.MOST_NESTING + 1)
    joins = " ".join(
        f"LEFT ANY JOIN (SELECT id, parent FROM spans) AS up{n} ON up{n - 1}.parent = up{n}.id"
        for n in levels
    )
    call = ", ".join(f"nullIf(up{n}.id, 0)" for n in reversed(levels))
    told_best = f"""
        WHERE ours OR (
            id IN (
                SELECT argMin(up0.id, (NOT up0.ours, up0.marker, up0.start_ns, up0.span_id))
                FROM spans AS up0 {joins}
                GROUP BY coalesce({call}, up0.id)
                HAVING NOT max(up0.ours))
            AND (place, slot) NOT IN (
                SELECT place, slot + arrayJoin([-1, 0, 1]) FROM spans WHERE ours AND place != 0))
    """
    return f"""
    WITH spans AS ({_spans(by)}),
    streams AS (SELECT * FROM spans {told_best if mixed else ""} LIMIT 1 BY id)
    """


def _aggregates() -> Iterator[str]:
    yield "count() AS streams, min(start_ns) AS first_ns, max(start_ns) AS last_ns"
    levels = ", ".join(str(percentile / 100) for percentile in model.PERCENTILES)
    for measure in model.MEASURES:
        yield f"count({measure}) AS {measure}_count"
        for index, level in enumerate(model.PERCENTILES, 1):
            yield f"quantilesExactInclusive({levels})({measure})[{index}] AS {measure}_p{level}"
    for index, marker in enumerate(vocabulary.MARKERS):
        yield f"countIf(marker = {index}) AS marker_{marker}"
    for outcome in vocabulary.OUTCOMES:
        yield f"countIf(outcome = '{outcome}') AS outcome_{outcome}"
    for wait in model.WAITS:
        yield f"avg(wait_{wait}) AS wait_{wait}_mean"
    for column in model.COUNTED:
        yield f"count({column}) AS {column}_count, sum({column}) AS {column}_sum"
        yield f"countIf({column} > 0) AS {column}_hits"


SUMMARY = f"""
    SELECT grouping(name) AS is_total, name, {", ".join(_aggregates())}
    FROM streams GROUP BY GROUPING SETS ((name), ())"""
SLOWEST = f"""
    SELECT {_STREAM_COLUMNS} FROM streams WHERE ttft IS NOT NULL
    ORDER BY ttft DESC, trace_id, span_id LIMIT {{count:UInt32}}"""
MOST_STALLED = f"""
    SELECT {_STREAM_COLUMNS} FROM streams
    WHERE ttft IS NOT NULL AND stalls > 0 AND longest_gap IS NOT NULL
    ORDER BY longest_gap DESC, trace_id, span_id LIMIT 1"""

_TIMED = "FROM streams WHERE ttft IS NOT NULL AND has({names:Array(String)}, name)"
HISTOGRAM = f"""
    SELECT name,
        toInt64(floor(log10(greatest(ttft, {model.SHORTEST_BINNED})) * {model.BINS_PER_DECADE}))
            AS bin,
        count()
    {_TIMED} GROUP BY name, bin"""
OVER_TIME = f"""
    SELECT name, intDiv(start_ns, {{step:Int64}}) * {{step:Int64}} AS period, count(),
        quantileExactInclusive(0.5)(ttft), quantileExactInclusive(0.95)(ttft)
    {_TIMED} GROUP BY name, period"""
CHUNKS = f"""
    SELECT arraySort({_event_times(*vocabulary.CHUNK_EVENTS)}) FROM {TABLE}
    WHERE Timestamp = fromUnixTimestamp64Nano({{start:Int64}})
        AND TraceId = {{trace:String}} AND SpanId = {{span:String}}
    LIMIT 1"""


def ranked(most_ranks: int) -> str:
    """For each name, a list of values for each measure. A rank that is not given reads as 0."""

    def values(measure: str) -> str:
        ranks = f"{{{measure}_ranks:Array(Array(UInt64))}}[indexOf({{names:Array(String)}}, name)]"
        picks = (f"arraySort(groupArray({measure}))[{ranks}[{n + 1}]]" for n in range(most_ranks))
        return f"[{', '.join(picks)}]"

    return f"""
    SELECT name, {", ".join(map(values, model.MEASURES))}
    FROM streams WHERE has({{names:Array(String)}}, name) GROUP BY name"""
