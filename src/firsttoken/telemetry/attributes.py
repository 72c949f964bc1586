"""A call's facts under their attribute names."""

from datetime import datetime, timedelta

from firsttoken import semconv
from firsttoken.telemetry.facts import Attributes, Request, Result


def request_attributes(request: Request) -> Attributes:
    known = {
        semconv.GEN_AI_OPERATION_NAME: request.operation,
        semconv.GEN_AI_PROVIDER_NAME: request.provider,
        semconv.GEN_AI_REQUEST_MODEL: request.model,
        semconv.GEN_AI_REQUEST_STREAM: True,
        semconv.SERVER_ADDRESS: request.host,
        semconv.SERVER_PORT: request.port,
        **request.parameters,
    }
    return {name: value for name, value in known.items() if value is not None}


def reply_attributes(result: Result) -> Attributes:
    reply = result.reply
    reasons = tuple(map(reply.finish_reasons.__getitem__, sorted(reply.finish_reasons)))
    known = {
        semconv.ERROR_TYPE: result.error_type,
        semconv.GEN_AI_RESPONSE_ID: reply.id,
        semconv.GEN_AI_RESPONSE_MODEL: reply.model,
        semconv.GEN_AI_RESPONSE_FINISH_REASONS: reasons or None,
        semconv.GEN_AI_USAGE_INPUT_TOKENS: reply.input_tokens,
        semconv.GEN_AI_USAGE_OUTPUT_TOKENS: reply.output_tokens,
        semconv.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS: reply.cache_read_tokens,
        semconv.GEN_AI_USAGE_CACHE_WRITE_INPUT_TOKENS: reply.cache_write_tokens,
        semconv.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS: reply.reasoning_tokens,
    }
    return {name: value for name, value in known.items() if value is not None}


def stream_attributes(result: Result) -> Attributes:
    times = result.times
    known = {
        semconv.FIRSTTOKEN_OUTCOME: result.outcome,
        semconv.FIRSTTOKEN_TIME_TO_FIRST_TOKEN: times.time_to_first_token,
        semconv.FIRSTTOKEN_TIME_TO_FIRST_ANSWER: times.time_to_first_answer,
        semconv.FIRSTTOKEN_TIME_TO_HEADERS: times.time_to_headers,
        semconv.FIRSTTOKEN_TIME_PER_OUTPUT_TOKEN: times.time_per_output_token,
        semconv.FIRSTTOKEN_TIME_PER_CHUNK: times.time_per_chunk,
        semconv.FIRSTTOKEN_LONGEST_GAP: times.longest_gap,
        semconv.FIRSTTOKEN_STALLS: times.stalls,
        semconv.FIRSTTOKEN_APP_TIME: times.app_time,
        semconv.FIRSTTOKEN_APP_TIME_BEFORE_FIRST_TOKEN: times.app_time_before_first_token,
        semconv.FIRSTTOKEN_RETRIES: result.retries,
        semconv.GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK: times.time_to_first_token,
    }
    if result.for_langfuse and times.time_to_first_token is not None:
        first_token_ns = result.timestamp(times.time_to_first_token)
        known[semconv.LANGFUSE_COMPLETION_START_TIME] = _as_langfuse_time(first_token_ns)
    return {name: value for name, value in known.items() if value is not None}


def _as_langfuse_time(timestamp_ns: int) -> str:
    """Langfuse's SDK encodes the time as JSON, so the quotes are part of the value."""
    moment = datetime(1970, 1, 1) + timedelta(microseconds=timestamp_ns // 1000)
    return f'"{moment.isoformat()}Z"'
