"""The table of streams, which reads a span as `files/rows.py` and `files/streams.py` do.

Only the project's own constants are written into the text. Whatever a user gives is a parameter.
"""

from collections.abc import Iterable, Iterator

from firsttoken import semconv
from firsttoken.report import model, vocabulary
from firsttoken.report.clickhouse.selecting import first_text, key_columns, selected
from firsttoken.report.selection import Selection

TABLE = "{database:Identifier}.{table:Identifier}"


def strings(names: Iterable[str]) -> str:
    return "[" + ", ".join(f"'{name}'" for name in names) + "]"


def attribute(key: str) -> str:
    return f"SpanAttributes['{key}']"


def sane(value: str) -> str:
    return f"if({value} >= 0 AND {value} < {vocabulary.ABSURD}, {value}, NULL)"


def number(*keys: str) -> str:
    text = first_text(*map(attribute, keys)) if len(keys) > 1 else attribute(keys[0])
    return sane(f"toFloat64OrNull({text})")


def _event_times(*names: str) -> str:
    """Seconds from the span's start to each of these events."""
    return (
        "arrayMap(t -> (toUnixTimestamp64Nano(t) - toUnixTimestamp64Nano(Timestamp)) / 1e9, "
        f"arrayFilter((t, n) -> has({strings(names)}, n), Events.Timestamp, Events.Name))"
    )


_REQUEST = attribute(vocabulary.OPENINFERENCE_REQUEST)
_MODEL = first_text(
    *map(attribute, vocabulary.REQUESTED_MODEL),
    f"JSONExtractString({_REQUEST}, 'model')",
    *map(attribute, vocabulary.ANSWERING_MODEL),
)
_TOLD_TOKENS = (
    f"if(told['{semconv.TOKENS_ESTIMATED}'] = 'true', '', told['{semconv.TOTAL_TOKENS}'])"
)
_OUTPUT_TOKENS = first_text(
    *map(attribute, vocabulary.OUTPUT_TOKENS), f"if(measured, '', {_TOLD_TOKENS})"
)
_OUTCOME = attribute(semconv.FIRSTTOKEN_OUTCOME)
_FAILED = "StatusCode IN ('Error', 'STATUS_CODE_ERROR')"
ID = "if(SpanId = '', cityHash64(Timestamp, Duration), cityHash64(TraceId, SpanId))"
_IN_PERIOD = """Timestamp >= fromUnixTimestamp64Nano({since:Int64})
        AND Timestamp < fromUnixTimestamp64Nano({until:Int64})"""
# This needs only the map's keys, on which the exporter's table has an index.
_IS_TURN = f"mapContains(SpanAttributes, '{semconv.TURN_OUTCOME}')"
TURN_SPANS = f"FROM {TABLE} WHERE {_IN_PERIOD} AND {_IS_TURN}"
ANY_CACHE_HIT = f"""
    SELECT 1 FROM {TABLE}
    WHERE {_IN_PERIOD} AND mapContains(SpanAttributes, '{semconv.FIRSTTOKEN_CACHE_HIT}') LIMIT 1"""
ATTRIBUTE_NAMES = f"""
    WITH arrayConcat(mapKeys(SpanAttributes), mapKeys(ResourceAttributes)) AS names
    SELECT DISTINCT arrayJoin(names) AS key
    FROM {TABLE} WHERE {_IN_PERIOD}
    ORDER BY NOT has({{attributes:Array(String)}}, key) LIMIT {model.MOST_NAMES}"""


def _causes() -> Iterator[str]:
    lacks_parts = f"ttft IS NULL OR {number(semconv.WAIT_PROVIDER)} IS NULL"
    for column, key in vocabulary.CAUSE_NUMBERS.items():
        is_part = key in vocabulary.STREAM_PARTS.values()
        value = f"if({lacks_parts}, NULL, {number(key)})" if is_part else number(key)
        yield f"{value} AS {column}"
    for column, key in vocabulary.CAUSE_FLAGS.items():
        yield f"nullIf({attribute(key)}, '') = 'true' AS {column}"
    for column, key in vocabulary.CAUSE_TEXTS.items():
        yield f"{attribute(key)} AS {column}"


