"""OpenAI's SDK: chat completions, Responses and legacy completions, to any compatible server."""

from collections.abc import Iterable

from firsttoken.dialects.endpoints import CHAT, COMPLETIONS, RESPONSES, RESUMED_RESPONSE
from firsttoken.patching.hooks import Hook
from firsttoken.providers.session import Session
from firsttoken.starts.stainless import stainless_hooks

_ENDPOINTS = (CHAT, COMPLETIONS, RESPONSES, RESUMED_RESPONSE)
_CLOUD_CLIENTS = (("Azure", "azure.ai.openai"), ("Bedrock", "aws.bedrock"))


def hooks(session: Session) -> Iterable[Hook]:
    return stainless_hooks("openai", session.start_call, _ENDPOINTS, _CLOUD_CLIENTS)
