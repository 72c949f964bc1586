"""The entry points that make the base install enough for `opentelemetry-instrument` to export.

There is no configurator entry point, because a second one always draws a warning from the loader.
A hook that runs before the instrumentors sets the SDK up instead, if nothing else has.
"""

import contextlib
import logging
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

#: How `firsttoken run` names the trace file to the program that it starts.
TRACE_FILE_VARIABLE = "_FIRSTTOKEN_TRACE_FILE"

_DEFAULTS = {
    "OTEL_TRACES_EXPORTER": "otlp",
    "OTEL_METRICS_EXPORTER": "otlp",
    "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
}
# The SDK reads this for each new tracer, and complains if it is empty.
_READ_LATER = {"OTEL_PYTHON_SDK_INTERNAL_METRICS_ENABLED": "false"}


class _Distro(BaseDistro):
    def _configure(self, **_: Any) -> None:
        if config.CONFIGURE_SDK.read():
            for variable, value in _DEFAULTS.items():
                if not os.environ.get(variable, "").strip():
                    os.environ[variable] = value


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
    with empty_variables_unset():
        if config.CONFIGURE_SDK.read() and _nobody_configures():
            _configure_sdk()
        if path := os.environ.get(TRACE_FILE_VARIABLE):
            from firsttoken.distro.trace_file import write_all_spans_to

            write_all_spans_to(path)
    if seconds := config.EXIT_FLUSH_SECONDS.read():
        from firsttoken.distro import sudden_exits

        sudden_exits.export_before_them(seconds)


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


def _configure_sdk() -> None:
    from opentelemetry.sdk._configuration import _OTelSDKConfigurator

    try:
        with connections.noted(), forks.handlers_skipped_before_exec():
            _OTelSDKConfigurator().configure(auto_instrumentation_version=loader_version)  # type: ignore[no-untyped-call]
    except Exception as error:
        raise_if_interruption()
        # These name a setting or a missing exporter, and come before any request is made.
        warn_once(
            "firsttoken could not set up OpenTelemetry. Check the OTEL_* variables: %s", str(error)
        )
        return
    own_random.give_to_opentelemetry()
    for name in ("opentelemetry.trace", "opentelemetry.metrics._internal"):
        logging.getLogger(name).addFilter(_explain_refusal)


def _explain_refusal(record: logging.LogRecord) -> bool:
    if str(record.msg).startswith("Overriding of current"):
        warn_once(
            "This program sets up an OpenTelemetry provider of its own, but firsttoken has set one "
            "already, so the program's is ignored. Set FIRSTTOKEN_CONFIGURE_SDK=false to use it."
        )
    return True
