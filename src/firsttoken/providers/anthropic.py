"""Anthropic's SDK: messages and beta messages, direct or through a cloud."""

from collections.abc import Iterable
from typing import Any

from firsttoken.dialects.anthropic_messages import read_messages_event
from firsttoken.dialects.fields import Fields
from firsttoken.dialects.requests import provider_of_class, read_request
from firsttoken.patching.hooks import Hook, Session
from firsttoken.patching.stainless import Endpoint, stainless_hooks
from firsttoken.telemetry.facts import Request

_MESSAGES = Endpoint("chat", read_messages_event)
_CLOUD_CLIENTS = (
    ("Bedrock", "aws.bedrock"),
    ("Vertex", "gcp.vertex_ai"),
    ("Foundry", "azure.ai.inference"),
)


def hooks(session: Session) -> Iterable[Hook]:
    return stainless_hooks(session, "anthropic", _route, _describe)


def _route(method: str, path: str) -> Endpoint | None:
    return _MESSAGES if method == "post" and path.endswith("/v1/messages") else None


def _describe(operation: str, client: Any, body: Fields) -> Request:
    request = read_request(operation, "anthropic", body, client.base_url)
    request.provider = provider_of_class(client.__class__, _CLOUD_CLIENTS) or request.provider
    return request
