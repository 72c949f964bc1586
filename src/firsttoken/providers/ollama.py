"""Ollama's SDK: chat and generate, on a client or as the module's functions."""

import functools
from collections.abc import Iterator
from typing import Any

from firsttoken.calls.call import Call
from firsttoken.dialects.fields import fields
from firsttoken.dialects.ollama import read_ollama_chunk, read_ollama_request
from firsttoken.patching.hooks import Hook
from firsttoken.providers.session import Session
from firsttoken.starts.lazy import lazy_function
from firsttoken.starts.unstreamed_calls import unstreamed_hook

_OPERATION_OF_PATH = {"/api/chat": "chat", "/api/generate": "text_completion"}
_UNSTREAMED_OPERATIONS = _OPERATION_OF_PATH | {
    "/api/embed": "embeddings",
    "/api/embeddings": "embeddings",
}


def hooks(session: Session) -> Iterator[Hook]:
    # `ollama.chat` is bound as the package is imported, so a hook on `chat` would miss it.
    wrapper = lazy_function(functools.partial(_start, session), _generates)
    for client in ("Client", "AsyncClient"):
        yield Hook("ollama._client", f"{client}._request", wrapper)
        yield unstreamed_hook("ollama._client", f"{client}._request", _describe_unstreamed)


def _describe_unstreamed(client: Any, args: Any, kwargs: Any) -> tuple[str, object] | None:
    operation = None if kwargs.get("stream") else _UNSTREAMED_OPERATIONS.get(args[-1])
    return (operation, fields(kwargs.get("json")).get("model")) if operation else None


def _generates(args: Any, kwargs: Any) -> bool:
    """The arguments are a response class, a method and a path. Downloads stream too."""
    return bool(kwargs.get("stream")) and args[-1] in _OPERATION_OF_PATH


def _start(session: Session, client: Any, args: Any, kwargs: Any) -> Call | None:
    operation, body = _OPERATION_OF_PATH[args[-1]], fields(kwargs.get("json"))
    request = read_ollama_request(operation, body, client._client.base_url)
    return session.start_call(request, read_ollama_chunk)
