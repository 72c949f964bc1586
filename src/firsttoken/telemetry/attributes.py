"""A call's facts under their attribute names. One that is not known is left out.

The checks are written out because a table of names takes twice as long, for every call.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from firsttoken import semconv
from firsttoken.facts import Attributes, Request
from firsttoken.timing.measure import Result

_MOST_FAILURES = 64


def known_attributes(given: Mapping[str, Any] | None) -> Attributes:
    return {name: value for name, value in (given or {}).items() if value is not None}


def request_attributes(request: Request) -> Attributes:
    known: Attributes = {
        semconv.GEN_AI_OPERATION_NAME: request.operation,
        semconv.GEN_AI_REQUEST_STREAM: True,
    }
    if request.provider is not None:
        known[semconv.GEN_AI_PROVIDER_NAME] = request.provider
    if request.model is not None:
        known[semconv.GEN_AI_REQUEST_MODEL] = request.model
    if request.host is not None:
        known[semconv.SERVER_ADDRESS] = request.host
    if request.port is not None:
        known[semconv.SERVER_PORT] = request.port
    if request.route is not None:
        known[semconv.ROUTE] = request.route
    if request.labels:
        known.update(request.labels)
    return known | request.parameters


def reply_attributes(result: Result) -> Attributes:
    reply = result.reply
    known: Attributes = {}
    if result.error_type is not None:
        known[semconv.ERROR_TYPE] = result.error_type
    if reply.id is not None:
        known[semconv.GEN_AI_RESPONSE_ID] = reply.id
    if reply.model is not None:
        known[semconv.GEN_AI_RESPONSE_MODEL] = reply.model
    if reasons := reply.finish_reasons:
        in_order = map(reasons.__getitem__, sorted(reasons))
        known[semconv.GEN_AI_RESPONSE_FINISH_REASONS] = tuple(in_order)
    if reply.input_tokens is not None:
        known[semconv.GEN_AI_USAGE_INPUT_TOKENS] = reply.input_tokens
    if reply.output_tokens is not None:
        known[semconv.GEN_AI_USAGE_OUTPUT_TOKENS] = reply.output_tokens
    if reply.cache_read_tokens is not None:
        known[semconv.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS] = reply.cache_read_tokens
    if reply.cache_write_tokens is not None:
        known[semconv.GEN_AI_USAGE_CACHE_WRITE_INPUT_TOKENS] = reply.cache_write_tokens
    if reply.reasoning_tokens is not None:
        known[semconv.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS] = reply.reasoning_tokens
    known |= reply.account
    return known


def stream_attributes(result: Result, *, for_langfuse: bool) -> Attributes:
    times = result.times
    known: Attributes = {semconv.FIRSTTOKEN_OUTCOME: result.outcome}
    if (first_token := times.time_to_first_token) is not None:
        known[semconv.FIRSTTOKEN_TIME_TO_FIRST_TOKEN] = first_token
    if times.time_to_first_answer is not None:
        known[semconv.FIRSTTOKEN_TIME_TO_FIRST_ANSWER] = times.time_to_first_answer
    if times.time_to_first_text is not None:
        known[semconv.FIRSTTOKEN_TIME_TO_FIRST_TEXT] = times.time_to_first_text
    if times.time_to_headers is not None:
        known[semconv.FIRSTTOKEN_TIME_TO_HEADERS] = times.time_to_headers
    if times.time_per_output_token is not None:
        known[semconv.FIRSTTOKEN_TIME_PER_OUTPUT_TOKEN] = times.time_per_output_token
    if times.time_per_chunk is not None:
        known[semconv.FIRSTTOKEN_TIME_PER_CHUNK] = times.time_per_chunk
    if times.longest_gap is not None:
        known[semconv.FIRSTTOKEN_LONGEST_GAP] = times.longest_gap
    if times.stalls is not None:
        known[semconv.FIRSTTOKEN_STALLS] = times.stalls
    if times.app_time is not None:
        known[semconv.FIRSTTOKEN_APP_TIME] = times.app_time
    if times.app_time_before_first_token is not None:
        known[semconv.FIRSTTOKEN_APP_TIME_BEFORE_FIRST_TOKEN] = times.app_time_before_first_token
    if times.loop_blocked is not None:
        known[semconv.FIRSTTOKEN_LOOP_BLOCKED] = times.loop_blocked
        if times.loop_blocked_by is not None:
            known[semconv.FIRSTTOKEN_LOOP_BLOCKED_BY] = times.loop_blocked_by
    if times.buffered and not result.request.cache_hit:
        known[semconv.FIRSTTOKEN_BUFFERED] = True
    if result.request.cache_hit:
        known[semconv.FIRSTTOKEN_CACHE_HIT] = True
    if result.retries is not None:
        known[semconv.FIRSTTOKEN_RETRIES] = result.retries
    known |= result.parts
    if result.is_reused is not None:
        known[semconv.FIRSTTOKEN_CONNECTION_REUSED] = result.is_reused
    if failures := result.failures[:_MOST_FAILURES]:
        known[semconv.FIRSTTOKEN_RETRY_REASONS] = tuple(failure.reason for failure in failures)
        models = (failure.model for failure in failures if failure.model != result.request.model)
        if left_behind := tuple(dict.fromkeys(filter(None, models))):
            known[semconv.FIRSTTOKEN_FALLBACK_FROM] = left_behind
    if first_token is not None:
        known[semconv.GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK] = first_token
        if for_langfuse:
            moment = _as_langfuse_time(result.timestamp(first_token))
            known[semconv.LANGFUSE_COMPLETION_START_TIME] = moment
    return known


def _as_langfuse_time(timestamp_ns: int) -> str:
    """Langfuse's SDK encodes the time as JSON, so the quotes are part of the value."""
    moment = datetime(1970, 1, 1) + timedelta(microseconds=timestamp_ns // 1000)
    return f'"{moment.isoformat()}Z"'
