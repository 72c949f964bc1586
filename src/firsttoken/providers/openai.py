"""OpenAI's SDK: chat completions, Responses and legacy completions, to any compatible server."""

from collections.abc import Iterable
from typing import Any

from firsttoken.dialects.fields import Fields
from firsttoken.dialects.openai_chat import read_any_chunk, read_chat_chunk
from firsttoken.dialects.openai_responses import read_responses_event
from firsttoken.dialects.requests import provider_of_class, read_request
from firsttoken.patching.hooks import Hook, Session
from firsttoken.patching.stainless import Endpoint, stainless_hooks
from firsttoken.telemetry.facts import Request

_CHAT = Endpoint("chat", read_chat_chunk, end_marker=True)
_COMPLETIONS = Endpoint("text_completion", read_any_chunk, end_marker=True)
_RESPONSES = Endpoint("chat", read_responses_event)
_RESUMED_RESPONSE = Endpoint("chat", read_responses_event, resumed=True)
_CLOUD_CLIENTS = (("Azure", "azure.ai.openai"), ("Bedrock", "aws.bedrock"))


def hooks(session: Session) -> Iterable[Hook]:
    return stainless_hooks(session, "openai", _route, _describe)


def _route(method: str, path: str) -> Endpoint | None:
    if method == "get":
        return _RESUMED_RESPONSE if path.rpartition("/")[0].endswith("/responses") else None
    if path.endswith("/chat/completions"):
        return _CHAT
    if path.endswith("/completions"):
        return _COMPLETIONS
    return _RESPONSES if path.endswith("/responses") else None


def _describe(operation: str, client: Any, body: Fields) -> Request:
    request = read_request(operation, "openai", body, client.base_url)
    request.provider = provider_of_class(client.__class__, _CLOUD_CLIENTS) or request.provider
    if isinstance(prompts := body.get("prompt"), list) and operation == "text_completion":
        # A batch gives `n` choices for each prompt. A list of numbers is one prompt's tokens.
        request.choices *= max(1, sum(not isinstance(prompt, int) for prompt in prompts))
    return request
