"""Start-up, under `opentelemetry-instrument` and under `firsttoken run`.

The entry points make the base install enough for `opentelemetry-instrument` to export.
There is no configurator entry point, because a second one always draws a warning from the loader.
A hook that runs before the instrumentors sets the SDK up instead, if nothing else has.
"""

import contextlib
import importlib.util
import os
from collections.abc import Iterator
from typing import Any

from opentelemetry import trace
from opentelemetry.instrumentation.distro import BaseDistro
from opentelemetry.instrumentation.version import __version__ as loader_version
from opentelemetry.util._importlib_metadata import entry_points

from firsttoken import config
from firsttoken.distro import connections, forks, own_random
from firsttoken.guard import guarded, raise_if_interruption, warn_once
from firsttoken.telemetry import own_providers

#: How `firsttoken run` names the trace file to the program that it starts, and names the run.
TRACE_FILE_VARIABLE = "_FIRSTTOKEN_TRACE_FILE"
RUN_ID_VARIABLE = "_FIRSTTOKEN_RUN_ID"

_GEVENT_VARIABLE = "OTEL_PYTHON_AUTO_INSTRUMENTATION_EXPERIMENTAL_GEVENT_PATCH"
# The SDK reads this for each new tracer, and complains if it is empty.
_READ_LATER = {"OTEL_PYTHON_SDK_INTERNAL_METRICS_ENABLED": "false"}


class _Distro(BaseDistro):
    def _configure(self, **_: Any) -> None:
        if config.CONFIGURE_SDK.read():
            os.environ.update(_defaults())


def _defaults() -> dict[str, str]:
    """Values for the variables that are not set. `firsttoken run` sends nothing unless asked."""
    defaults = {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf"}
    for signal in ("TRACES", "METRICS"):
        endpoints = ("OTEL_EXPORTER_OTLP_ENDPOINT", f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT")
        is_sent = any(map(_is_set, endpoints)) or not _is_set(TRACE_FILE_VARIABLE)
        defaults[f"OTEL_{signal}_EXPORTER"] = "otlp" if is_sent else "none"
    return {name: value for name, value in defaults.items() if not _is_set(name)}


def _is_set(variable: str) -> bool:
    return bool(os.environ.get(variable, "").strip())


def distro() -> BaseDistro | None:
    """Ours, unless another is installed: the loader passes over what is not a distro."""
    names = {entry.name for entry in entry_points(group="opentelemetry_distro")}
    if names <= {"firsttoken"} or os.environ.get("OTEL_PYTHON_DISTRO") == "firsttoken":
        return _Distro()  # type: ignore[no-untyped-call]
    return None


@guarded("setting up OpenTelemetry")
def before_instrumenting() -> None:
    if config.sdk_disabled():
        return
    if os.environ.get("OTEL_PYTHON_DISTRO") == "" and (ours := distro()):
        ours.configure()  # type: ignore[no-untyped-call]  # The loader looked for one named "".
    if earlier := own_providers.private:
        # A program of `firsttoken run` has called the loader itself, and wants the global ones.
        own_providers.private = None
        own_providers.made.clear()
        earlier.close()
    with empty_variables_unset():
        if config.CONFIGURE_SDK.read() and _nobody_configures():
            _configure_sdk(make_global=True)
        if _is_set(TRACE_FILE_VARIABLE):
            _write_trace_file(None, None)
    if not earlier:
        _prepare_for_exits()
    elif seconds := config.EXIT_FLUSH_SECONDS.read():
        from firsttoken.distro import normal_exits

        normal_exits.limit_the_wait_for(own_providers.made.values(), seconds)


@guarded("starting")
def start_as_guest() -> None:
    """Start our instrumentors and no others, and set no global provider."""
    if config.sdk_disabled() or own_providers.private or not _is_set(TRACE_FILE_VARIABLE):
        return
    if os.environ.get(_GEVENT_VARIABLE) == "patch_all" and importlib.util.find_spec("gevent"):
        importlib.import_module("gevent.monkey").patch_all()
    # The program finds its variables as they were: its own set-up may read them too.
    with empty_variables_unset(), _variables({**_defaults(), "OTEL_LOGS_EXPORTER": "none"}):
        exporters = {os.environ[f"OTEL_{signal}_EXPORTER"] for signal in ("TRACES", "METRICS")}
        if config.CONFIGURE_SDK.read() and (exporters != {"none"} or _is_set("OTEL_CONFIG_FILE")):
            _configure_sdk(make_global=False)
        _write_trace_file(own_providers.made.get("traces"), own_providers.made.get("metrics"))
    _prepare_for_exits()
    disabled = os.environ.get("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "").split(",")
    for entry in entry_points(group="opentelemetry_instrumentor"):
        is_wanted = {"*", entry.name}.isdisjoint(map(str.strip, disabled))
        if is_wanted and entry.value.startswith("firsttoken."):
            entry.load()().instrument(skip_dep_check=True)


def _write_trace_file(tracer_provider: Any, meter_provider: Any) -> None:
    from opentelemetry.sdk.trace import TracerProvider

    from firsttoken.distro.private_providers import PrivateProviders
    from firsttoken.distro.trace_file import TraceFile

    if not isinstance(tracer_provider, TracerProvider):
        with forks.handlers_skipped_before_exec():
            tracer_provider = TracerProvider()
        own_random.give_to_opentelemetry()
    file = TraceFile(os.environ[TRACE_FILE_VARIABLE], os.environ.get(RUN_ID_VARIABLE, ""))
    own_providers.private = PrivateProviders(file, tracer_provider, meter_provider)


def _prepare_for_exits() -> None:
    if seconds := config.EXIT_FLUSH_SECONDS.read():
        from firsttoken.distro import sudden_exits

        sudden_exits.export_before_them(seconds)


@contextlib.contextmanager
def _variables(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextlib.contextmanager
def empty_variables_unset() -> Iterator[None]:
    """The specification says that empty means unset. The program still finds them afterwards."""
    names = [name for name in os.environ if name.startswith("OTEL_")]
    empty = {name: os.environ.pop(name) for name in names if not os.environ[name].strip()}
    try:
        yield
    finally:
        for name, value in empty.items():
            os.environ.setdefault(name, _READ_LATER.get(name, value))


def _nobody_configures() -> bool:
    no_provider = isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
    return no_provider and not entry_points(group="opentelemetry_configurator")


def _configure_sdk(*, make_global: bool) -> None:
    from opentelemetry.sdk._configuration import _OTelSDKConfigurator

    from firsttoken.distro import content_filter, global_providers

    try:
        with (
            connections.noted(),
            forks.handlers_skipped_before_exec(),
            global_providers.noted_in(own_providers.made, make_global=make_global),
            content_filter.on_new_exporters(),
        ):
            _OTelSDKConfigurator().configure(auto_instrumentation_version=loader_version)  # type: ignore[no-untyped-call]
    except Exception as error:
        raise_if_interruption()
        # These name a setting or a missing exporter, and come before any request is made.
        warn_once(
            "firsttoken could not set up OpenTelemetry. Check the OTEL_* variables: %s", str(error)
        )
        return
    own_random.give_to_opentelemetry()
