"""Where a call's telemetry goes: a tracer, the instruments, and the settings."""

import threading
import weakref

from opentelemetry import metrics, trace

from firsttoken import __version__, semconv
from firsttoken.config import Settings
from firsttoken.guard import guarded
from firsttoken.telemetry import exits, finalizers
from firsttoken.telemetry.events import EVENT_STYLES
from firsttoken.telemetry.metrics import Metrics

# One set of instruments for each provider: the SDK keeps only the first callback of a name.
# They are found by identity, because some tools' providers cannot be hashed.
_metrics_of: dict[int, Metrics] = {}
_creating = threading.RLock()


class Pipeline:
    """Made for the first stream, not at start-up, when the program's providers are in place."""

    def __init__(
        self,
        settings: Settings,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: metrics.MeterProvider | None = None,
    ) -> None:
        self.settings = settings
        self.events = EVENT_STYLES[settings.event_names]
        self.tracer = _get_tracer(tracer_provider) or trace.NoOpTracer()
        self.metrics = _get_metrics(meter_provider) or Metrics(metrics.NoOpMeter(semconv.SCOPE))
        self.meter_provider = meter_provider
        finalizers.watch_collections()
        exits.report_before_shutdown_of(tracer_provider, meter_provider)


@guarded("getting a tracer")
def _get_tracer(provider: trace.TracerProvider | None) -> trace.Tracer:
    return trace.get_tracer(semconv.SCOPE, __version__, provider)


@guarded("creating instruments")
def _get_metrics(provider: metrics.MeterProvider | None) -> Metrics:
    provider = provider or metrics.get_meter_provider()
    if (known := _metrics_of.get(id(provider))) is None:
        with _creating:
            if (known := _metrics_of.get(id(provider))) is None:
                known = Metrics(provider.get_meter(semconv.SCOPE, __version__))
                weakref.finalize(provider, _metrics_of.pop, id(provider), None).atexit = False
                _metrics_of[id(provider)] = known
    return known
