"""Where every contender's telemetry goes: it is counted, to show what was on, and not exported."""

from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import SpanProcessor


class _Counter(SpanProcessor):
    ended = 0
    latest = None

    def on_start(self, span, parent_context=None):
        self.latest = span

    def on_end(self, span):
        self.ended += 1


SPANS = _Counter()
METRICS = InMemoryMetricReader()


def histogram_samples():
    data = METRICS.get_metrics_data()
    return sum(
        getattr(point, "count", 0)
        for resource in (data.resource_metrics if data else ())
        for scope in resource.scope_metrics
        for metric in scope.metrics
        for point in metric.data.data_points
    )
