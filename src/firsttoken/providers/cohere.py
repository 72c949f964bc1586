"""Cohere's SDK: `chat_stream` in both versions of its API, and `generate_stream`."""

import functools
from collections.abc import Iterator
from typing import Any

from firsttoken.calls.call import Call
from firsttoken.dialects.cohere import read_cohere_request, read_v1_event, read_v2_event
from firsttoken.patching.hooks import Hook, LateHook
from firsttoken.providers.session import Session
from firsttoken.starts.contexts import streaming_context
from firsttoken.starts.lazy import lazy_function
from firsttoken.starts.unstreamed_calls import named, unstreamed_hook
from firsttoken.timing.output import Reader

# The module, the class, the method, its operation and its reader
_STREAMS = (
    ("cohere.v2.{}client", "V2Client", "chat_stream", "chat", read_v2_event),
    ("cohere.{}base_client", "BaseCohere", "chat_stream", "chat", read_v1_event),
    ("cohere.{}base_client", "BaseCohere", "generate_stream", "text_completion", read_v1_event),
)
_UNSTREAMED_CALLS = {
    "chat": "chat",
    "generate": "text_completion",
    "embed": "embeddings",
    "rerank": "rerank",
}


def hooks(session: Session) -> Iterator[Hook]:
    for module, client, method, operation, read in _STREAMS:
        start = functools.partial(_start, session, operation, read)
        for form in ("", "Async"):
            yield LateHook(module.format(""), f"{form}{client}.{method}", lazy_function(start))
            # `with_raw_response` comes in here. So does a client that is older than our
            # hooks, because it binds `chat_stream` as it is made.
            raw, wrapper = f"{form}Raw{client}.{method}", streaming_context(start, "_data")
            yield Hook(module.format("raw_"), raw, wrapper, optional=True)
    for module, client in (("v2.raw_client", "RawV2Client"), ("raw_base_client", "RawBaseCohere")):
        for method, operation in _UNSTREAMED_CALLS.items():
            for form in ("", "Async"):
                yield unstreamed_hook(
                    f"cohere.{module}", f"{form}{client}.{method}", named(operation)
                )


def _start(
    session: Session, operation: str, read: Reader, _: Any, args: Any, kwargs: Any
) -> Call | None:
    return session.start_call(read_cohere_request(operation, kwargs), read)
