"""The standard metrics under the names that the GenAI conventions have moved to."""

from collections.abc import Collection

from opentelemetry.metrics import Meter

from firsttoken import semconv
from firsttoken.telemetry.buckets import STANDARD_SECONDS, STANDARD_TOKENS
from firsttoken.telemetry.instruments import NO_EXEMPLAR, Pairs, Sums, histogram
from firsttoken.timing.measure import Result

# By the field of a reply that each counts.
_COUNTERS = {
    "input_tokens": (semconv.METRIC_INFERENCE_USAGE_INPUT, "Input tokens, cached ones included"),
    "output_tokens": (semconv.METRIC_INFERENCE_USAGE_OUTPUT, "Output tokens, reasoning included"),
    "cache_read_tokens": (semconv.METRIC_INFERENCE_USAGE_CACHE_READ, "Tokens read from a cache"),
    "cache_write_tokens": (semconv.METRIC_INFERENCE_USAGE_CACHE_WRITE, "Tokens put in a cache"),
    "reasoning_tokens": (semconv.METRIC_INFERENCE_USAGE_REASONING, "Output tokens of reasoning"),
}
_HISTOGRAMS = (
    (semconv.METRIC_INFERENCE_DURATION, STANDARD_SECONDS, "From a call's start to its end", "s"),
    (
        semconv.METRIC_INFERENCE_TIME_TO_FIRST_CHUNK,
        STANDARD_SECONDS,
        "From the start of a call to its first generated output",
        "s",
    ),
    (semconv.METRIC_INFERENCE_INPUT_TOKENS, STANDARD_TOKENS, "A call's input tokens", "{token}"),
    (semconv.METRIC_INFERENCE_OUTPUT_TOKENS, STANDARD_TOKENS, "A call's output tokens", "{token}"),
)
# The conventions require a modality, and have this value for counts that are not split by it.
_MODALITY = (semconv.GEN_AI_TOKEN_MODALITY, "unknown")


class LatestConventions:
    def __init__(self, meter: Meter, *, with_histograms: bool) -> None:
        self._counters = [
            (field, name, Sums(meter, name, "{token}", about))
            for field, (name, about) in _COUNTERS.items()
        ]
        self._histograms = {
            row[0]: histogram(meter, *row) for row in _HISTOGRAMS if with_histograms
        }

    def forget_counts(self) -> None:
        for _, _, sums in self._counters:
            sums.forget()

    def record(self, result: Result, attributes: Pairs, left_to_peers: Collection[str]) -> None:
        reply, labels = result.reply, dict(attributes)
        for name, value in (
            (semconv.METRIC_INFERENCE_DURATION, result.times.duration),
            (semconv.METRIC_INFERENCE_TIME_TO_FIRST_CHUNK, result.times.time_to_first_token),
            (semconv.METRIC_INFERENCE_INPUT_TOKENS, reply.input_tokens),
            (semconv.METRIC_INFERENCE_OUTPUT_TOKENS, reply.output_tokens),
        ):
            if value is not None and name in self._histograms and name not in left_to_peers:
                self._histograms[name].record(value, labels, NO_EXEMPLAR)
        # Tokens are spent whether or not a call fails, so their counters have no error type.
        spent = (*(pair for pair in attributes if pair[0] != semconv.ERROR_TYPE), _MODALITY)
        for field, name, sums in self._counters:
            if (getattr(reply, field) or 0) > 0 and name not in left_to_peers:
                sums.add(getattr(reply, field), spent)
