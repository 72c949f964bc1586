"""The instruments of one meter provider, and what a call records on them."""

import threading
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from opentelemetry.context import Context
from opentelemetry.metrics import CallbackOptions, Histogram, Meter, Observation

from firsttoken import semconv
from firsttoken.guard import guarded, report_fault
from firsttoken.telemetry import buckets, open_streams
from firsttoken.telemetry.facts import Request, Result

MOST_DISTINCT_VALUES = 200

# Not empty, or the SDK would take the current context in its place.
_NO_EXEMPLAR = Context({"firsttoken-no-exemplar": True})

_STATES = (
    semconv.STATE_WAITING,
    semconv.STATE_FLOWING,
    semconv.STATE_STALLED,
    semconv.STATE_PAUSED,
)


class _CappedValues:
    """Lets the first values through and calls the rest `_OTHER`: users can choose them."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def admit(self, value: str) -> str:
        if value not in self._seen:
            if len(self._seen) >= MOST_DISTINCT_VALUES:
                return semconv.OTHER
            self._seen.add(value)
        return value


class Metrics:
    def __init__(self, meter: Meter) -> None:
        def histogram(name: str, bounds: Sequence[float], about: str, unit: str = "s") -> Histogram:
            return meter.create_histogram(
                name, unit, about, explicit_bucket_boundaries_advisory=bounds
            )

        self._models = _CappedValues()
        self._hosts = _CappedValues()
        self._errors = _CappedValues()
        self._once_open: set[tuple[tuple[str, str], ...]] = set()
        self._ended: dict[tuple[tuple[str, Any], ...], int] = {}
        self._ended_lock = threading.RLock()
        self._duration = histogram(
            semconv.METRIC_OPERATION_DURATION,
            buckets.STANDARD_SECONDS,
            "From the start of a streaming call to its end",
        )
        self._first_chunk = histogram(
            semconv.METRIC_TIME_TO_FIRST_CHUNK,
            buckets.STANDARD_SECONDS,
            "From the start of a call to its first generated output",
        )
        self._per_chunk = histogram(
            semconv.METRIC_TIME_PER_OUTPUT_CHUNK,
            buckets.STANDARD_SECONDS,
            "The wait for each content chunk after the first",
        )
        self._usage = histogram(
            semconv.METRIC_TOKEN_USAGE,
            buckets.STANDARD_TOKENS,
            "Input and output tokens, as the provider counted them",
            "{token}",
        )
        self._first_token = histogram(
            semconv.METRIC_TIME_TO_FIRST_TOKEN,
            buckets.WAIT_SECONDS,
            "From the start of a call to its first generated output",
        )
        self._per_token = histogram(
            semconv.METRIC_TIME_PER_OUTPUT_TOKEN,
            buckets.TOKEN_SECONDS,
            "A stream's mean time for each token after the first",
        )
        self._longest_gap = histogram(
            semconv.METRIC_LONGEST_GAP,
            buckets.WAIT_SECONDS,
            "A stream's longest wait for the provider after the first token",
        )
        # Counted here and observed: a sample costs the SDK as much as a dozen chunks cost us.
        meter.create_observable_counter(
            semconv.METRIC_STREAMS, [self._observe_ended], "{stream}", "Streams that have ended"
        )
        meter.create_observable_up_down_counter(
            semconv.METRIC_STREAMS_OPEN, [self._observe_open], "{stream}", "Streams open now"
        )

    def _labels(self, request: Request) -> dict[str, Any]:
        labels = {semconv.GEN_AI_OPERATION_NAME: request.operation}
        if request.provider:
            labels[semconv.GEN_AI_PROVIDER_NAME] = request.provider
        if request.model:
            labels[semconv.GEN_AI_REQUEST_MODEL] = self._models.admit(request.model)
        if request.host:
            labels[semconv.SERVER_ADDRESS] = self._hosts.admit(request.host)
        return labels

    @guarded("recording metrics")
    def record(self, result: Result, left_to_peers: Collection[str], context: Context) -> None:
        """Record a finished call. The first token's exemplar is the span in `context`."""
        labels = self._labels(result.request)
        if result.error_type is not None:
            labels[semconv.ERROR_TYPE] = self._errors.admit(result.error_type)
        times, reply = result.times, result.reply
        ending = (
            *labels.items(),
            (semconv.OUTCOME, result.outcome),
            (semconv.FIRST_TOKEN, times.time_to_first_token is not None),
        )
        with self._ended_lock:
            self._ended[ending] = self._ended.get(ending, 0) + 1
        if times.time_to_first_token is not None:
            self._first_token.record(times.time_to_first_token, labels, context)
            if semconv.METRIC_TIME_TO_FIRST_CHUNK not in left_to_peers:
                self._first_chunk.record(times.time_to_first_token, labels, _NO_EXEMPLAR)
        if times.time_per_output_token is not None:
            self._per_token.record(times.time_per_output_token, labels, _NO_EXEMPLAR)
        if times.longest_gap is not None:
            self._longest_gap.record(times.longest_gap, labels, _NO_EXEMPLAR)
        if times.duration is not None and semconv.METRIC_OPERATION_DURATION not in left_to_peers:
            self._duration.record(times.duration, labels, _NO_EXEMPLAR)
        if semconv.METRIC_TOKEN_USAGE not in left_to_peers:
            for side, tokens in (("input", reply.input_tokens), ("output", reply.output_tokens)):
                if tokens is not None:
                    self._usage.record(
                        tokens, {**labels, semconv.GEN_AI_TOKEN_TYPE: side}, _NO_EXEMPLAR
                    )

    @guarded("recording metrics")
    def record_gap(self, request: Request, gap: float) -> None:
        self._per_chunk.record(gap, self._labels(request), _NO_EXEMPLAR)

    def _observe_ended(self, _: CallbackOptions) -> Iterable[Observation]:
        return [Observation(count, dict(labels)) for labels, count in self._ended.copy().items()]

    def _observe_open(self, _: CallbackOptions) -> Iterable[Observation]:
        try:
            counts = Counter(
                (tuple(self._labels(request).items()), state)
                for request, state in open_streams.states(self)
            )
        except Exception:
            report_fault("counting open streams")
            return []
        # A series that has emptied reports zero, so that an alert on it resolves.
        self._once_open.update(labels for labels, _ in counts)
        return [
            Observation(counts[labels, state], {**dict(labels), semconv.STATE: state})
            for labels in list(self._once_open)
            for state in _STATES
        ]
