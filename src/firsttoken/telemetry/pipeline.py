"""Where a call's telemetry goes: a tracer, the instruments, and the settings."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from opentelemetry import metrics, trace
from opentelemetry.metrics import MeterProvider

from firsttoken import __version__, semconv
from firsttoken.config import Settings
from firsttoken.guard import guarded, warn_once
from firsttoken.stack import callers, module_of
from firsttoken.telemetry import exits, finalizers, inherited_counts, own_providers
from firsttoken.telemetry.events import EVENT_STYLES
from firsttoken.telemetry.metrics import Metrics

_PATIENCE_SECONDS = 0.25


class Instruments(Protocol):
    def __init__(self, meter: metrics.Meter) -> None: ...

    def forget_counts(self) -> None:
        """Runs in a forked child, whose parent goes on reporting what it has counted."""


T = TypeVar("T")
InstrumentsT = TypeVar("InstrumentsT", bound=Instruments)
_Key = tuple[int, type]

# One of each kind for each provider: the SDK keeps only the first callback of a name, and takes a
# lock to give a tracer. They are found by identity, because some tools' providers cannot be hashed.
_made: dict[_Key, Any] = {}
_left_to_a_thread: set[_Key] = set()
_making = threading.RLock()
_meter_providers: "weakref.WeakValueDictionary[int, MeterProvider]" = weakref.WeakValueDictionary()


class Pipeline:
    """Made for the first stream. It follows a global provider that the program sets later."""

    def __init__(
        self,
        settings: Settings,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: MeterProvider | None = None,
        *,
        is_for_calls: bool = True,
    ) -> None:
        self.settings = settings
        self.events = EVENT_STYLES[settings.event_names]
        self._meter_provider = meter_provider
        self._tracer_provider = tracer_provider
        # Each is looked up for every use, until its provider is there to stay.
        self._tracer: trace.Tracer | None = None
        self._metrics: Metrics | None = None
        finalizers.watch_collections()
        self._find_tracer()
        # A turn begins before its calls, whose settings decide whether the metrics are lean.
        if is_for_calls:
            self._find_metrics()
        if private := own_providers.private:
            exits.report_before_shutdown_of(private.tracer_provider, private.meter_provider)
        exits.report_before_shutdown_of(tracer_provider, meter_provider)

    @property
    def meter_provider(self) -> MeterProvider | None:
        """The one that our metrics go to, or None for the global one."""
        private = own_providers.private
        if private and _is_placeholder(meter_provider_now(self._meter_provider)):
            return private.meter_provider
        return self._meter_provider

    @property
    def has_private_spans(self) -> bool:
        """Whether no provider of the program's gets them, so that they must parent none of its."""
        return self._tracer is None and own_providers.private is not None

    def tracer(self) -> trace.Tracer:
        return self._tracer or self._find_again(self._find_tracer) or _NO_TRACER

    def metrics(self) -> Metrics:
        return self._metrics or self._find_again(self._find_metrics) or _NO_METRICS

    def _find_again(self, find: Callable[[], T]) -> T:
        found = find()
        if found is not None and (found is self._tracer or found is self._metrics):
            exits.report_before_shutdown_of(self._tracer_provider, self._meter_provider)
        return found

    def instruments(self, kind: type[InstrumentsT]) -> InstrumentsT:
        """The one `kind` of this meter provider. Ask for each use, as the provider can change."""
        found = _instruments(self._meter_provider, kind)
        return found or kind(_NO_METER)

    @guarded("getting a tracer")
    def _find_tracer(self) -> trace.Tracer | None:
        private = own_providers.private
        provider = self._tracer_provider or trace.get_tracer_provider()
        if isinstance(provider, trace.ProxyTracerProvider):
            provider = trace.get_tracer_provider()
            if isinstance(provider, trace.ProxyTracerProvider):
                return private.tracer if private else None
        if private and isinstance(provider, trace.NoOpTracerProvider):
            return None if provider is self._tracer_provider else private.tracer
        tracer: trace.Tracer | None = _one_for(
            provider, trace.Tracer, lambda: trace.get_tracer(semconv.SCOPE, __version__, provider)
        )
        if tracer is not None:
            tracer = self._tracer = private.tracer_beside(tracer) if private else tracer
        return tracer

    @guarded("creating instruments")
    def _find_metrics(self) -> Metrics | None:
        is_final = not _is_placeholder(meter_provider_now(self._meter_provider))
        is_lean = self.settings.metrics == "lean"
        found = _instruments(self._meter_provider, Metrics, is_lean)
        if found is not None and is_lean and not found.is_lean:
            warn_once("firsttoken ignores lean metrics: the meter provider has the full ones.")
        if found is not None and is_final:
            self._metrics = found
        return found


_NO_TRACER = trace.NoOpTracer()
_NO_METER = metrics.NoOpMeter(semconv.SCOPE)
_NO_METRICS = Metrics(_NO_METER)


def _is_placeholder(provider: object) -> bool:
    """Until a global meter provider is set, the API gives one that will forward to it."""
    return hasattr(provider, "_real_meter_provider")


def meter_provider_now(given: MeterProvider | None) -> MeterProvider:
    provider = given or metrics.get_meter_provider()
    return getattr(provider, "_real_meter_provider", None) or provider


@guarded("creating instruments")
def _instruments(
    given: MeterProvider | None, kind: type[InstrumentsT], *arguments: object
) -> InstrumentsT | None:
    """The `arguments` of whoever asks first are those that the instruments are made with."""
    provider = meter_provider_now(given)

    def make() -> object:
        _meter_providers[id(provider)] = provider
        for key, other in _meter_providers.copy().items():
            # Instruments of the placeholder have moved to this provider, with their callbacks.
            if (
                other is not provider
                and meter_provider_now(other) is provider
                and (key, kind) in _made
            ):
                return _made[key, kind]
        meter = provider.get_meter(semconv.SCOPE, __version__)
        if (private := own_providers.private) and provider is meter_provider_now(None):
            meter = private.meter_beside(meter)
        return kind(meter, *arguments)

    found: InstrumentsT | None = _one_for(provider, kind, make)
    return found


def _one_for(provider: object, kind: type, make: Callable[[], object]) -> Any:
    """None, for now, if making it needs a lock that this thread holds."""
    key = id(provider), kind
    if key in _made:
        return _made[key]
    if not _may_hold_a_lock():
        _make(provider, key, make)
    elif key not in _left_to_a_thread:
        # A signal handler or a finaliser has interrupted OpenTelemetry, or this module.
        _left_to_a_thread.add(key)

        def work() -> None:
            guarded("creating instruments")(_make)(provider, key, make)
            _left_to_a_thread.discard(key)

        if done := finalizers.start_thread(work):
            done.acquire(timeout=_PATIENCE_SECONDS)
    return _made.get(key)


def _make(provider: object, key: _Key, make: Callable[[], object]) -> None:
    with _making:
        if key not in _made:
            made = make()
            weakref.finalize(provider, _made.pop, key, None).atexit = False
            _made[key] = made


def _may_hold_a_lock() -> bool:
    return finalizers.frame_in_sdk() is not None or any(
        frame.f_code is _make.__code__ or module_of(frame) == "opentelemetry.metrics._internal"
        for frame in callers()
    )


@guarded("starting again after a fork")
def _after_fork() -> None:
    global _making
    _making = threading.RLock()
    _left_to_a_thread.clear()
    for (_, kind), made in _made.copy().items():
        if kind is not trace.Tracer:
            made.forget_counts()
    for provider in (*_meter_providers.copy().values(), own_providers.made.get("metrics")):
        inherited_counts.forget(provider, only_ours=True)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
