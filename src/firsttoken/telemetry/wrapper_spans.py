"""Finds the span that an instrumentor of an SDK holds in its wrapper, without making it current.

These packages wrap nothing but an SDK's own methods, so a span that they hold while a stream is
being requested stands for that request.
"""

import sys
from collections.abc import Iterator
from types import FrameType

from opentelemetry.trace import Span

from firsttoken.telemetry.stack import callers, is_within, module_of, variable

_OPENLLMETRY = (
    "anthropic bedrock cohere google_generativeai groq litellm mistralai ollama openai watsonx"
)
PACKAGES = (
    *(f"opentelemetry.instrumentation.{name}" for name in _OPENLLMETRY.split()),
    "openinference.instrumentation.anthropic",
    "openinference.instrumentation.mistralai",
)
_RESPONSES = "opentelemetry.instrumentation.openai.v1.responses_wrappers"


def find() -> list[Span]:
    if sys.modules.keys().isdisjoint(PACKAGES):
        return []
    return [
        span
        for frame in callers()
        if _is_a_wrapper(module_of(frame))
        for span in _held_by(frame)
        if isinstance(span, Span)
    ]


def is_coming() -> bool:
    """Whether a wrapper will start its span when the SDK has returned, and date it back."""
    return _RESPONSES in sys.modules and any(module_of(frame) == _RESPONSES for frame in callers())


def _is_a_wrapper(module: str) -> bool:
    return module.startswith(PACKAGES) and any(is_within(module, name) for name in PACKAGES)


def _held_by(frame: FrameType) -> Iterator[object]:
    yield variable(frame, "span")
    yield getattr(variable(frame, "with_span"), "_span", None)
    wrapper = variable(frame, "self")
    yield getattr(getattr(wrapper, "_self_with_span", wrapper), "_span", None)
