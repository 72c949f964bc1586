"""IBM's watsonx.ai SDK: chat and text generation, by model, by deployment or by gateway."""

import functools
from collections.abc import Iterator
from typing import Any

from firsttoken.calls.call import Call
from firsttoken.dialects.fields import fields
from firsttoken.dialects.watsonx import (
    GenerationReply,
    read_generation_chunk,
    read_watsonx_chat_chunk,
    read_watsonx_request,
)
from firsttoken.patching import on_demand, patches
from firsttoken.patching.hooks import Hook, LateHook
from firsttoken.patching.patches import Undo
from firsttoken.providers.session import Session
from firsttoken.starts.functions import noting
from firsttoken.starts.lazy import lazy_function
from firsttoken.starts.unstreamed_calls import unstreamed_hook

_INFERENCE = "ibm_watsonx_ai.foundation_models.inference.{}_model_inference"
_UNSTREAMED_CALLS = {
    ("inference.model_inference", "ModelInference.chat"): "chat",
    ("inference.model_inference", "ModelInference.generate"): "text_completion",
    ("inference.model_inference", "ModelInference.generate_text"): "text_completion",
    ("embeddings.embeddings", "Embeddings.generate"): "embeddings",
    ("rerank.rerank", "Rerank.generate"): "rerank",
}


def hooks(session: Session) -> Iterator[Hook]:
    chat = lazy_function(functools.partial(_start, session, "chat"))
    text = lazy_function(functools.partial(_start, session, "text_completion"))
    wrappers = {
        "chat_stream": chat,
        "achat_stream": chat,
        "generate_text_stream": text,
        "agenerate_stream": text,
    }
    for kind in ("FM", "Deployment"):
        module = _INFERENCE.format(kind.lower())
        for method, wrapper in wrappers.items():
            yield LateHook(module, f"{kind}ModelInference.{method}", wrapper)
    gateway = lazy_function(functools.partial(_start_at_gateway, session))
    for name in ("_streaming_create", "_streaming_acreate"):
        yield Hook("ibm_watsonx_ai.gateway.gateway", name, gateway, optional=True)
    for (module, name), operation in _UNSTREAMED_CALLS.items():
        describe = functools.partial(_describe_unstreamed, operation)
        for method in (name, name.replace(".", ".a")):
            yield unstreamed_hook(f"ibm_watsonx_ai.foundation_models.{module}", method, describe)


def _model_of(inference: Any) -> Any:
    return getattr(inference, "model_id", None) or getattr(inference, "deployment_id", None)


def _describe_unstreamed(
    operation: str, inference: Any, args: Any, kwargs: Any
) -> tuple[str, object]:
    return operation, _model_of(inference)


def _start(session: Session, operation: str, inference: Any, args: Any, kwargs: Any) -> Call | None:
    model = _model_of(inference)
    given = kwargs.get("params")
    request = read_watsonx_request(
        operation, model, fields(inference.params if given is None else given)
    )
    request.prompt = kwargs
    if operation == "chat":
        return session.start_call(request, read_watsonx_chat_chunk)
    on_demand.patch_once(type(inference), _watch_events)
    return session.start_call(request, read_generation_chunk, GenerationReply())


def _start_at_gateway(session: Session, _: Any, args: Any, kwargs: Any) -> Call | None:
    body = fields(kwargs.get("request_json") or args[-1])
    operation = "chat" if "messages" in body else "text_completion"
    request = read_watsonx_request(operation, body.get("model"), body)
    return session.start_call(request, read_watsonx_chat_chunk)


def _watch_events(inference: type) -> Iterator[Undo]:
    """This is the last place where an event is whole: `generate_text_stream` yields only its text.

    It is not a hook, because an open stream still needs it after `uninstrument`.
    """
    yield patches.wrap(inference, "_return_guardrails_stats", noting(_note_event))


def _note_event(call: Call, _: Any, args: Any, kwargs: Any) -> None:
    if isinstance(call.reply, GenerationReply):
        call.reply.note(args[0])
