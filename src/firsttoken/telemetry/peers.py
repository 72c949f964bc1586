"""What we know of other instrumentors: which spans are their LLM spans, and what they record."""

import sys
from collections.abc import Iterator

from opentelemetry.trace import Span

from firsttoken import semconv
from firsttoken.telemetry import framework_spans

_KIND = "openinference.span.kind"
_LLM_OPERATIONS = frozenset({"chat", "text_completion", "generate_content"})

_DURATION_AND_USAGE = frozenset({semconv.METRIC_OPERATION_DURATION, semconv.METRIC_TOKEN_USAGE})
_ALL_STANDARD = _DURATION_AND_USAGE | {
    semconv.METRIC_TIME_TO_FIRST_CHUNK,
    semconv.METRIC_TIME_PER_OUTPUT_CHUNK,
}

# For each SDK: the module and class of an instrumentor, and the standard metrics that it records.
_METRIC_PEERS = {
    "openai": (
        ("opentelemetry.instrumentation.genai.openai", "OpenAIInstrumentor", _ALL_STANDARD),
        ("opentelemetry.instrumentation.openai", "OpenAIInstrumentor", _DURATION_AND_USAGE),
    ),
    "anthropic": (
        ("opentelemetry.instrumentation.genai.anthropic", "AnthropicInstrumentor", _ALL_STANDARD),
        ("opentelemetry.instrumentation.anthropic", "AnthropicInstrumentor", _DURATION_AND_USAGE),
    ),
}


def is_llm_span(span: Span) -> bool:
    """Whether a span stands for one model call, and not for an agent, a chain or a request."""
    attributes = getattr(span, "attributes", None)
    if not attributes:
        return False
    # OpenInference's proxy holds the kind back until the span ends.
    held_back = getattr(span, "_self_important_attributes", attributes)
    if (kind := held_back.get(_KIND) or attributes.get(_KIND)) is not None:
        return bool(kind == "LLM")
    if (operation := attributes.get(semconv.GEN_AI_OPERATION_NAME)) is not None:
        return operation in _LLM_OPERATIONS
    # OpenInference often says what kind a span is only as it ends it.
    return "llm.model_name" in attributes or "llm.provider" in attributes


def llm_spans(current: Span) -> Iterator[Span]:
    """The spans that may stand for the model call being made now, best first."""
    if is_llm_span(current):
        yield current
    yield from framework_spans.find()


def metrics_left_to_peers(sdk: str) -> frozenset[str]:
    """The standard metrics that an active instrumentor already records for calls to this SDK."""
    taken: frozenset[str] = frozenset()
    for module, name, metrics in _METRIC_PEERS.get(sdk, ()):
        instrumentor = getattr(getattr(sys.modules.get(module), name, None), "_instance", None)
        if getattr(instrumentor, "is_instrumented_by_opentelemetry", False):
            taken |= metrics
    return taken
