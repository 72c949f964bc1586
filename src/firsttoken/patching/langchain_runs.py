"""Notes which async LangChain run is starting, in a program that has a LangChain instrumentor."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import wrapt

from firsttoken.guard import guarded
from firsttoken.patching import on_demand, patches
from firsttoken.patching.patches import Undo
from firsttoken.telemetry.framework_spans import LANGCHAIN_PEERS, StartingRun, starting_run


def watch() -> None:
    for peer in LANGCHAIN_PEERS:
        wrapt.register_post_import_hook(_on_peer_imported, peer)


def _on_peer_imported(_: ModuleType) -> None:
    wrapt.register_post_import_hook(_on_langchain_imported, "langchain_core.callbacks.manager")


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
    starting_run.set(StartingRun(managers[0]) if len(managers) == 1 else None)


def _on_output(wrapped: Any, manager: Any, args: Any, kwargs: Any) -> Any:
    # From here on the program runs too, in the same context, and may call an SDK by itself.
    if (run := starting_run.get()) is not None and run.manager() is manager:
        run.forget()
    return wrapped(*args, **kwargs)
