"""Who is measured: what each needs installed, and how it is switched on, with its defaults."""

import importlib
from dataclasses import dataclass, field

BARE = "bare SDK"
OURS = "firsttoken"
WITH_CHUNK_EVENTS = "firsttoken, chunk events"
LEAN = "firsttoken, lean"
EARLIER = "firsttoken, earlier commit"


@dataclass
class Contender:
    environment: str
    #: For each SDK that it covers, the module and the class of its instrumentor.
    instrumentors: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)
    #: The names of our other instrumentors that are on too.
    beside: tuple = ()
    is_peer: bool = False

    def covers(self, sdk):
        return sdk in self.instrumentors or not self.instrumentors

    def switch_on(self, sdk):
        """Traces and metrics are on for everyone. With that, Anthropic's SDK traces itself."""
        from opentelemetry import metrics, trace
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.trace import TracerProvider

        from tests.benchmarks.cost.counting import METRICS, SPANS

        if self.environment == "logfire":
            import logfire

            logfire.configure(
                send_to_logfire=False,
                console=False,
                additional_span_processors=[SPANS],
                metrics=logfire.MetricsOptions(additional_readers=[METRICS]),
            )
            getattr(logfire, f"instrument_{sdk}")()
            return
        provider = TracerProvider()
        provider.add_span_processor(SPANS)
        trace.set_tracer_provider(provider)
        metrics.set_meter_provider(MeterProvider([METRICS]))
        if self.instrumentors:
            self.instrumentor(sdk).instrument(**self.options)
        for name in self.beside:
            getattr(importlib.import_module("firsttoken"), name)().instrument(**self.options)

    def instrumentor(self, sdk):
        module, name = self.instrumentors[sdk]
        return getattr(importlib.import_module(module), name)()


_CLASSES = {
    "openai": "OpenAIInstrumentor",
    "anthropic": "AnthropicInstrumentor",
    "litellm": "LiteLLMInstrumentor",
}


def _in(package, *sdks):
    return {sdk: (package.format(sdk), _CLASSES[sdk]) for sdk in sdks or _CLASSES}


def _peer(environment, package, *sdks):
    return Contender(environment, _in(package, *sdks), is_peer=True)


def _ours(options=None):
    """With turns and plain HTTP on, as under `opentelemetry-instrument`."""
    names = ("Turn", "Httpx", "Requests", "Urllib3", "Aiohttp")
    beside = tuple(f"{name}Instrumentor" for name in names)
    return Contender("firsttoken", _in("firsttoken"), options or {}, beside)


CONTENDERS = {
    BARE: Contender("firsttoken"),
    OURS: _ours(),
    LEAN: _ours({"metrics": "lean"}),
    WITH_CHUNK_EVENTS: _ours({"trace_chunks": True}),
    EARLIER: Contender("earlier", _in("firsttoken")),
    "OpenTelemetry": _peer("otel", "opentelemetry.instrumentation.genai.{}", "openai", "anthropic"),
    "OpenInference": _peer("openinference", "openinference.instrumentation.{}"),
    "OpenLLMetry": _peer("openllmetry", "opentelemetry.instrumentation.{}"),
    "Logfire": _peer("logfire", "logfire", "openai", "anthropic"),
}

PACKAGES = {
    "otel": [f"opentelemetry-instrumentation-genai-{sdk}" for sdk in ("openai", "anthropic")],
    "openinference": [f"openinference-instrumentation-{sdk}" for sdk in _CLASSES],
    "openllmetry": [f"opentelemetry-instrumentation-{sdk}" for sdk in _CLASSES],
    "logfire": ["logfire"],
}
