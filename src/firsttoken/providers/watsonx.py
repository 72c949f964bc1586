"""IBM's watsonx.ai SDK: chat and text generation, by model, by deployment or by gateway."""

import functools
from collections.abc import Iterator
from typing import Any

from firsttoken.dialects.fields import fields
from firsttoken.dialects.watsonx import (
    GenerationReply,
    read_generation_chunk,
    read_watsonx_chat_chunk,
    read_watsonx_request,
)
from firsttoken.patching.attempts import transport_retry_hooks
from firsttoken.patching.call import Call
from firsttoken.patching.functions import argument_watcher
from firsttoken.patching.hooks import Hook, Session
from firsttoken.patching.late import LateHook
from firsttoken.patching.lazy import lazy_function

_INFERENCE = "ibm_watsonx_ai.foundation_models.inference.{}_model_inference"


def hooks(session: Session) -> Iterator[Hook]:
    chat = lazy_function(functools.partial(_start, session, "chat"))
    start = functools.partial(_start, session, "text_completion")
    wrappers = {
        "chat_stream": chat,
        "achat_stream": chat,
        "generate_text_stream": lazy_function(start, each_read=True),
        "agenerate_stream": lazy_function(start),
    }
    for kind in ("FM", "Deployment"):
        module = _INFERENCE.format(kind.lower())
        for method, wrapper in wrappers.items():
            yield LateHook(module, f"{kind}ModelInference.{method}", wrapper)
    gateway = lazy_function(functools.partial(_start_at_gateway, session))
    for name in ("_streaming_create", "_streaming_acreate"):
        yield Hook("ibm_watsonx_ai.gateway.gateway", name, gateway, optional=True)
    yield from transport_retry_hooks()


def _start(session: Session, operation: str, inference: Any, args: Any, kwargs: Any) -> Call | None:
    model = getattr(inference, "model_id", None) or getattr(inference, "deployment_id", None)
    given = kwargs.get("params")
    request = read_watsonx_request(
        operation, model, fields(inference.params if given is None else given)
    )
    if operation == "chat":
        return session.start_call(request, read_watsonx_chat_chunk)
    _watch_events(type(inference))
    return session.start_call(request, read_generation_chunk, GenerationReply())


def _start_at_gateway(session: Session, _: Any, args: Any, kwargs: Any) -> Call | None:
    body = fields(kwargs.get("request_json") or args[-1])
    operation = "chat" if "messages" in body else "text_completion"
    request = read_watsonx_request(operation, body.get("model"), body)
    return session.start_call(request, read_watsonx_chat_chunk)


def _note_event(call: Call, args: Any) -> None:
    if isinstance(call.reply, GenerationReply):
        call.reply.note(args[0])


# The last place where an event is whole, before `generate_text_stream` yields its text alone.
_watch_events = argument_watcher("_return_guardrails_stats", _note_event)
