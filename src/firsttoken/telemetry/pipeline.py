"""Where a call's telemetry goes: a tracer, the instruments, and the settings."""

import atexit
import threading
import weakref

from opentelemetry import metrics, trace

from firsttoken import __version__, semconv
from firsttoken.config import Settings
from firsttoken.guard import guarded
from firsttoken.telemetry import adoption, finalizers, open_streams
from firsttoken.telemetry.events import EVENT_STYLES
from firsttoken.telemetry.metrics import Metrics

# One set of instruments for each provider: the SDK keeps only the first callback of a name.
# They are found by identity, because Logfire's provider cannot be hashed.
_metrics_of: dict[int, Metrics] = {}
_providers_met: "weakref.WeakValueDictionary[int, object]" = weakref.WeakValueDictionary()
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
        _exit_before(tracer_provider, meter_provider)


@guarded("preparing for the exit")
def _exit_before(
    tracer_provider: trace.TracerProvider | None, meter_provider: metrics.MeterProvider | None
) -> None:
    """Exit handlers run last to first, so ours is registered again after each new provider's.

    Only then: Python never reuses the place of a handler that was unregistered.
    """
    providers = (
        tracer_provider or trace.get_tracer_provider(),
        meter_provider or metrics.get_meter_provider(),
    )
    if not all(id(provider) in _providers_met for provider in providers):
        atexit.unregister(_report_open_streams)
        atexit.register(_report_open_streams)
        _providers_met.update({id(provider): provider for provider in providers})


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


@guarded("reporting the streams open at exit")
def _report_open_streams() -> None:
    open_streams.abandon_all()
    adoption.give_up_all()
