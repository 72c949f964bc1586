"""Reads the parts of a request that most providers spell alike."""

import functools
import re
from typing import Any
from urllib.parse import urlsplit

from firsttoken import semconv
from firsttoken.dialects.fields import Fields, count, fields, items, label
from firsttoken.facts import Attributes, Request
from firsttoken.guard import report_fault

_PARAMETERS = {
    "temperature": (semconv.GEN_AI_REQUEST_TEMPERATURE, float),
    "top_p": (semconv.GEN_AI_REQUEST_TOP_P, float),
    "top_k": (semconv.GEN_AI_REQUEST_TOP_K, int),
    "frequency_penalty": (semconv.GEN_AI_REQUEST_FREQUENCY_PENALTY, float),
    "presence_penalty": (semconv.GEN_AI_REQUEST_PRESENCE_PENALTY, float),
    "seed": (semconv.GEN_AI_REQUEST_SEED, int),
    "max_tokens": (semconv.GEN_AI_REQUEST_MAX_TOKENS, int),
    "max_completion_tokens": (semconv.GEN_AI_REQUEST_MAX_TOKENS, int),
    "max_output_tokens": (semconv.GEN_AI_REQUEST_MAX_TOKENS, int),
}

#: The arguments that say how hard to reason: as a word, or as a group of settings that holds it.
_REASONING_ARGUMENTS = frozenset(
    (
        *("reasoning_effort", "reasoning", "output_config", "outputConfig", "reasoningConfig"),
        *("think", "thinking_level", "thinking_config", "thinkingConfig"),
    )
)
_LEVEL_KEYS = ("effort", "maxReasoningEffort", "thinking_level", "thinkingLevel")
_LEVEL = re.compile("[A-Za-z_-]{1,32}")

_DEFAULT_PORTS = {"https": 443, "http": 80}

_PROVIDER_OF_DOMAIN = {
    "openai.com": "openai",
    "openai.azure.com": "azure.ai.openai",
    "cognitiveservices.azure.com": "azure.ai.openai",
    "ai.azure.com": "azure.ai.inference",
    "anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "cohere.com": "cohere",
    "cohere.ai": "cohere",
    "deepseek.com": "deepseek",
    "groq.com": "groq",
    "mistral.ai": "mistral_ai",
    "perplexity.ai": "perplexity",
    "x.ai": "x_ai",
    "ml.cloud.ibm.com": "ibm.watsonx.ai",
    "cerebras.ai": "cerebras",
    "fireworks.ai": "fireworks",
    "huggingface.co": "huggingface",
    "openrouter.ai": "openrouter",
    "together.ai": "together",
    "together.xyz": "together",
}


def read_request(operation: str, provider: str | None, body: Fields, url: Any = None) -> Request:
    """`provider` is the one to name unless the host of `url` tells another."""
    request = Request(operation, provider)
    request.prompt = body
    try:
        request.model = label(body.get("model"))
        request.parameters = _read_parameters(body)
        if "n" in body and (choices := count(body["n"]) or 1) > 1:
            request.choices = request.parameters[semconv.GEN_AI_REQUEST_CHOICE_COUNT] = choices
        if url is not None:
            request.host, request.port = server_of(url)
            request.provider = provider_of_host(request.host) or provider
    except Exception:
        report_fault("reading a request")  # It still gets its span.
    return request


def count_prompts(body: Fields) -> int:
    """A batch gives `n` choices for each prompt. A list of numbers is one prompt's tokens."""
    return max(1, sum(not isinstance(prompt, int) for prompt in items(body.get("prompt"))))


def _read_parameters(body: Fields) -> Attributes:
    """The settings that become attributes. Placeholders such as `Omit` are not numbers."""
    found: Attributes = {}
    for name in filter(body.__contains__, _PARAMETERS):
        value = body[name]
        # Infinity and NaN fail the comparison too.
        if type(value) in (int, float) and abs(value) < 2**63:
            attribute, kind = _PARAMETERS[name]
            if value >= 0 or attribute != semconv.GEN_AI_REQUEST_MAX_TOKENS:  # Below 0 is no limit.
                found[attribute] = kind(value)
    for name in _REASONING_ARGUMENTS.intersection(body):
        if level := _reasoning_level(body[name]):
            found[semconv.GEN_AI_REQUEST_REASONING_LEVEL] = level
    if "previous_response_id" in body and (previous := label(body["previous_response_id"])):
        found[semconv.GEN_AI_REQUEST_PREVIOUS_RESPONSE_ID] = previous
    return found


def _reasoning_level(setting: Any) -> str | None:
    """The word that the provider is sent. A budget of tokens, or a switch, is no level."""
    words = map(label, (setting, *map(fields(setting).get, _LEVEL_KEYS)))
    return next((word for word in words if word and _LEVEL.fullmatch(word)), None)


def server_of(url: Any) -> tuple[str | None, int | None]:
    """The host and port of an httpx URL or a string; None where it has none."""
    if url is None:
        return None, None
    if isinstance(url, str):
        try:
            url = urlsplit(url)
            host, port = url.hostname, url.port
        except ValueError:
            return None, None
    else:
        host, port = getattr(url, "host", None), getattr(url, "port", None)
    return (
        (host, port or _DEFAULT_PORTS.get(url.scheme))
        if host and type(host) is str
        else (None, None)
    )


@functools.lru_cache(maxsize=256)
def provider_of_host(host: str | None) -> str | None:
    host = host or ""
    if host.startswith("bedrock") and host.endswith((".amazonaws.com", ".api.aws")):
        return "aws.bedrock"
    if host.endswith(".googleapis.com") and "aiplatform." in host:
        return "gcp.vertex_ai"
    for domain, provider in _PROVIDER_OF_DOMAIN.items():
        if f".{host}".endswith(f".{domain}"):
            return provider
    return None


@functools.lru_cache(maxsize=64)
def provider_of_class(client_class: type, providers: tuple[tuple[str, str], ...]) -> str | None:
    """The provider paired with the first word that the name of the class or of a base holds."""
    names = " ".join(base.__name__ for base in client_class.__mro__)
    return next((provider for word, provider in providers if word in names), None)


_UNSTREAMED_OPERATIONS = {
    "/chat/completions": "chat",
    "/completions": "text_completion",
    "/responses": "chat",
    "/responses/compact": "chat",
    "/v1/messages": "chat",
    "/embeddings": "embeddings",
    "/moderations": "moderation",
    "/rerank": "rerank",
    "/images/generations": "generate_content",
    "/images/edits": "generate_content",
    "/audio/speech": "generate_content",
    "/audio/transcriptions": "generate_content",
    "/audio/translations": "generate_content",
}


def unstreamed_operation(path: str) -> str | None:
    """The operation of a post that does not stream; None if it asks no model."""
    return next((name for end, name in _UNSTREAMED_OPERATIONS.items() if path.endswith(end)), None)
