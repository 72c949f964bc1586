"""Finds the LLM spans that instrumentors of LangChain and LlamaIndex keep out of the context.

They file each span under the framework's id for the model call. That id is a local variable of the
code that is calling the SDK now, so concurrent calls cannot be mistaken for each other.
"""

import sys
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from opentelemetry.trace import Span

from firsttoken.telemetry import mellea
from firsttoken.telemetry.stack import callers, module_of, variable

_OPENINFERENCE_LLAMA_INDEX = "openinference.instrumentation.llama_index"

#: The package of a LangChain callback handler, and how to get its span for a run's id.
LANGCHAIN_PEERS: dict[str, Callable[[Any, Any], Any]] = {
    "openinference.instrumentation.langchain": lambda handler, run: handler.get_span(run),
    "opentelemetry.instrumentation.langchain": lambda handler, run: handler.spans[run].span,
    "opentelemetry.instrumentation.genai.langchain": lambda handler, run: (
        handler._invocation_manager.get_invocation(run).span
    ),
}
PACKAGES = (*LANGCHAIN_PEERS, _OPENINFERENCE_LLAMA_INDEX, mellea.TRACING)


class StartingRun:
    """An async LangChain run that has given the program nothing yet.

    LangChain may call the SDK in another task or thread, whose stack does not show the run.
    """

    def __init__(self, manager: object) -> None:
        self.manager: Callable[[], Any] = weakref.ref(manager)

    def forget(self) -> None:
        self.manager = lambda: None


starting_run: ContextVar[StartingRun | None] = ContextVar("firsttoken_run", default=None)


def find() -> list[Span]:
    found = mellea.spans()
    found.extend(span for _, span in langchain_spans())
    if _OPENINFERENCE_LLAMA_INDEX in sys.modules and (span := _llama_index_span()) is not None:
        found.append(span)
    return found


def langchain_spans() -> Iterator[tuple[str, Span]]:
    """Each instrumentor's package and span, for the model's run that is calling the SDK."""
    if sys.modules.keys().isdisjoint(LANGCHAIN_PEERS) or (manager := _run_manager()) is None:
        return
    for handler in manager.handlers:
        package = type(handler).__module__.rpartition(".")[0]
        try:
            span = LANGCHAIN_PEERS[package](handler, manager.run_id)
        except (AttributeError, KeyError):
            continue  # It is some other handler, or has no span for this run.
        if span is not None:
            yield package, span


def _run_manager() -> Any:
    for frame in callers():
        manager = variable(frame, "run_manager")
        if hasattr(type(manager), "on_llm_new_token"):
            return manager
        if hasattr(type(manager), "get_child"):
            return None  # A chain, a tool or a retriever calls the SDK by itself.
    run = starting_run.get()
    return run and run.manager()


def _llama_index_span() -> Span | None:
    kind = getattr(sys.modules[_OPENINFERENCE_LLAMA_INDEX], "LlamaIndexInstrumentor", None)
    instrumentor: Any = getattr(kind, "_instance", None)
    if getattr(instrumentor, "_event_handler", None) is None:
        return None
    handler = instrumentor._span_handler
    for frame in callers():
        if module_of(frame) != "llama_index.core.llms.callbacks":
            continue
        if span_id := variable(frame, "span_id"):
            # A span whose method has returned a generator waits in the queue.
            found = handler.open_spans.get(span_id) or handler._export_queue.find(span_id)
            return found._otel_span if found is not None and found._span_kind == "LLM" else None
    return None
