"""OpenLLMetry, tested at 0.62. Its packages have the same prefix as OpenTelemetry's own."""

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from opentelemetry.trace import Span

from firsttoken.peers import langchain
from firsttoken.peers.tool import DURATION, TOTALS, USAGE, Recorder, Tool
from firsttoken.stack import callers, is_calling, module_of, variable

_PREFIX = "opentelemetry.instrumentation"
_SDKS = "anthropic bedrock cohere google_generativeai groq litellm mistralai ollama openai watsonx"
_RESPONSES = f"{_PREFIX}.openai.v1.responses_wrappers"
_LANGCHAIN_HANDLERS = {f"{_PREFIX}.langchain": lambda handler, run: handler.spans[run].span}


def will_start_span_later() -> bool:
    """For Responses, it starts its span only when the SDK has returned, and dates it back."""
    return _RESPONSES in sys.modules and _is_calling_directly(_RESPONSES)


def may_never_end(span: Span | None) -> bool:
    """It ends its Anthropic span only if the stream is read to its end."""
    scope = getattr(span, "instrumentation_scope", None)
    return getattr(scope, "name", None) == f"{_PREFIX}.anthropic"


def _held_by(frame: FrameType) -> Iterator[object]:
    yield variable(frame, "span")
    yield getattr(variable(frame, "self"), "_span", None)


def _is_calling_directly(module: str) -> bool:
    return module in map(module_of, callers())


def _is_wrapping_chat(package: str) -> bool:
    return is_calling(f"{package}.shared.chat_wrappers")


def _will_see_usage(package: str) -> bool:
    """LiteLLM shows the usage only to a caller who asks for it."""
    calls: list[Any] = [variable(f, "kwargs") for f in callers() if module_of(f) == package]
    return any(((call or {}).get("stream_options") or {}).get("include_usage") for call in calls)


def _has_langchain_span(_: str) -> bool:
    return any(langchain.spans(_LANGCHAIN_HANDLERS))


def _recorder(name: str, **what: Any) -> Recorder:
    return Recorder(f"{_PREFIX}.{name}", **what)


TOOL = Tool(
    wrappers=tuple(f"{_PREFIX}.{name}" for name in _SDKS.split()),
    held_by=_held_by,
    langchain_handlers=_LANGCHAIN_HANDLERS,
    recorders={
        "": (_recorder("langchain", read_to_end=TOTALS, takes_part=_has_langchain_span),),
        "openai": (
            _recorder("openai", always=DURATION, read_to_end=USAGE, takes_part=_is_wrapping_chat),
        ),
        "anthropic": (
            _recorder("anthropic", read_to_end=TOTALS),
            _recorder("anthropic", refused=DURATION, takes_part=_is_calling_directly),
        ),
        "litellm": (
            _recorder("litellm", read_to_end=DURATION, left_early=DURATION),
            _recorder("litellm", read_to_end=USAGE, takes_part=_will_see_usage),
        ),
        "botocore.client": (_recorder("bedrock", read_to_end=TOTALS),),
        "google.genai": (_recorder("google_generativeai", always=DURATION, read_to_end=USAGE),),
        "groq": (_recorder("groq", read_to_end=TOTALS, broken=DURATION, refused=DURATION),),
        "ibm_watsonx_ai": (_recorder("watsonx", read_to_end=TOTALS),),
        "ollama": (_recorder("ollama", always=DURATION, read_to_end=USAGE),),
    },
)
