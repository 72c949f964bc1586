"""LangChain, tested at 1.9: finds the run that is calling the SDK, and its instrumentors' spans.

They keep a span out of the context, and file it under the id of the run. The run's manager is a
local variable of the code that calls the SDK, so concurrent calls cannot be mixed up.
"""

import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from types import ModuleType
from typing import Any

from opentelemetry.trace import Span

from firsttoken.guard import guarded
from firsttoken.patching import on_demand, patches
from firsttoken.patching.imports import after_import
from firsttoken.patching.patches import Undo
from firsttoken.stack import callers, variable

#: Holds the manager of an async run until that run has given the program something. LangChain may
#: call the SDK in another task or thread, whose stack does not show the run.
_starting_run: ContextVar["list[weakref.ref[Any]] | None"] = ContextVar(
    "firsttoken_run", default=None
)


def spans(handlers: Mapping[str, Callable[[Any, Any], Any]]) -> Iterator[Span]:
    """The spans that the callback handlers of these packages have for the model's run."""
    if sys.modules.keys().isdisjoint(handlers) or (manager := _run_manager()) is None:
        return
    for handler in manager.handlers:
        try:
            span = handlers[type(handler).__module__.rpartition(".")[0]](handler, manager.run_id)
        except (AttributeError, KeyError):
            continue  # It is some other handler, or has no span for this run.
        if span is not None:
            yield span


def _run_manager() -> Any:
    for frame in callers():
        manager = variable(frame, "run_manager")
        if hasattr(type(manager), "on_llm_new_token"):
            return manager
        if hasattr(type(manager), "get_child"):
            return None  # A chain, a tool or a retriever calls the SDK by itself.
    return next((manager() for manager in _starting_run.get() or ()), None)


def follow_async_runs(instrumentors: Iterable[str]) -> None:
    """Patch LangChain, if and when the program has imported it and one of these packages."""
    for package in instrumentors:
        after_import(package, _on_instrumentor_imported)


def _on_instrumentor_imported(_: ModuleType) -> None:
    after_import("langchain_core.callbacks.manager", _on_langchain_imported)


@guarded("following LangChain's runs")
def _on_langchain_imported(module: ModuleType) -> None:
    on_demand.patch_once(module, _patch)


def _patch(module: ModuleType) -> Iterator[Undo]:
    for name in ("on_chat_model_start", "on_llm_start"):
        yield patches.wrap(module.AsyncCallbackManager, name, _on_start)
    for name in ("on_llm_new_token", "on_stream_event"):
        if hasattr(module.AsyncCallbackManagerForLLMRun, name):
            yield patches.wrap(module.AsyncCallbackManagerForLLMRun, name, _on_output)


async def _on_start(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    managers = await wrapped(*args, **kwargs)
    _note(managers)
    return managers


@guarded("following LangChain's runs")
def _note(managers: Any) -> None:
    _starting_run.set([weakref.ref(managers[0])] if len(managers) == 1 else None)


def _on_output(wrapped: Any, manager: Any, args: Any, kwargs: Any) -> Any:
    # From here on the program runs too, in the same context, and may call an SDK by itself.
    if (run := _starting_run.get()) and any(each() is manager for each in run):
        run.clear()
    return wrapped(*args, **kwargs)
