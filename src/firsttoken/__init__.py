"""When each LLM stream's first token came, how it flowed and how it ended.

The names here and in `firsttoken.semconv` are the public interface. Every other module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from firsttoken import semconv as semconv
    from firsttoken.by_hand.events import add_chunk_received_event as add_chunk_received_event
    from firsttoken.by_hand.events import add_first_token_event as add_first_token_event
    from firsttoken.by_hand.events import add_stream_complete_event as add_stream_complete_event
    from firsttoken.by_hand.generations import Generation as Generation
    from firsttoken.by_hand.generations import (
        start_as_current_generation as start_as_current_generation,
    )
    from firsttoken.by_hand.generations import start_generation as start_generation
    from firsttoken.by_hand.observe import observe as observe
    from firsttoken.providers.instrumentors import AiohttpInstrumentor as AiohttpInstrumentor
    from firsttoken.providers.instrumentors import AnthropicInstrumentor as AnthropicInstrumentor
    from firsttoken.providers.instrumentors import BedrockInstrumentor as BedrockInstrumentor
    from firsttoken.providers.instrumentors import CohereInstrumentor as CohereInstrumentor
    from firsttoken.providers.instrumentors import (
        GoogleGenAIInstrumentor as GoogleGenAIInstrumentor,
    )
    from firsttoken.providers.instrumentors import GroqInstrumentor as GroqInstrumentor
    from firsttoken.providers.instrumentors import HttpxInstrumentor as HttpxInstrumentor
    from firsttoken.providers.instrumentors import LiteLLMInstrumentor as LiteLLMInstrumentor
    from firsttoken.providers.instrumentors import MistralInstrumentor as MistralInstrumentor
    from firsttoken.providers.instrumentors import OllamaInstrumentor as OllamaInstrumentor
    from firsttoken.providers.instrumentors import OpenAIInstrumentor as OpenAIInstrumentor
    from firsttoken.providers.instrumentors import RequestsInstrumentor as RequestsInstrumentor
    from firsttoken.providers.instrumentors import (
        TransformersInstrumentor as TransformersInstrumentor,
    )
    from firsttoken.providers.instrumentors import TurnInstrumentor as TurnInstrumentor
    from firsttoken.providers.instrumentors import Urllib3Instrumentor as Urllib3Instrumentor
    from firsttoken.providers.instrumentors import WatsonxInstrumentor as WatsonxInstrumentor
    from firsttoken.turns.explicit import ASGITurnMiddleware as ASGITurnMiddleware
    from firsttoken.turns.explicit import WSGITurnMiddleware as WSGITurnMiddleware
    from firsttoken.turns.explicit import record_first_word as record_first_word
    from firsttoken.turns.explicit import start_turn as start_turn
    from firsttoken.turns.label_blocks import labels as labels

__version__ = "0.1.0"

# Loaded on first use, so that a program pays only for what it touches.
_MODULE_OF = {
    "ASGITurnMiddleware": "turns.explicit",
    "AiohttpInstrumentor": "providers.instrumentors",
    "AnthropicInstrumentor": "providers.instrumentors",
    "BedrockInstrumentor": "providers.instrumentors",
    "CohereInstrumentor": "providers.instrumentors",
    "Generation": "by_hand.generations",
    "GoogleGenAIInstrumentor": "providers.instrumentors",
    "GroqInstrumentor": "providers.instrumentors",
    "HttpxInstrumentor": "providers.instrumentors",
    "LiteLLMInstrumentor": "providers.instrumentors",
    "MistralInstrumentor": "providers.instrumentors",
    "OllamaInstrumentor": "providers.instrumentors",
    "OpenAIInstrumentor": "providers.instrumentors",
    "RequestsInstrumentor": "providers.instrumentors",
    "TransformersInstrumentor": "providers.instrumentors",
    "TurnInstrumentor": "providers.instrumentors",
    "Urllib3Instrumentor": "providers.instrumentors",
    "WSGITurnMiddleware": "turns.explicit",
    "WatsonxInstrumentor": "providers.instrumentors",
    "add_chunk_received_event": "by_hand.events",
    "add_first_token_event": "by_hand.events",
    "add_stream_complete_event": "by_hand.events",
    "labels": "turns.label_blocks",
    "observe": "by_hand.observe",
    "record_first_word": "turns.explicit",
    "start_as_current_generation": "by_hand.generations",
    "start_generation": "by_hand.generations",
    "start_turn": "turns.explicit",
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
