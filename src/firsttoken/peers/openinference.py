"""OpenInference, tested at 0.1.81 for OpenAI and 3.1 for Anthropic. It records no metrics."""

import sys
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any

from opentelemetry.trace import Span

from firsttoken.peers import llama_index
from firsttoken.peers.tool import Tool
from firsttoken.stack import variable

_PREFIX = "openinference.instrumentation"
_LLAMA_INDEX = f"{_PREFIX}.llama_index"
_KIND = "openinference.span.kind"

#: It often says what kind a span is only as it ends it. Until then, these show an LLM span.
MODEL_ATTRIBUTES = ("llm.model_name", "llm.provider")
ATTRIBUTES = (_KIND, *MODEL_ATTRIBUTES)


def kind_of(span: Span, attributes: Mapping[str, Any]) -> object:
    # Its proxy of a span holds the kind back until the span ends.
    held_back = getattr(span, "_self_important_attributes", attributes)
    return held_back.get(_KIND) or attributes.get(_KIND)


def _held_by(frame: FrameType) -> Iterator[object]:
    yield variable(frame, "span")
    yield getattr(variable(frame, "with_span"), "_span", None)
    wrapper = variable(frame, "self")
    yield getattr(getattr(wrapper, "_self_with_span", wrapper), "_span", None)


def _llama_index_spans() -> list[Span]:
    kind = getattr(sys.modules.get(_LLAMA_INDEX), "LlamaIndexInstrumentor", None)
    instrumentor: Any = getattr(kind, "_instance", None)
    if getattr(instrumentor, "_event_handler", None) is None:
        return []
    if (span_id := llama_index.id_of_model_call()) is None:
        return []
    handler = instrumentor._span_handler
    # A span whose method has returned a generator waits in the queue.
    found = handler.open_spans.get(span_id) or handler._export_queue.find(span_id)
    return [found._otel_span] if found is not None and found._span_kind == "LLM" else []


TOOL = Tool(
    modules=(_PREFIX,),
    wrappers=(f"{_PREFIX}.anthropic", f"{_PREFIX}.mistralai"),
    held_by=_held_by,
    langchain_handlers={f"{_PREFIX}.langchain": lambda handler, run: handler.get_span(run)},
    find_spans=_llama_index_spans,
)
