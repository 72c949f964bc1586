"""Mistral's SDK: chat, fill-in-the-middle and agent completions, direct or through a cloud."""

import functools
from collections.abc import Iterator
from typing import Any

from firsttoken.calls.call import Call
from firsttoken.dialects.chat_variants import read_mistral_event
from firsttoken.dialects.requests import read_request
from firsttoken.patching.hooks import Hook, LateHook
from firsttoken.providers.session import Session
from firsttoken.starts.functions import streaming_function
from firsttoken.starts.unstreamed_calls import named, unstreamed_hook

# Each client's package from release 2, and in release 1.
_PROVIDER_OF_PACKAGE = {
    **dict.fromkeys(("mistralai.client", "mistralai"), "mistral_ai"),
    **dict.fromkeys(("mistralai.azure.client", "mistralai_azure"), "azure.ai.inference"),
    **dict.fromkeys(("mistralai.gcp.client", "mistralai_gcp"), "gcp.vertex_ai"),
}
_OPERATION_OF_RESOURCE = {"Chat": "chat", "Agents": "chat", "Fim": "text_completion"}
_UNSTREAMED_CALLS = {
    **{f"{name}.complete": operation for name, operation in _OPERATION_OF_RESOURCE.items()},
    "Embeddings.create": "embeddings",
    "Classifiers.moderate": "moderation",
    "Classifiers.moderate_chat": "moderation",
}


def hooks(session: Session) -> Iterator[Hook]:
    for package, provider in _PROVIDER_OF_PACKAGE.items():
        for resource, operation in _OPERATION_OF_RESOURCE.items():
            start = functools.partial(_start, session, operation, provider)
            module, wrapper = (
                f"{package}.{resource.lower()}",
                streaming_function(start, flag=""),
            )
            yield LateHook(module, f"{resource}.stream", wrapper)
            yield LateHook(module, f"{resource}.stream_async", wrapper)
        for name, operation in _UNSTREAMED_CALLS.items():
            module = f"{package}.{name.partition('.')[0].lower()}"
            yield unstreamed_hook(module, name, named(operation))
            yield unstreamed_hook(module, f"{name}_async", named(operation))


def _start(
    session: Session, operation: str, provider: str, _: Any, args: Any, kwargs: Any
) -> Call | None:
    request = read_request(operation, provider, {**kwargs, "seed": kwargs.get("random_seed")})
    return session.start_call(request, read_mistral_event)
