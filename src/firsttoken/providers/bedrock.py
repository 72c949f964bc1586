"""Amazon Bedrock through boto3 or aiobotocore: Converse, and each model family's own format.

A call starts in the client's `_make_api_call`. Other instrumentors wrap that too, and put proxies
around the stream, so the rest happens below them, in the endpoint's method for one attempt.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from firsttoken.calls.attempts import Attempt
from firsttoken.calls.call import Call
from firsttoken.calls.open_calls import call_of_holder
from firsttoken.calls.options import Options, sent_by
from firsttoken.dialects.bedrock_converse import read_converse_event
from firsttoken.dialects.bedrock_invoke import InvokeReply, read_invoke_event
from firsttoken.dialects.bedrock_requests import read_converse_request, read_invoke_request
from firsttoken.dialects.fields import Fields
from firsttoken.guard import guarded
from firsttoken.http.sdk_requests import send_wrapper
from firsttoken.patching import on_demand, patches
from firsttoken.patching.hooks import Hook
from firsttoken.patching.patches import Undo
from firsttoken.providers.session import Session
from firsttoken.starts.unstreamed_calls import unstreamed_hook
from firsttoken.streams.generators import Reading, watch_async_chunks, watch_chunks
from firsttoken.tracing.sending import send, send_async, watched_already

#: Starts the call for an operation's parameters, the URL of its endpoint, and the call's options.
StartOperation = Callable[[Mapping[str, Any], str, Options], Call | None]

_UNSTREAMED_CALLS = {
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
    yield from _stream_hooks("bedrock-runtime", operations)
    yield unstreamed_hook("botocore.client", "BaseClient._make_api_call", _describe_unstreamed)
    yield unstreamed_hook(
        "aiobotocore.client", "AioBaseClient._make_api_call", _describe_unstreamed
    )


def _describe_unstreamed(client: Any, args: Any, kwargs: Any) -> tuple[str, object] | None:
    operation = _UNSTREAMED_CALLS.get(args[0] if args else kwargs.get("operation_name"))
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


def _stream_hooks(service: str, operations: Mapping[str, StartOperation]) -> Iterator[Hook]:
    @guarded("reading a request")
    def start(client: Any, args: Any, kwargs: Any) -> Call | None:
        operation = operations.get(args[0] if args else kwargs.get("operation_name"))
        if operation is None or client.meta.service_model.service_name != service:
            return None
        parameters = args[1] if len(args) > 1 else kwargs["api_params"]
        options = sent_by(id(client._endpoint))
        return operation(parameters, client.meta.endpoint_url, options)

    for package, form, run in (("botocore", "", send), ("aiobotocore", "Aio", send_async)):
        is_async = run is send_async
        api_call = functools.partial(run, start, watched_already)
        attempt = send_wrapper(on_response=_watch_answer, is_async=is_async)
        hook = functools.partial(Hook, optional=is_async)
        yield hook(f"{package}.client", f"{form}BaseClient._make_api_call", api_call)
        yield hook(f"{package}.endpoint", f"{form}Endpoint._do_get_response", attempt)


@guarded("attaching to a stream")
def _watch_answer(call: Call, attempt: Attempt, answer: Any) -> None:
    success, error = answer
    if error is not None:
        attempt.failed(error)
    else:
        attempt.note_if_refused(success[0])
    for stream in success[1].values() if success else ():
        if hasattr(stream, "get_initial_response"):
            attempt.answered(success[0].headers)
            for kind in type(stream).__mro__[:-1]:
                on_demand.patch_once(kind, _patch_stream_class)
            call.ends_with(stream)


def _patch_stream_class(kind: type) -> Iterator[Undo]:
    wrappers: dict[str, patches.Wrapper] = {
        "__iter__": functools.partial(_iterate, watch_chunks),
        "__aiter__": functools.partial(_iterate, watch_async_chunks),
        "close": _close,
    }
    for name, wrapper in wrappers.items():
        if name in vars(kind):
            yield patches.wrap(kind, name, wrapper)


def _iterate(watch: Any, wrapped: Any, stream: Any, args: Any, kwargs: Any) -> Any:
    events, call = wrapped(*args, **kwargs), call_of_holder.get(id(stream))
    # Leaving a loop over an event stream does not end the call: the next loop goes on from there.
    return events if call is None else watch(events, Reading(lambda: call))


def _close(wrapped: Any, stream: Any, args: Any, kwargs: Any) -> Any:
    if call := call_of_holder.get(id(stream)):
        call.closed()
    return wrapped(*args, **kwargs)
