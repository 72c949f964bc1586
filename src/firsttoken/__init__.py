"""When each LLM stream's first token came, how it flowed and how it ended.

The names here and in `firsttoken.semconv` are the public interface. Every other module is private.
"""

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
    from firsttoken.providers.instrumentors import WebsocketsInstrumentor as WebsocketsInstrumentor
    from firsttoken.turns.explicit import ASGITurnMiddleware as ASGITurnMiddleware
    from firsttoken.turns.explicit import WSGITurnMiddleware as WSGITurnMiddleware
    from firsttoken.turns.explicit import record_first_word as record_first_word
    from firsttoken.turns.explicit import start_turn as start_turn
    from firsttoken.turns.label_blocks import labels as labels

__version__ = "0.1.0"

__all__ = [
    "ASGITurnMiddleware",
    "AiohttpInstrumentor",
    "AnthropicInstrumentor",
    "BedrockInstrumentor",
    "CohereInstrumentor",
    "Generation",
    "GoogleGenAIInstrumentor",
    "GroqInstrumentor",
    "HttpxInstrumentor",
    "LiteLLMInstrumentor",
    "MistralInstrumentor",
    "OllamaInstrumentor",
    "OpenAIInstrumentor",
    "RequestsInstrumentor",
    "TransformersInstrumentor",
    "TurnInstrumentor",
    "Urllib3Instrumentor",
    "WSGITurnMiddleware",
    "WatsonxInstrumentor",
    "WebsocketsInstrumentor",
    "add_chunk_received_event",
    "add_first_token_event",
    "add_stream_complete_event",
    "labels",
    "observe",
    "record_first_word",
    "semconv",
    "start_as_current_generation",
    "start_generation",
    "start_turn",
]


def __getattr__(name: str) -> Any:
    """Loads a name on first use, so that a program pays only for what it touches."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "semconv":
        import firsttoken.semconv

        return firsttoken.semconv
    value = globals()[name] = getattr(_module_with(name), name)
    return value


def _module_with(name: str) -> object:
    if name.endswith("Instrumentor"):
        from firsttoken.providers import instrumentors

        return instrumentors
    if name == "labels":
        from firsttoken.turns import label_blocks

        return label_blocks
    if name in ("ASGITurnMiddleware", "WSGITurnMiddleware", "record_first_word", "start_turn"):
        from firsttoken.turns import explicit

        return explicit
    from firsttoken.by_hand import events, generations, observe

    return next(module for module in (events, generations, observe) if hasattr(module, name))


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
