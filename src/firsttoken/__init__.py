"""When each LLM stream's first token came, how it flowed and how it ended.

The names here and in `firsttoken.semconv` are the public interface. Every other module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from firsttoken import semconv as semconv
    from firsttoken.generation import Generation as Generation
    from firsttoken.instrumentors import AnthropicInstrumentor as AnthropicInstrumentor
    from firsttoken.instrumentors import BedrockInstrumentor as BedrockInstrumentor
    from firsttoken.instrumentors import CohereInstrumentor as CohereInstrumentor
    from firsttoken.instrumentors import GoogleGenAIInstrumentor as GoogleGenAIInstrumentor
    from firsttoken.instrumentors import GroqInstrumentor as GroqInstrumentor
    from firsttoken.instrumentors import LiteLLMInstrumentor as LiteLLMInstrumentor
    from firsttoken.instrumentors import MistralInstrumentor as MistralInstrumentor
    from firsttoken.instrumentors import OllamaInstrumentor as OllamaInstrumentor
    from firsttoken.instrumentors import OpenAIInstrumentor as OpenAIInstrumentor
    from firsttoken.instrumentors import (
        TransformersInstrumentor as TransformersInstrumentor,
    )
    from firsttoken.instrumentors import WatsonxInstrumentor as WatsonxInstrumentor
    from firsttoken.manual import add_chunk_received_event as add_chunk_received_event
    from firsttoken.manual import add_first_token_event as add_first_token_event
    from firsttoken.manual import add_stream_complete_event as add_stream_complete_event
    from firsttoken.manual import start_as_current_generation as start_as_current_generation
    from firsttoken.manual import start_generation as start_generation
    from firsttoken.observing import observe as observe

__version__ = "0.1.0"

# Loaded on first use, so that a program pays only for what it touches.
_MODULE_OF = {
    "AnthropicInstrumentor": "instrumentors",
    "BedrockInstrumentor": "instrumentors",
    "CohereInstrumentor": "instrumentors",
    "Generation": "generation",
    "GoogleGenAIInstrumentor": "instrumentors",
    "GroqInstrumentor": "instrumentors",
    "LiteLLMInstrumentor": "instrumentors",
    "MistralInstrumentor": "instrumentors",
    "OllamaInstrumentor": "instrumentors",
    "OpenAIInstrumentor": "instrumentors",
    "TransformersInstrumentor": "instrumentors",
    "WatsonxInstrumentor": "instrumentors",
    "add_chunk_received_event": "manual",
    "add_first_token_event": "manual",
    "add_stream_complete_event": "manual",
    "observe": "observing",
    "start_as_current_generation": "manual",
    "start_generation": "manual",
}

__all__ = [*_MODULE_OF, "semconv"]  # noqa: PLE0604


def __getattr__(name: str) -> Any:
    if name == "semconv":
        return import_module(f"{__name__}.semconv")
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
