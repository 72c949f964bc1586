"""Amazon Bedrock through boto3 or aiobotocore: Converse, and each model family's own format."""

import functools
from collections.abc import Iterable
from typing import Any

from firsttoken.calls.call import Call
from firsttoken.calls.options import Options
from firsttoken.dialects.bedrock_converse import read_converse_event
from firsttoken.dialects.bedrock_invoke import InvokeReply, read_invoke_event
from firsttoken.dialects.bedrock_requests import read_converse_request, read_invoke_request
from firsttoken.dialects.fields import Fields
from firsttoken.patching.hooks import Hook
from firsttoken.providers.session import Session
from firsttoken.starts.botocore_clients import botocore_hooks
from firsttoken.starts.plain_calls import plain_hook

_PLAIN_CALLS = {
    "Converse": "chat",
    "InvokeModel": "chat",
    "ApplyGuardrail": "moderation",
    "Rerank": "rerank",
}


def hooks(session: Session) -> Iterable[Hook]:
    operations = {
        "ConverseStream": functools.partial(_converse, session),
        "InvokeModelWithResponseStream": functools.partial(_invoke, session),
    }
    yield from botocore_hooks("bedrock-runtime", operations)
    yield plain_hook("botocore.client", "BaseClient._make_api_call", _describe_plain)
    yield plain_hook("aiobotocore.client", "AioBaseClient._make_api_call", _describe_plain)


def _describe_plain(client: Any, args: Any, kwargs: Any) -> tuple[str, object] | None:
    operation = _PLAIN_CALLS.get(args[0] if args else kwargs.get("operation_name"))
    if operation is None or not client.meta.service_model.service_name.startswith("bedrock"):
        return None
    model = str((args[1] if len(args) > 1 else kwargs["api_params"]).get("modelId", ""))
    words = {"embed": "embeddings", "rerank": "rerank"}
    return next((name for word, name in words.items() if word in model), operation), model


def _converse(session: Session, parameters: Fields, url: str, options: Options) -> Call | None:
    request = read_converse_request(parameters, url)
    return session.start_call(request, read_converse_event, None, options)


def _invoke(session: Session, parameters: Fields, url: str, options: Options) -> Call | None:
    request = read_invoke_request(parameters, url)
    reply = InvokeReply(request.choices)
    options = options._replace(ended_cleanly=reply.ended_by_guardrail)
    return session.start_call(request, read_invoke_event, reply, options)
