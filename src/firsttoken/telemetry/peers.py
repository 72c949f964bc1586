"""Which of other instrumentors' spans stand for a model call."""

import sys

from opentelemetry.trace import Span

from firsttoken import semconv
from firsttoken.telemetry import framework_spans, wrapper_spans

#: With none of these modules loaded, every span of the call is in the context.
HIDING_SPANS = (*wrapper_spans.PACKAGES, *framework_spans.PACKAGES)

_KIND = "openinference.span.kind"
_LLM_OPERATIONS = frozenset({"chat", "text_completion", "generate_content"})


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


def may_never_end(span: Span | None) -> bool:
    """OpenLLMetry ends its Anthropic span only if the stream is read to its end."""
    scope = getattr(span, "instrumentation_scope", None)
    return getattr(scope, "name", None) == "opentelemetry.instrumentation.anthropic"


def llm_spans(current: Span) -> list[Span]:
    """The spans that may stand for the model call being made now, best first."""
    found = [current] if is_llm_span(current) else []
    if sys.modules.keys().isdisjoint(HIDING_SPANS):
        return found
    return found + wrapper_spans.find() + framework_spans.find()
