"""The instruments of one meter provider, and what a call records on them."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Any

from opentelemetry.context import Context
from opentelemetry.metrics import CallbackOptions, Meter, Observation
from opentelemetry.trace import Span, set_span_in_context

from firsttoken import semconv
from firsttoken.config import wants_latest_conventions
from firsttoken.facts import Failure, Request
from firsttoken.guard import guarded
from firsttoken.telemetry import buckets, open_streams
from firsttoken.telemetry.gauges import Gauges
from firsttoken.telemetry.instruments import NO_EXEMPLAR, Pairs, Sums, histogram
from firsttoken.telemetry.labels import CappedLabels, CappedValues
from firsttoken.telemetry.latest_conventions import LatestConventions
from firsttoken.timing.measure import Result

_KEY_LABELS = (
    semconv.GEN_AI_OPERATION_NAME,
    semconv.GEN_AI_PROVIDER_NAME,
    semconv.GEN_AI_REQUEST_MODEL,
    semconv.SERVER_ADDRESS,
    semconv.ERROR_TYPE,
)


# Counted here and observed: a sample costs the SDK as much as a dozen chunks cost us. For each
# field of a series: its counter, the attributes that a key of it stands for, a unit and a meaning.
_COUNTERS: dict[str, tuple[str, Callable[[Any], dict[str, Any]], str, str]] = {
    "ended": (
        semconv.METRIC_STREAMS,
        lambda key: {semconv.OUTCOME: key[0], semconv.FIRST_TOKEN: key[1]},
        "{stream}",
        "Streams that have ended",
    ),
    "waited": (
        semconv.METRIC_WAIT_TIME,
        lambda part: {semconv.PART: part.rpartition(".")[2]},
        "s",
        "The wait for the first token, in its parts",
    ),
    "input_by_cache": (
        semconv.METRIC_CACHE_TOKENS,
        lambda is_cached: {semconv.CACHED: is_cached},
        "{token}",
        "Input tokens, in the streams that tell how many came from the provider's cache",
    ),
    "seconds": (
        semconv.METRIC_FIGURES_TIME,
        lambda figure: {semconv.FIGURE: figure},
        "s",
        "The sum of a figure over the streams that had it",
    ),
    "samples": (
        semconv.METRIC_FIGURES_SAMPLES,
        lambda figure: {semconv.FIGURE: figure},
        "{stream}",
        "The streams that had a figure",
    ),
    "tokens": (
        semconv.METRIC_TOKENS,
        lambda kind: {semconv.GEN_AI_TOKEN_TYPE: kind},
        "{token}",
        "Input and output tokens, as the provider counted them",
    ),
}


class _Series:
    """One set of labels, and its streams counted by outcome and by having a first token."""

    def __init__(self, labels: dict[str, Any]) -> None:
        self.labels = labels
        self.input_labels = {**labels, semconv.GEN_AI_TOKEN_TYPE: "input"}
        self.output_labels = {**labels, semconv.GEN_AI_TOKEN_TYPE: "output"}
        self.ended: defaultdict[tuple[str, bool], int] = defaultdict(int)
        #: The seconds of each part of their waits.
        self.waited: defaultdict[str, float] = defaultdict(float)
        #: Their input tokens, by whether the provider read them from its cache.
        self.input_by_cache: defaultdict[bool, int] = defaultdict(int)
        #: What lean metrics keep in place of histograms.
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self.samples: defaultdict[str, int] = defaultdict(int)
        self.tokens: defaultdict[str, int] = defaultdict(int)

    def add_to_sums(self, result: Result) -> None:
        times, reply = result.times, result.reply
        for figure, seconds in (
            ("duration", times.duration),
            ("longest_gap", times.longest_gap),
            ("time_per_output_token", times.time_per_output_token),
        ):
            if seconds is not None:
                self.seconds[figure] += seconds
                self.samples[figure] += 1
        if reply.input_tokens is not None:
            self.tokens["input"] += reply.input_tokens
        if reply.output_tokens is not None:
            self.tokens["output"] += reply.output_tokens


class _ReleasedConventions:
    """The standard metrics of a whole call, under the names that are the default."""

    def __init__(self, meter: Meter) -> None:
        self._duration = histogram(
            meter,
            semconv.METRIC_OPERATION_DURATION,
            buckets.STANDARD_SECONDS,
            "From the start of a streaming call to its end",
        )
        self._first_chunk = histogram(
            meter,
            semconv.METRIC_TIME_TO_FIRST_CHUNK,
            buckets.STANDARD_SECONDS,
            "From the start of a call to its first generated output",
        )
        self._usage = histogram(
            meter,
            semconv.METRIC_TOKEN_USAGE,
            buckets.STANDARD_TOKENS,
            "Input and output tokens, as the provider counted them",
            "{token}",
        )

    def record(self, result: Result, series: _Series, left_to_peers: Collection[str]) -> None:
        times, reply, first_token = result.times, result.reply, result.times.time_to_first_token
        if first_token is not None and semconv.METRIC_TIME_TO_FIRST_CHUNK not in left_to_peers:
            self._first_chunk.record(first_token, series.labels, NO_EXEMPLAR)
        if times.duration is not None and semconv.METRIC_OPERATION_DURATION not in left_to_peers:
            self._duration.record(times.duration, series.labels, NO_EXEMPLAR)
        if semconv.METRIC_TOKEN_USAGE not in left_to_peers:
            if reply.input_tokens is not None:
                self._usage.record(reply.input_tokens, series.input_labels, NO_EXEMPLAR)
            if reply.output_tokens is not None:
                self._usage.record(reply.output_tokens, series.output_labels, NO_EXEMPLAR)


class Metrics:
    def __init__(self, meter: Meter, is_lean: bool = False) -> None:
        self.is_lean = is_lean
        self._models = CappedValues()
        self._response_models = CappedValues()
        self._hosts = CappedValues()
        self._ports = CappedValues()
        self._errors = CappedValues()
        self._own_labels = CappedLabels()
        self._series: dict[tuple[object, ...], _Series] = {}
        self._ended_lock = threading.RLock()
        self._released: _ReleasedConventions | None = None
        self._latest: LatestConventions | None = None
        #: The name under which `record_gap` records.
        self.gap_metric = semconv.METRIC_TIME_PER_OUTPUT_CHUNK
        if wants_latest_conventions():
            self._latest = LatestConventions(meter, with_histograms=not is_lean)
            self.gap_metric = semconv.METRIC_INFERENCE_TIME_PER_OUTPUT_CHUNK
        elif not is_lean:
            self._released = _ReleasedConventions(meter)
        self._per_chunk = histogram(
            meter,
            self.gap_metric,
            buckets.STANDARD_SECONDS,
            "The wait for each content chunk after the first",
        )
        # An objective is a bound of both, so they have the same buckets.
        wait_buckets = buckets.LEAN_WAIT_SECONDS if is_lean else buckets.WAIT_SECONDS
        self._first_token = histogram(
            meter,
            semconv.METRIC_TIME_TO_FIRST_TOKEN,
            wait_buckets,
            "From the start of a call to its first generated output",
        )
        self._time_to_cancel = histogram(
            meter,
            semconv.METRIC_TIME_TO_CANCEL,
            wait_buckets,
            "From the start of a call to its cancellation, if it had no first token",
        )
        self._failed = Sums(
            meter,
            semconv.METRIC_ATTEMPTS_FAILED,
            "{attempt}",
            "Attempts that failed, whether or not they were retried",
        )
        self._gauges = Gauges(meter, lambda: open_streams.states(self), self._labels)
        for field in _COUNTERS if is_lean else ("ended", "waited", "input_by_cache"):
            self._create_counter(meter, field)
        if not is_lean:
            self._create_paces(meter)

    def _create_paces(self, meter: Meter) -> None:
        self._per_token = histogram(
            meter,
            semconv.METRIC_TIME_PER_OUTPUT_TOKEN,
            buckets.TOKEN_SECONDS,
            "A stream's mean time for each token after the first",
        )
        self._longest_gap = histogram(
            meter,
            semconv.METRIC_LONGEST_GAP,
            buckets.WAIT_SECONDS,
            "A stream's longest wait for the provider after the first token",
        )

    def _create_counter(self, meter: Meter, field: str) -> None:
        name, by, unit, about = _COUNTERS[field]

        def observe(_: CallbackOptions) -> Iterable[Observation]:
            return [
                Observation(total, series.labels | by(key))
                for series in self._series.copy().values()
                for key, total in getattr(series, field).copy().items()
            ]

        meter.create_observable_counter(name, [observe], unit, about)

    def forget_counts(self) -> None:
        """Runs in a forked child, where another thread's hold on the lock would never end."""
        self._ended_lock = threading.RLock()
        self._series.clear()
        self._gauges.forget()
        self._failed.forget()
        if self._latest is not None:
            self._latest.forget_counts()

    def _labels(self, request: Request) -> dict[str, Any]:
        labels = {semconv.GEN_AI_OPERATION_NAME: request.operation}
        if request.provider:
            labels[semconv.GEN_AI_PROVIDER_NAME] = request.provider
        if request.model:
            labels[semconv.GEN_AI_REQUEST_MODEL] = self._models.admit(request.model)
        if request.host:
            labels[semconv.SERVER_ADDRESS] = self._hosts.admit(request.host)
        if request.labels:
            labels.update(self._own_labels.admit(request.labels))
        return labels

    def record(self, result: Result, left_to_peers: Collection[str], span: Span) -> None:
        """Record a finished call. The first token's exemplar is `span`."""
        request, times = result.request, result.times
        key = request.operation, request.provider, request.model, request.host, result.error_type
        series = self._series.get((key, request.labels)) or self._series_of(result)
        labels, first_token = series.labels, times.time_to_first_token
        cached, tokens = result.reply.cache_read_tokens, result.reply.input_tokens
        with self._ended_lock:
            series.ended[result.outcome, first_token is not None] += 1
            for part, seconds in result.parts.items():
                series.waited[part] += seconds
            if cached is not None and tokens is not None and cached <= tokens:
                series.input_by_cache[True] += cached
                series.input_by_cache[False] += tokens - cached
            if self.is_lean:
                series.add_to_sums(result)
        for failure in result.failures:
            self._failed.add(1, self._labels_of_failure(request, failure))
        if first_token is not None:
            self._first_token.record(first_token, labels, set_span_in_context(span, Context()))
        elif result.outcome == semconv.OUTCOME_CANCELLED and times.duration is not None:
            self._time_to_cancel.record(times.duration, labels, NO_EXEMPLAR)
        if not self.is_lean:
            if times.time_per_output_token is not None:
                self._per_token.record(times.time_per_output_token, labels, NO_EXEMPLAR)
            if times.longest_gap is not None:
                self._longest_gap.record(times.longest_gap, labels, NO_EXEMPLAR)
        if self._released is not None:
            self._released.record(result, series, left_to_peers)
        elif self._latest is not None:
            attributes = labels | self._port_of(request)
            if model := result.reply.model:
                attributes[semconv.GEN_AI_RESPONSE_MODEL] = self._response_models.admit(model)
            self._latest.record(result, tuple(attributes.items()), left_to_peers)

    def _port_of(self, request: Request) -> dict[str, int]:
        """The latest conventions require it. As a number it cannot be `_OTHER`, and is left out."""
        if request.port is None or self._ports.admit(str(request.port)) == semconv.OTHER:
            return {}
        return {semconv.SERVER_PORT: request.port}

    def _labels_of_failure(self, call: Request, failure: Failure) -> Pairs:
        failed = Request(call.operation, failure.provider, failure.model)
        failed.host, failed.labels = failure.host, call.labels
        return *self._labels(failed).items(), (semconv.REASON, self._errors.admit(failure.reason))

    def _series_of(self, result: Result) -> _Series:
        """Filed under the values that were admitted, so that the caps bound their number too."""
        labels = self._labels(result.request)
        self._gauges.note_ended(labels)
        if result.error_type is not None:
            labels[semconv.ERROR_TYPE] = self._errors.admit(result.error_type)
        own = tuple(pair for pair in labels.items() if pair[0] not in _KEY_LABELS)
        return self._series.setdefault((tuple(map(labels.get, _KEY_LABELS)), own), _Series(labels))

    @guarded("recording metrics")
    def record_gap(self, request: Request, gap: float) -> None:
        labels = self._labels(request)
        if self._latest is not None:
            labels |= self._port_of(request)
        self._per_chunk.record(gap, labels, NO_EXEMPLAR)
