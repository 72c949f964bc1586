"""Real OpenTelemetry providers that keep what they are given, and ways to look at it."""

import asyncio
import gc
import sys
import traceback
from collections import Counter

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from firsttoken.telemetry import finalizers

FIRST_TOKEN = "gen_ai.first_token"
CHUNK = "gen_ai.chunk_received"
COMPLETE = "gen_ai.stream_complete"


class Telemetry:
    def __init__(self, **tracer_options):
        self.exporter = InMemorySpanExporter()
        self.tracer_provider = TracerProvider(shutdown_on_exit=False, **tracer_options)
        self.tracer_provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.tracer = self.tracer_provider.get_tracer("application")
        self.reader = InMemoryMetricReader()
        self.meter_provider = MeterProvider([self.reader], shutdown_on_exit=False)

    @property
    def providers(self):
        return {"tracer_provider": self.tracer_provider, "meter_provider": self.meter_provider}

    @property
    def spans(self):
        return list(self.exporter.get_finished_spans())

    @property
    def streams(self):
        """The spans that tell of a stream."""
        return [span for span in self.spans if events(span, COMPLETE)]

    @property
    def span(self):
        """The only span that is not the application's."""
        (span,) = [s for s in self.spans if s.instrumentation_scope.name != "application"]
        return span

    def points(self, name):
        data = self.reader.get_metrics_data()
        return [
            point
            for resource in (data.resource_metrics if data else ())
            for scope in resource.scope_metrics
            for metric in scope.metrics
            if metric.name == name
            for point in metric.data.data_points
        ]

    def samples(self, name):
        return sum(point.count for point in self.points(name))

    def open_streams(self):
        counts = Counter()
        for point in self.points("firsttoken.streams.open"):
            counts[point.attributes["state"]] += point.value
        return dict(+counts)


def events(span, name):
    return [event for event in span.events if event.name == name]


def event(span, name):
    (only,) = events(span, name)
    return only


def outcome(span):
    assert event(span, COMPLETE).attributes["outcome"] == span.attributes["firsttoken.outcome"]
    return span.attributes["firsttoken.outcome"]


def wait_parts(span):
    """The seconds of each part of the wait that the span has, by the part's short name."""
    found, prefix = span.attributes, "firsttoken.wait."
    return {name.removeprefix(prefix): found[name] for name in found if name.startswith(prefix)}


async def collect_garbage(wait_for_reports=True):
    """Collect, and let the event loop close the generators that were found."""
    # Old releases of LiteLLM keep their latest stream here.
    getattr(sys.modules.get("litellm"), "error_logs", {}).clear()
    for _ in range(3):
        gc.collect()
        await asyncio.sleep(0.005)
    if wait_for_reports:
        await until(lambda: not _is_reporting())


def _is_reporting():
    """A collected stream is reported by another thread, which a busy machine can hold up."""
    stacks = (traceback.walk_stack(frame) for frame in sys._current_frames().values())
    running = {frame.f_code for stack in stacks for frame, _ in stack}
    return bool(finalizers._pending) or finalizers.run_pending.__code__ in running


async def until(condition):
    for _ in range(2000):
        if condition():
            return
        await asyncio.sleep(0.005)
    raise AssertionError("the condition never held")
