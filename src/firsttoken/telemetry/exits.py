"""Reports what is still open as the program exits, before the providers shut down."""

import atexit
import weakref
from collections.abc import Callable

from opentelemetry import metrics, trace

from firsttoken.guard import guarded
from firsttoken.telemetry import open_streams

#: What to run at exit, in order. A module that holds other unfinished spans adds its own step.
steps: list[Callable[[], object]] = [open_streams.abandon_all]

_providers_met: "weakref.WeakValueDictionary[int, object]" = weakref.WeakValueDictionary()


@guarded("preparing for the exit")
def report_before_shutdown_of(
    tracer_provider: trace.TracerProvider | None, meter_provider: metrics.MeterProvider | None
) -> None:
    """Exit handlers run last to first, so ours is registered again after each new provider's.

    It is not registered more often, as Python never reuses the place of a handler that is removed.
    """
    providers = (
        tracer_provider or trace.get_tracer_provider(),
        meter_provider or metrics.get_meter_provider(),
    )
    if not all(id(provider) in _providers_met for provider in providers):
        atexit.unregister(report_what_is_open)
        atexit.register(report_what_is_open)
        _providers_met.update({id(provider): provider for provider in providers})


@guarded("reporting the streams open at exit")
def report_what_is_open() -> None:
    for step in steps:
        step()
