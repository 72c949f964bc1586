"""All the tools that we know, asked together about the model call that is being made now."""

import functools
import sys
from collections.abc import Iterator

from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import Span

from firsttoken import semconv
from firsttoken.peers import (
    langchain,
    langfuse,
    litellm_callback,
    livekit,
    logfire,
    mellea,
    openinference,
    openllmetry,
    opentelemetry_contrib,
    pydantic_ai,
)
from firsttoken.peers.tool import FindByResponse, Recorder
from firsttoken.stack import callers, module_of
from firsttoken.telemetry.pipeline import meter_provider_now

_FILES = litellm_callback, logfire, mellea, openinference, openllmetry, opentelemetry_contrib
_TOOLS = [file.TOOL for file in (*_FILES, langfuse, livekit, pydantic_ai)]
_WRAPPERS = {package: tool for tool in _TOOLS for package in tool.wrappers}
_WRAPPER_PREFIXES = tuple(f"{package}." for package in _WRAPPERS)
_LANGCHAIN_HANDLERS = {k: v for tool in _TOOLS for k, v in tool.langchain_handlers.items()}
#: With none of these loaded, any span that another tool has for a call is the current one.
_MODULES = (*_WRAPPERS, *_LANGCHAIN_HANDLERS, *(name for tool in _TOOLS for name in tool.modules))
_LLM_OPERATIONS = frozenset({"chat", "text_completion", "generate_content"})

#: A span with none of these attributes is no LLM span.
LLM_SPAN_ATTRIBUTES = (semconv.GEN_AI_OPERATION_NAME, *openinference.ATTRIBUTES)


def prepare() -> None:
    """Called as an SDK is patched."""
    langchain.follow_async_runs(_LANGCHAIN_HANDLERS)


@functools.cache
def _recorders_of(sdk: str) -> list[Recorder]:
    return [each for tool in _TOOLS for key in {"", sdk} for each in tool.recorders.get(key, ())]


@functools.cache
def modules_beside(sdk: str) -> tuple[str, ...]:
    """The modules of the tools that may take part in a call to this SDK."""
    return tuple({*_MODULES, *(recorder.package for recorder in _recorders_of(sdk))})


def is_llm_span(span: Span) -> bool:
    """Whether a span stands for one model call, and not for an agent, a chain or a request."""
    if not (attributes := getattr(span, "attributes", None)):
        return False
    if (kind := openinference.kind_of(span, attributes)) is not None:
        return kind == "LLM"
    if (operation := attributes.get(semconv.GEN_AI_OPERATION_NAME)) is not None:
        return operation in _LLM_OPERATIONS
    return any(name in attributes for name in openinference.MODEL_ATTRIBUTES)


def llm_spans(current: Span) -> list[Span]:
    """The spans that may stand for the call, best first."""
    found = [current] if is_llm_span(current) else []
    if sys.modules.keys().isdisjoint(_MODULES):
        return found
    if not sys.modules.keys().isdisjoint(_WRAPPERS):
        found.extend(span for span in _held_by_wrappers() if isinstance(span, Span))
    found.extend(langchain.spans(_LANGCHAIN_HANDLERS))
    return found + [span for tool in _TOOLS for span in tool.find_spans()]


def late_span_finder() -> FindByResponse | None:
    loaded = (tool for tool in _TOOLS if not sys.modules.keys().isdisjoint(tool.modules))
    return next(filter(None, (tool.find_late_span() for tool in loaded)), None)


def _held_by_wrappers() -> Iterator[object]:
    for frame in callers():
        if (module := f"{module_of(frame)}.").startswith(_WRAPPER_PREFIXES):
            package = next(name for name in _WRAPPERS if module.startswith(f"{name}."))
            yield from _WRAPPERS[package].held_by(frame)


def recorders_taking_part(sdk: str, meter_provider: MeterProvider | None) -> list[Recorder]:
    return [
        recorder.on_provider(logfire.real_meter_provider(meter_provider_now(meter_provider)))
        for recorder in _recorders_of(sdk)
        if recorder.package in sys.modules and recorder.takes_part(recorder.package)
    ]