def _spans(selection: Selection) -> str:
    """A row for each span that tells of a stream."""
    return f"""
    WITH
        {_event_times(*vocabulary.FIRST_TOKEN_EVENTS)} AS our_times,
        {_event_times(vocabulary.OPENINFERENCE_EVENT)} AS their_times,
        arrayFirstIndex(n -> has({strings(vocabulary.COMPLETE_EVENTS)}, n), Events.Name) AS end_at,
        Events.Attributes[end_at] AS told,
        {_OUTCOME} != '' AS measured,
        {_FAILED} AS failed,
        {number(semconv.FIRSTTOKEN_TIME_TO_FIRST_TOKEN)} AS first_token,
        {number(semconv.FIRSTTOKEN_TIME_PER_OUTPUT_TOKEN)} AS per_token,
        NOT measured AS may_fall_back,
        if(notEmpty(our_times), {sane("arrayMin(our_times)")}, NULL) AS by_ours,
        if(notEmpty(their_times) AND may_fall_back, {sane("arrayMin(their_times)")}, NULL)
            AS by_theirs,
        if(may_fall_back, {number(semconv.GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK)}, NULL)
            AS by_attribute,
        if(measured, {_OUTCOME}, told['{semconv.OUTCOME}']) AS told_outcome,
        first_token - {number(semconv.FIRSTTOKEN_TIME_TO_HEADERS)} AS from_headers,
        if(from_headers < 0, 0, from_headers) AS after_headers,
        ifNull({number(semconv.FIRSTTOKEN_APP_TIME_BEFORE_FIRST_TOKEN)}, 0) AS program,
        multiIf(
            per_token > 0, 1 / per_token,
            NOT measured AND NOT failed AND output_tokens > 1 AND duration > ttft
                AND ifNull({number(*vocabulary.REASONING_TOKENS)}, 0) = 0,
            (output_tokens - 1) / (duration - ttft),
            NULL) AS pace,
        {_MODEL} AS model,
        ResourceAttributes['{vocabulary.PROCESS}'] AS process,
        if(ParentSpanId != '', ParentSpanId, process) AS beside
    SELECT
        TraceId AS trace_id,
        SpanId AS span_id,
        {ID} AS id,
        cityHash64(TraceId, ParentSpanId) AS parent,
        if(beside = '', 0, cityHash64(beside, model)) AS place,
        if(process = '', 0, cityHash64(process, model)) AS root_place,
        {attribute(semconv.FIRSTTOKEN_CACHE_HIT)} = 'true' AS cache_hit,
        toUnixTimestamp64Nano(Timestamp) AS start_ns,
        intDiv(start_ns, {vocabulary.SAME_START_NS}) AS slot,
        {key_columns(selection, selection.stream_names)},
        measured OR end_at > 0 OR notEmpty(our_times) AS ours,
        coalesce(first_token, by_ours, by_theirs, by_attribute) AS ttft,
        multiIf(
            first_token IS NOT NULL OR by_ours IS NOT NULL, 0,
            by_theirs IS NOT NULL, 1,
            ttft IS NOT NULL, 2,
            if(measured, first_token IS NULL, end_at > 0 OR failed) AND empty(our_times), 3,
            4) AS marker_rank,
        {strings(vocabulary.MARKERS)}[marker_rank + 1] AS marker,
        ttft IS NOT NULL AS has_wait,
        multiIf(
            has({strings(vocabulary.OUTCOMES)}, told_outcome), told_outcome,
            failed, '{semconv.OUTCOME_ERROR}',
            '{vocabulary.UNKNOWN}') AS outcome,
        {sane("toInt64(Duration) / 1e9")} AS duration,
        if(empty(our_times), 0, ifNull(arrayMin(our_times) - first_token, 0)) AS call_offset,
        if(first_token IS NULL, NULL, {number(semconv.FIRSTTOKEN_TIME_TO_FIRST_ANSWER)}) AS answer,
        {number(semconv.FIRSTTOKEN_LONGEST_GAP)} AS longest_gap,
        {number(semconv.FIRSTTOKEN_STALLS)} AS stalls,
        {number(semconv.FIRSTTOKEN_RETRIES)} AS retries,
        {number(*vocabulary.INPUT_TOKENS)} AS input_tokens,
        arrayLastOrNull(least -> ifNull(input_tokens >= least, 0), {list(vocabulary.PROMPT_SIZES)})
            AS prompt_size,
        if(cached_tokens <= input_tokens, input_tokens, NULL) AS told_input,
        if(cached_tokens <= input_tokens, cached_tokens, NULL) AS told_cached,
        told_input * told_input AS told_input_squared,
        {sane(f"toFloat64OrNull({_OUTPUT_TOKENS})")} AS output_tokens,
        {sane("pace")} AS tokens_per_second,
        if(ttft < after_headers, 0, ttft - after_headers) AS wait_headers,
        if(wait_headers IS NULL, NULL, least(program, after_headers)) AS wait_program,
        after_headers - wait_program AS wait_first_token,
        {", ".join(_causes())}
    FROM {TABLE}
    WHERE {_IN_PERIOD}
        AND NOT {_IS_TURN}
        AND (ours OR (
            (notEmpty(their_times)
                OR {attribute(semconv.GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK)} != ''
                OR {attribute(semconv.GEN_AI_REQUEST_STREAM)} = 'true'
                OR JSONExtractRaw({_REQUEST}, 'stream') = 'true')
            AND {attribute(vocabulary.OPENINFERENCE_KIND)} IN ('', 'LLM')
            AND NOT has(
                {strings(vocabulary.NOT_A_CALL)}, {attribute(semconv.GEN_AI_OPERATION_NAME)})))
    """


