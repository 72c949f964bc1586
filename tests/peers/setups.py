"""The other tools, each switched on as its own manual says."""

import importlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from tests.support.script import MODEL

OPENAI = ("openai-chat", "openai-responses", "openai-completions", "openai-helper")
ANTHROPIC = ("anthropic-messages", "anthropic-helper")
LITELLM = ("litellm-openai", "litellm-anthropic")
NO_SDK_SPAN = {"ANTHROPIC_OPEN_TELEMETRY": "false"}


@dataclass
class Setup:
    """`switch_on(telemetry)` returns the function that switches the tool off again."""

    module: str
    switch_on: Callable
    apis: tuple
    #: The APIs for which the tool has an OpenTelemetry span that lasts as long as the stream.
    lasting: tuple
    env: dict = field(default_factory=dict)


def _instrumentors(module, names, telemetry, **options):
    instrumentors = [getattr(importlib.import_module(module), name)() for name in names]
    for instrumentor in instrumentors:
        instrumentor.instrument(**options)
        assert instrumentor.is_instrumented_by_opentelemetry
    return lambda: [instrumentor.uninstrument() for instrumentor in instrumentors]


def _setup(module, name, apis, lasting=None, env=NO_SDK_SPAN):
    switch_on = partial(_instrumentors, module, name.split())
    return Setup(module, switch_on, apis, apis if lasting is None else lasting, env)


def _otel_without_metrics(telemetry):
    from opentelemetry.metrics import NoOpMeterProvider

    module = f"{OTEL}.genai.openai"
    return _instrumentors(module, ["OpenAIInstrumentor"], None, meter_provider=NoOpMeterProvider())


def _openinference_for_responses(_):
    import litellm

    # For a model that it does not know, LiteLLM asks for the whole response and fakes a stream.
    facts = {"litellm_provider": "openai", "mode": "chat", "supports_native_streaming": True}
    litellm.register_model({MODEL: facts})
    return _instrumentors(f"{OPENINFERENCE}.litellm", ["LiteLLMInstrumentor"], None)


def _anthropic_sdk(_):
    os.environ["ANTHROPIC_OPEN_TELEMETRY"] = "true"
    return lambda: os.environ.update(NO_SDK_SPAN)


def _logfire(_):
    import logfire

    undo = [logfire.instrument_openai(), logfire.instrument_anthropic()]
    for manager in undo:
        manager.__enter__()
    return lambda: [manager.__exit__(None, None, None) for manager in undo]


def _sentry(telemetry):
    import sentry_sdk
    from sentry_sdk.integrations.anthropic import AnthropicIntegration
    from sentry_sdk.integrations.openai import OpenAIIntegration

    class InMemory(sentry_sdk.transport.Transport):
        def capture_envelope(self, envelope):
            telemetry.envelopes.append(envelope)

    sentry_sdk.init(
        transport=InMemory(),
        traces_sample_rate=1,
        default_integrations=False,
        integrations=[OpenAIIntegration(), AnthropicIntegration()],
    )
    return lambda: sentry_sdk.get_global_scope().set_client(None)


def _litellm_callback(_):
    import litellm

    litellm.callbacks = ["otel"]
    return litellm.logging_callback_manager._reset_all_callbacks


OTEL = "opentelemetry.instrumentation"
OPENINFERENCE = "openinference.instrumentation"
_RESPONSES = ("litellm-responses",)
_CHAT = ("openai-chat",)
_OVER_OPENAI = (*OPENAI, "litellm-openai")
_BOTH = ("openai-chat", "openai-responses", *ANTHROPIC)

# A set-up runs where FIRSTTOKEN_TEST_PEER is `peer-` and the first word of its name.
SETUPS = {
    "otel-openai": _setup(
        f"{OTEL}.genai.openai",
        "OpenAIInstrumentor",
        _OVER_OPENAI,
        ("openai-chat", "openai-responses", "openai-helper"),
    ),
    "otel-openai-no_metrics": Setup(f"{OTEL}.genai.openai", _otel_without_metrics, _CHAT, _CHAT),
    "otel-anthropic": _setup(f"{OTEL}.genai.anthropic", "AnthropicInstrumentor", ANTHROPIC),
    "otel-anthropic-sdk_span": _setup(
        f"{OTEL}.genai.anthropic", "AnthropicInstrumentor", ANTHROPIC, env={}
    ),
    "otel-anthropic-sdk_span_alone": Setup(
        "anthropic._tracing", _anthropic_sdk, ANTHROPIC, ANTHROPIC, NO_SDK_SPAN
    ),
    "openinference-openai": _setup(f"{OPENINFERENCE}.openai", "OpenAIInstrumentor", _OVER_OPENAI),
    "openinference-anthropic": _setup(
        f"{OPENINFERENCE}.anthropic", "AnthropicInstrumentor", ANTHROPIC
    ),
    "openinference-anthropic-sdk_span": _setup(
        f"{OPENINFERENCE}.anthropic", "AnthropicInstrumentor", ANTHROPIC, env={}
    ),
    "openinference-litellm": _setup(f"{OPENINFERENCE}.litellm", "LiteLLMInstrumentor", LITELLM),
    "openinference-litellm-responses": Setup(
        f"{OPENINFERENCE}.litellm", _openinference_for_responses, _RESPONSES, _RESPONSES
    ),
    "openllmetry-openai": _setup(f"{OTEL}.openai", "OpenAIInstrumentor", _OVER_OPENAI, OPENAI),
    "openllmetry-openai-no_metrics": _setup(
        f"{OTEL}.openai", "OpenAIInstrumentor", _CHAT, env={"TRACELOOP_METRICS_ENABLED": "false"}
    ),
    "openllmetry-anthropic": _setup(f"{OTEL}.anthropic", "AnthropicInstrumentor", ANTHROPIC),
    "openllmetry-anthropic-sdk_span": _setup(
        f"{OTEL}.anthropic", "AnthropicInstrumentor", ANTHROPIC, env={}
    ),
    "openllmetry-litellm": _setup(f"{OTEL}.litellm", "LiteLLMInstrumentor", LITELLM),
    "logfire": Setup("logfire", _logfire, (*_BOTH, "litellm-openai"), (), NO_SDK_SPAN),
    "logfire-sdk_span": Setup("logfire", _logfire, ANTHROPIC, ANTHROPIC),
    "sentry": Setup("sentry_sdk", _sentry, (*_BOTH, "litellm-openai"), (), NO_SDK_SPAN),
    "callback": Setup(
        "litellm",
        _litellm_callback,
        LITELLM,
        (),
        {"LITELLM_OTEL_INTEGRATION_ENABLE_METRICS": "true"},
    ),
    "httpx": _setup(
        f"{OTEL}.httpx", "HTTPXClientInstrumentor HTTPX2ClientInstrumentor", (*_BOTH, *LITELLM), ()
    ),
}
