"""The checks that import other people's code. Each runs in a child process; see `isolation`."""

import contextlib
import importlib
import json
import logging
import os
import sys
from collections.abc import Callable
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

Facts = dict[str, Any]

TEST_SPAN = "firsttoken doctor"


def hooks(facts: Facts, entry_name: str, module: str = "") -> None:
    """Instrument one SDK, import it, and see which hooks took."""
    instrumentor = entry_points(group="opentelemetry_instrumentor")[entry_name].load()()
    instrumentor.instrument()
    importlib.import_module(module or instrumentor._module)
    _note_hooks(facts, instrumentor)


def turn_hooks(facts: Facts) -> None:
    """The same for web servers and frameworks, of which any may be missing."""
    from firsttoken import TurnInstrumentor

    (instrumentor := TurnInstrumentor()).instrument()  # type: ignore[no-untyped-call,unused-ignore]
    _note_hooks(facts, instrumentor)


def _note_hooks(facts: Facts, instrumentor: Any) -> None:
    # An optional hook waits for its module, which the program may import later.
    with contextlib.suppress(Exception):
        for hook in instrumentor._hooks(instrumentor._session):
            with contextlib.suppress(Exception):
                importlib.import_module(hook.module)
    facts["hooks"] = [hook.name for hook, _ in instrumentor._applied]
    facts["transports"] = sorted({hook.transport for hook, _ in instrumentor._applied} - {""})
    facts["packages"] = sorted({hook.module.split(".")[0] for hook, _ in instrumentor._applied})


def start_up(facts: Facts) -> None:
    """Do what `opentelemetry-instrument` does, but with no exporter."""
    from opentelemetry import metrics, trace
    from opentelemetry.instrumentation.auto_instrumentation import initialize

    before = set(os.environ)
    facts["distro"] = type(_configure_distro()).__module__
    facts["defaults"] = {name: os.environ[name] for name in set(os.environ) - before}
    # An exporter could send something, or take the port of the service that is being examined.
    os.environ.update({f"OTEL_{kind}_EXPORTER": "none" for kind in ("TRACES", "METRICS", "LOGS")})
    os.environ.pop("OTEL_CONFIG_FILE", None)
    initialize()
    facts["has_provider"] = not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
    facts["has_meter_provider"] = "Proxy" not in type(metrics.get_meter_provider()).__name__
    facts["active"] = []
    for entry in entry_points(group="opentelemetry_instrumentor"):
        kind = getattr(sys.modules.get(entry.module), entry.attr or "", None)
        instance = getattr(kind, "_instance", None)
        if getattr(instance, "is_instrumented_by_opentelemetry", False):
            facts["active"].append(entry.value)


def send(facts: Facts, exporter_name: str) -> None:
    """Export one span, which holds no timing that a report could take for a model's."""
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SpanExportResult
    from opentelemetry.sdk.trace.sampling import ALWAYS_ON

    _configure_distro()
    exporter = entry_points(group="opentelemetry_traces_exporter")[exporter_name].load()()
    span = TracerProvider(ALWAYS_ON).get_tracer("firsttoken.doctor").start_span(TEST_SPAN)
    span.end()
    facts["trace_id"] = f"{span.get_span_context().trace_id:032x}"
    facts["accepted"] = exporter.export([span]) is SpanExportResult.SUCCESS


def _configure_distro() -> object:
    from opentelemetry.instrumentation.auto_instrumentation._load import _load_distro

    distro = _load_distro()
    distro.configure()  # type: ignore[no-untyped-call]
    return distro


class _Log(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.logged: list[tuple[str, str]] = []

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        cause = f" ({_describe(error)})" if error else ""
        self.logged.append((record.name, record.getMessage() + cause))


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


_PROBES: dict[str, Callable[..., None]] = {
    probe.__name__: probe for probe in (hooks, turn_hooks, start_up, send)
}


def main() -> None:
    answer, name, *arguments = sys.argv[1:]
    log = _Log()
    for logger in ("firsttoken", "opentelemetry"):
        logging.getLogger(logger).addHandler(log)
    facts: Facts = {}
    failure = ""
    try:
        _PROBES[name](facts, *arguments)
    except BaseException as error:
        failure = _describe(error)
    Path(answer).write_text(json.dumps([facts, log.logged, failure]))
    os._exit(0)  # No exit handler gets to export anything, and no thread to keep us waiting.
