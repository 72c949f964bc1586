"""Reports what is still open as the program exits, before the providers shut down."""

import atexit
import sys
import weakref
from collections.abc import Callable

from opentelemetry import metrics, trace

from firsttoken.guard import guarded
from firsttoken.telemetry import open_streams, own_providers

#: What to run at exit, in order. A module that holds other unfinished spans adds its own step.
steps: list[Callable[[], object]] = [open_streams.abandon_all]

#: Each runs once, when the process first has telemetry of ours to lose.
on_first_use: list[Callable[[], object]] = []

_providers_met: "weakref.WeakValueDictionary[int, object]" = weakref.WeakValueDictionary()


def providers_in_use() -> list[object]:
    """Those that we have set up or used, and the global ones. None before the first use."""
    if not (met := dict(_providers_met.copy())):
        return []
    others = [trace.get_tracer_provider(), metrics.get_meter_provider()]
    others += own_providers.made.values()
    # The second is its name before OpenTelemetry 1.46. If neither is loaded, there are no logs.
    if logs := sys.modules.get("opentelemetry.logs") or sys.modules.get("opentelemetry._logs"):
        others.append(logs.get_logger_provider())
    return list({**met, **{id(provider): provider for provider in others}}.values())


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
    if id(providers[0]) not in _providers_met or id(providers[1]) not in _providers_met:
        atexit.unregister(report_what_is_open)
        atexit.register(report_what_is_open)
        _providers_met.update({id(provider): provider for provider in providers})
        for prepare in on_first_use.copy():
            prepare()
        on_first_use.clear()


@guarded("reporting the streams open at exit")
def report_what_is_open() -> None:
    for step in steps:
        step()
