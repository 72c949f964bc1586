"""Which of a call's facts goes under which attribute name."""

import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from firsttoken import semconv
from firsttoken.facts import Attributes


class Table(NamedTuple):
    names: tuple[str, ...]
    #: Gives the value for each name, in order. None stands for a fact that is not known.
    values_of: Callable[[Any], tuple[Any, ...]]


def _table(fields: Mapping[str, str]) -> Table:
    return Table(tuple(fields), operator.attrgetter(*fields.values()))


#: Fields of a `Request`.
OF_REQUEST = _table(
    {
        semconv.GEN_AI_PROVIDER_NAME: "provider",
        semconv.GEN_AI_REQUEST_MODEL: "model",
        semconv.SERVER_ADDRESS: "host",
        semconv.SERVER_PORT: "port",
    }
)
#: Fields of a `Result`. On a span that is nearly full, the earlier ones get the free slots.
OF_STREAM = _table(
    {
        semconv.FIRSTTOKEN_OUTCOME: "outcome",
        semconv.FIRSTTOKEN_TIME_TO_FIRST_TOKEN: "times.time_to_first_token",
        semconv.FIRSTTOKEN_TIME_TO_FIRST_ANSWER: "times.time_to_first_answer",
        semconv.FIRSTTOKEN_TIME_TO_HEADERS: "times.time_to_headers",
        semconv.FIRSTTOKEN_TIME_PER_OUTPUT_TOKEN: "times.time_per_output_token",
        semconv.FIRSTTOKEN_TIME_PER_CHUNK: "times.time_per_chunk",
        semconv.FIRSTTOKEN_LONGEST_GAP: "times.longest_gap",
        semconv.FIRSTTOKEN_STALLS: "times.stalls",
        semconv.FIRSTTOKEN_APP_TIME: "times.app_time",
        semconv.FIRSTTOKEN_APP_TIME_BEFORE_FIRST_TOKEN: "times.app_time_before_first_token",
        semconv.FIRSTTOKEN_RETRIES: "retries",
        semconv.GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK: "times.time_to_first_token",
    }
)
OF_REPLY = _table(
    {
        semconv.ERROR_TYPE: "error_type",
        semconv.GEN_AI_RESPONSE_ID: "reply.id",
        semconv.GEN_AI_RESPONSE_MODEL: "reply.model",
        semconv.GEN_AI_RESPONSE_FINISH_REASONS: "reply.reasons_in_order",
        semconv.GEN_AI_USAGE_INPUT_TOKENS: "reply.input_tokens",
        semconv.GEN_AI_USAGE_OUTPUT_TOKENS: "reply.output_tokens",
        semconv.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS: "reply.cache_read_tokens",
        semconv.GEN_AI_USAGE_CACHE_WRITE_INPUT_TOKENS: "reply.cache_write_tokens",
        semconv.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS: "reply.reasoning_tokens",
    }
)


def known_attributes(given: Mapping[str, Any] | None) -> Attributes:
    return {name: value for name, value in (given or {}).items() if value is not None}
