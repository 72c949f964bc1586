"""The providers that firsttoken itself has set up at start-up, if any. `distro/` fills this in."""

from typing import Any, Protocol

from opentelemetry.metrics import Meter, MeterProvider
from opentelemetry.trace import Tracer, TracerProvider

#: By signal: `traces`, `metrics` or `logs`. They need not be the global ones.
made: dict[str, Any] = {}

#: The names of the labels that we have put on other tools' spans.
label_names: set[str] = set()


class Private(Protocol):
    """The providers of `firsttoken run`, which the program cannot see."""

    tracer_provider: TracerProvider
    meter_provider: MeterProvider | None
    #: For as long as the program has no tracer provider.
    tracer: Tracer

    def tracer_beside(self, programs: Tracer) -> Tracer:
        """One whose spans go both to the program's provider and to the private one."""

    def meter_beside(self, programs: Meter) -> Meter:
        """The same for a meter of the global provider."""

    def close(self) -> None: ...


private: Private | None = None