def any_of_theirs(selection: Selection) -> str:
    return f"SELECT 1 FROM ({_spans(selection)}) WHERE NOT ours LIMIT 1"


def _with_turn_routes(calls: str) -> str:
    """A turn is the parent of each of its streams, or links to it."""
    route = attribute(semconv.HTTP_ROUTE)
    linked = "arrayJoin(arrayMap((t, s) -> cityHash64(t, s), Links.TraceId, Links.SpanId))"
    by_link, by_parent = (
        f"SELECT {claimed} AS {kind}_id, min({route}) AS {kind}_route "
        f"{TURN_SPANS} AND {route} != '' GROUP BY {kind}_id"
        for kind, claimed in (("linked", linked), ("parent", ID))
    )
    return f"""
        SELECT * FROM (
            SELECT * FROM ({calls}) AS bare LEFT JOIN ({by_link}) AS links ON id = linked_id
        ) AS linked LEFT JOIN ({by_parent}) AS parents ON parent = parent_id"""


def streams(selection: Selection, *, mixed: bool, turns: bool) -> str:
    """The start of a query, which defines `calls`, and `streams`: those that no cache answered.

    Only `mixed` spans need the costly joins.
    """
    levels = range(1, vocabulary.MOST_NESTING + 1)
    joins = " ".join(
        f"LEFT ANY JOIN (SELECT id, parent FROM spans) AS up{n} ON up{n - 1}.parent = up{n}.id"
        for n in levels
    )
    call = ", ".join(f"nullIf(up{n}.id, 0)" for n in reversed(levels))
    # A turn takes in our span that has no parent, and leaves another tool's without one.
    in_turn = f"parent IN (SELECT {ID} {TURN_SPANS})"
    place = f"arrayJoin([place, if({in_turn}, root_place, 0)])" if turns else "place"
    told_best = f"""
        WHERE ours OR (
            id IN (
                SELECT argMin(up0.id, (NOT up0.ours, up0.marker_rank, up0.start_ns, up0.span_id))
                FROM spans AS up0 {joins}
                GROUP BY coalesce({call}, up0.id)
                HAVING NOT max(up0.ours))
            AND (place, slot) NOT IN (
                SELECT {place} AS our_place, slot + arrayJoin([-1, 0, 1])
                FROM spans WHERE ours AND our_place != 0))
    """
    calls = f"SELECT * FROM spans {told_best if mixed else ''} LIMIT 1 BY id"
    if has_routes := turns and semconv.HTTP_ROUTE in selection.attributes:
        calls = _with_turn_routes(calls)
    return f"""
    WITH spans AS ({_spans(selection)}),
    calls AS ({selected(calls, selection, selection.stream_names, has_routes=has_routes)}),
    streams AS (SELECT * FROM calls WHERE NOT cache_hit)
    """


CACHE_HITS = "SELECT count() AS hits FROM calls WHERE cache_hit"
CHUNKS = f"""
    SELECT arraySort({_event_times(*vocabulary.CHUNK_EVENTS)}) FROM {TABLE}
    WHERE Timestamp = fromUnixTimestamp64Nano({{start:Int64}})
        AND TraceId = {{trace:String}} AND SpanId = {{span:String}}
    LIMIT 1"""
_IS_WANTED = "arrayExists(prefix -> startsWith(lower({0}), prefix), {{prefixes:Array(String)}})"
SPANS = f"""
    SELECT
        lower(TraceId) AS trace_id,
        lower(SpanId) AS span_id,
        lower(ParentSpanId) AS parent_id,
        SpanName AS name,
        toUnixTimestamp64Nano(Timestamp) AS start_ns,
        start_ns + toInt64(Duration) AS end_ns,
        {_FAILED} AS failed,
        SpanAttributes AS attributes,
        arrayZip(Events.Name, arrayMap(t -> toUnixTimestamp64Nano(t), Events.Timestamp),
            Events.Attributes) AS events,
        if({_IS_TURN}, arrayMap(id -> lower(id), Links.TraceId), []) AS linked
    FROM {TABLE}
    WHERE {_IN_PERIOD} AND ({_IS_WANTED.format("TraceId")}
        OR (arrayExists(id -> {_IS_WANTED.format("id")}, Links.TraceId) AND {_IS_TURN}))
    LIMIT {{count:UInt32}}"""
