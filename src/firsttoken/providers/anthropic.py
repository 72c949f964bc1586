"""Anthropic's SDK: messages and beta messages, direct or through a cloud."""

from collections.abc import Iterable

from firsttoken.dialects.endpoints import MESSAGES
from firsttoken.patching.hooks import Hook
from firsttoken.providers.session import Session
from firsttoken.starts.stainless import stainless_hooks

_CLOUD_CLIENTS = (
    ("Bedrock", "aws.bedrock"),
    ("Vertex", "gcp.vertex_ai"),
    ("Foundry", "azure.ai.inference"),
)


def hooks(session: Session) -> Iterable[Hook]:
    return stainless_hooks("anthropic", session.start_call, (MESSAGES,), _CLOUD_CLIENTS)
