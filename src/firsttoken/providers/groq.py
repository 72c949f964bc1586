"""Groq's SDK: chat completions."""

from collections.abc import Iterable
from typing import Any

from firsttoken.dialects.fields import Fields
from firsttoken.dialects.groq import read_groq_chunk
from firsttoken.dialects.requests import read_request
from firsttoken.patching.hooks import Hook, Session
from firsttoken.patching.stainless import Endpoint, stainless_hooks
from firsttoken.telemetry.facts import Request

_CHAT = Endpoint("chat", read_groq_chunk, end_marker=True)


def hooks(session: Session) -> Iterable[Hook]:
    return stainless_hooks(session, "groq", _route, _describe)


def _route(method: str, path: str) -> Endpoint | None:
    return _CHAT if method == "post" and path.endswith("/chat/completions") else None


def _describe(operation: str, client: Any, body: Fields) -> Request:
    return read_request(operation, "groq", body, client.base_url)
