"""LiteLLM's names for providers and models, as the GenAI conventions spell them."""

import sys
from collections.abc import Sequence
from typing import Any

from firsttoken.dialects.fields import Fields, label
from firsttoken.dialects.requests import provider_of_host, server_of

_PROVIDER_NAMES = {
    **dict.fromkeys(("text-completion-openai", "custom_openai"), "openai"),
    **dict.fromkeys(("azure", "azure_text"), "azure.ai.openai"),
    **dict.fromkeys(("bedrock", "bedrock_converse"), "aws.bedrock"),
    **dict.fromkeys(("vertex_ai", "vertex_ai_beta"), "gcp.vertex_ai"),
    **dict.fromkeys(("watsonx", "watsonx_text"), "ibm.watsonx.ai"),
    "azure_ai": "azure.ai.inference",
    "cohere_chat": "cohere",
    "fireworks_ai": "fireworks",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "ollama_chat": "ollama",
    "together_ai": "together",
    "xai": "x_ai",
}


def provider_name(litellm_name: Any) -> str | None:
    name = label(litellm_name)
    return name and _PROVIDER_NAMES.get(name, name)


def destination(args: Sequence[Any], kwargs: Fields) -> dict[str, Any]:
    """Where a call goes, as fields of its request.

    The model is as the provider knows it: `openai/gpt-4o` is OpenAI's `gpt-4o`.
    """
    model = label(args[0] if args else kwargs.get("model"))
    provider = label(kwargs.get("custom_llm_provider"))
    prefix, _, rest = (model or "").partition("/")
    known = getattr(sys.modules["litellm"], "provider_list", ())
    if rest and (prefix == provider if provider else prefix in known):
        provider, model = prefix, rest
    host, port = server_of(kwargs.get("api_base") or kwargs.get("base_url"))
    provider = provider_of_host(host) or provider_name(provider)
    return {"provider": provider, "model": model, "host": host, "port": port}
