"""The instruments of one meter provider, and what a call records on them."""

import threading
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from opentelemetry.context import Context
from opentelemetry.metrics import CallbackOptions, Histogram, Meter, Observation
from opentelemetry.trace import Span, set_span_in_context

from firsttoken import semconv
from firsttoken.facts import Failure, Request
from firsttoken.guard import guarded
from firsttoken.telemetry import buckets, open_streams
from firsttoken.timing.measure import Result

MOST_DISTINCT_VALUES = 200

# Not empty, or the SDK would take the current context in its place.
_NO_EXEMPLAR = Context({"firsttoken-no-exemplar": True})

_KEY_LABELS = (
    semconv.GEN_AI_OPERATION_NAME,
    semconv.GEN_AI_PROVIDER_NAME,
    semconv.GEN_AI_REQUEST_MODEL,
    semconv.SERVER_ADDRESS,
    semconv.ERROR_TYPE,
)
_STATES = (
    semconv.STATE_WAITING,
    semconv.STATE_FLOWING,
    semconv.STATE_STALLED,
    semconv.STATE_PAUSED,
)


class CappedValues:
    """Lets the first values through and calls the rest `_OTHER`: users can choose them."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def admit(self, value: str) -> str:
        if value not in self._seen:
            if len(self._seen) >= MOST_DISTINCT_VALUES:
                return semconv.OTHER
            self._seen.add(value)
        return value


class _Series:
    """One set of labels, and its streams counted by outcome and by having a first token."""

    def __init__(self, labels: dict[str, Any]) -> None:
        self.labels = labels
        self.input_labels = {**labels, semconv.GEN_AI_TOKEN_TYPE: "input"}
        self.output_labels = {**labels, semconv.GEN_AI_TOKEN_TYPE: "output"}
        self.ended: defaultdict[tuple[str, bool], int] = defaultdict(int)
        #: The seconds of each part of their waits.
        self.waited: defaultdict[str, float] = defaultdict(float)


class Metrics:
    def __init__(self, meter: Meter) -> None:
        def histogram(name: str, bounds: Sequence[float], about: str, unit: str = "s") -> Histogram:
            return meter.create_histogram(
                name, unit, about, explicit_bucket_boundaries_advisory=bounds
            )

        self._models = CappedValues()
        self._hosts = CappedValues()
        self._errors = CappedValues()
        self._once_open: set[tuple[tuple[str, str], ...]] = set()
        self._series: dict[tuple[str | None, ...], _Series] = {}
        self._failed: Counter[tuple[tuple[str, str], ...]] = Counter()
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
        meter.create_observable_gauge(
            semconv.METRIC_LONGEST_WAIT,
            [self._observe_longest_wait],
            "s",
            "The age of the oldest stream that is waiting for its first token",
        )
        meter.create_observable_counter(
            semconv.METRIC_WAIT_TIME,
            [self._observe_waited],
            "s",
            "The wait for the first token, in its parts",
        )
        meter.create_observable_counter(
            semconv.METRIC_ATTEMPTS_FAILED,
            [self._observe_failed],
            "{attempt}",
            "Attempts that failed, whether or not they were retried",
        )

    def forget_counts(self) -> None:
        """Runs in a forked child, where another thread's hold on the lock would never end."""
        self._ended_lock = threading.RLock()
        self._series.clear()
        self._once_open.clear()
        self._failed.clear()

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
    def record(self, result: Result, left_to_peers: Collection[str], span: Span) -> None:
        """Record a finished call. The first token's exemplar is `span`."""
        request, times, reply = result.request, result.times, result.reply
        key = request.operation, request.provider, request.model, request.host, result.error_type
        series = self._series.get(key) or self._series_of(result)
        labels, first_token = series.labels, times.time_to_first_token
        with self._ended_lock:
            series.ended[result.outcome, first_token is not None] += 1
            for part, seconds in result.parts.items():
                series.waited[part] += seconds
            for failure in result.failures:
                self._failed[self._labels_of_failure(request, failure)] += 1
        if first_token is not None:
            self._first_token.record(first_token, labels, set_span_in_context(span, Context()))
            if semconv.METRIC_TIME_TO_FIRST_CHUNK not in left_to_peers:
                self._first_chunk.record(first_token, labels, _NO_EXEMPLAR)
        if times.time_per_output_token is not None:
            self._per_token.record(times.time_per_output_token, labels, _NO_EXEMPLAR)
        if times.longest_gap is not None:
            self._longest_gap.record(times.longest_gap, labels, _NO_EXEMPLAR)
        if times.duration is not None and semconv.METRIC_OPERATION_DURATION not in left_to_peers:
            self._duration.record(times.duration, labels, _NO_EXEMPLAR)
        if semconv.METRIC_TOKEN_USAGE not in left_to_peers:
            if reply.input_tokens is not None:
                self._usage.record(reply.input_tokens, series.input_labels, _NO_EXEMPLAR)
            if reply.output_tokens is not None:
                self._usage.record(reply.output_tokens, series.output_labels, _NO_EXEMPLAR)

    def _labels_of_failure(self, call: Request, failure: Failure) -> tuple[tuple[str, str], ...]:
        failed = Request(call.operation, failure.provider, failure.model)
        failed.host = failure.host
        return *self._labels(failed).items(), (semconv.REASON, self._errors.admit(failure.reason))

    def _series_of(self, result: Result) -> _Series:
        """Filed under the values that were admitted, so that the caps bound their number too."""
        labels = self._labels(result.request)
        if result.error_type is not None:
            labels[semconv.ERROR_TYPE] = self._errors.admit(result.error_type)
        return self._series.setdefault(tuple(map(labels.get, _KEY_LABELS)), _Series(labels))

    @guarded("recording metrics")
    def record_gap(self, request: Request, gap: float) -> None:
        self._per_chunk.record(gap, self._labels(request), _NO_EXEMPLAR)

    def _observe_ended(self, _: CallbackOptions) -> Iterable[Observation]:
        return [
            Observation(
                count, {**series.labels, semconv.OUTCOME: outcome, semconv.FIRST_TOKEN: had}
            )
            for series in self._series.copy().values()
            for (outcome, had), count in series.ended.copy().items()
        ]

    def _observe_waited(self, _: CallbackOptions) -> Iterable[Observation]:
        return [
            Observation(seconds, {**series.labels, semconv.PART: part.rpartition(".")[2]})
            for series in self._series.copy().values()
            for part, seconds in series.waited.copy().items()
        ]

    def _observe_failed(self, _: CallbackOptions) -> Iterable[Observation]:
        return [Observation(count, dict(labels)) for labels, count in dict(self._failed).items()]

    @guarded("counting open streams")
    def _open_streams(self) -> list[tuple[tuple[tuple[str, str], ...], str, float]]:
        found = [
            (tuple(self._labels(request).items()), state, age)
            for request, state, age in open_streams.states(self)
        ]
        # A series that has emptied reports zero, so that an alert on it resolves.
        self._once_open.update(labels for labels, _, _ in found)
        return found

    def _observe_open(self, _: CallbackOptions) -> Iterable[Observation]:
        if (streams := self._open_streams()) is None:
            return []
        counts = Counter((labels, state) for labels, state, _ in streams)
        return [
            Observation(counts[labels, state], {**dict(labels), semconv.STATE: state})
            for labels in list(self._once_open)
            for state in _STATES
        ]

    def _observe_longest_wait(self, _: CallbackOptions) -> Iterable[Observation]:
        if (streams := self._open_streams()) is None:
            return []
        longest = dict.fromkeys(list(self._once_open), 0.0)
        for labels, state, age in streams:
            if state == semconv.STATE_WAITING:
                longest[labels] = max(age, longest.get(labels, 0.0))
        return [Observation(seconds, dict(labels)) for labels, seconds in longest.items()]
