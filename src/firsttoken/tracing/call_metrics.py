"""The listeners that record a call's metrics, less those that another tool records for it."""

import functools

from firsttoken import semconv
from firsttoken.calls.call import Call
from firsttoken.calls.listeners import StepListener
from firsttoken.calls.phases import SUPERSEDED, Phase
from firsttoken.telemetry.finalizers import run_clear_of_locks
from firsttoken.telemetry.open_streams import CountingListener
from firsttoken.telemetry.pipeline import Pipeline
from firsttoken.timing.measure import Result
from firsttoken.tracing.call_span import CallSpan


class CallMetrics(CountingListener):
    def __init__(self, pipeline: Pipeline, span: CallSpan) -> None:
        self._pipeline, self._span = pipeline, span

    def counts_on(self, metrics: object) -> bool:
        return metrics is self._pipeline.metrics()

    def call_ended(self, result: Result, last_phase: Phase) -> None:
        if last_phase is not SUPERSEDED and not result.request.cache_hit:
            chooser = self._span.chooser
            left = chooser.metrics_of_peers(result.outcome, last_phase.is_sending)
            self._pipeline.metrics().record(result, left, chooser.span())


class GapMetrics(StepListener):
    """Records each gap between chunks, which only a setting asks for."""

    def __init__(self, pipeline: Pipeline, span: CallSpan) -> None:
        self._pipeline, self._span = pipeline, span

    def handed_over(self, call: Call) -> None:
        if not call.request.cache_hit:
            metrics, chooser = self._pipeline.metrics(), self._span.chooser
            left = chooser.metrics_of_peers(semconv.OUTCOME_COMPLETE, while_sending=False)
            if metrics.gap_metric not in left:
                record = functools.partial(run_clear_of_locks, metrics.record_gap, call.request)
                call.timeline.tell_gaps_to(record)
