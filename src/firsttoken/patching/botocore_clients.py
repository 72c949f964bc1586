"""Hooks for the AWS operations that answer with an event stream, in botocore and aiobotocore.

A call starts in the client's `_make_api_call`. Other instrumentors wrap that too, and put proxies
around the stream, so the rest happens below them, in the endpoint's method for one attempt.
"""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from opentelemetry import context

from firsttoken.guard import guarded
from firsttoken.patching import on_demand, patches
from firsttoken.patching.call import Call, running_call
from firsttoken.patching.generators import watch_async_chunks, watch_chunks
from firsttoken.patching.hooks import Hook
from firsttoken.patching.patches import Undo
from firsttoken.patching.sending import make_current, send, send_async

#: Starts the call for an operation's parameters and the URL of its endpoint.
Start = Callable[[Mapping[str, Any], str], Call | None]

_watched: "weakref.WeakKeyDictionary[Any, Call]" = weakref.WeakKeyDictionary()


def botocore_hooks(service: str, operations: Mapping[str, Start]) -> Iterator[Hook]:
    @guarded("reading a request")
    def begin(client: Any, operation_name: str, api_params: Any) -> Call | None:
        if client.meta.service_model.service_name != service or running_call():
            return None
        call = operations[operation_name](api_params, client.meta.endpoint_url)
        if call is not None:
            call.client_id = id(client._endpoint)
        return call

    def is_ours(args: Any, kwargs: Any) -> bool:
        return (args[0] if args else kwargs.get("operation_name")) in operations

    def api_call(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        if is_ours(args, kwargs) and (call := begin(client, *args, **kwargs)):
            return send(call, _confirm_watched, wrapped, args, kwargs)
        return wrapped(*args, **kwargs)

    def async_api_call(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        if not is_ours(args, kwargs):
            return wrapped(*args, **kwargs)
        start = functools.partial(begin, client, *args, **kwargs)
        return send_async(start, _confirm_watched, wrapped, args, kwargs)

    yield Hook("botocore.client", "BaseClient._make_api_call", api_call)
    yield Hook("botocore.endpoint", "Endpoint._do_get_response", _attempt)
    yield Hook("aiobotocore.client", "AioBaseClient._make_api_call", async_api_call, optional=True)
    yield Hook(
        "aiobotocore.endpoint", "AioEndpoint._do_get_response", _async_attempt, optional=True
    )


def _confirm_watched(call: Call, response: Any) -> Any:
    if not call.is_anchored:  # A stub or an event handler has answered in the service's place.
        call.unwatchable()
    return response


def _call_sent_by(endpoint: object) -> Call | None:
    """Signing a request can send others, for credentials, through endpoints of their own."""
    call = running_call()
    return call if call is not None and call.client_id == id(endpoint) else None


def _attempt(wrapped: Any, endpoint: Any, args: Any, kwargs: Any) -> Any:
    if (call := _call_sent_by(endpoint)) is None:
        return wrapped(*args, **kwargs)
    with _attempting(call):
        answer = wrapped(*args, **kwargs)
    _watch_answer(call, answer)
    return answer


def _async_attempt(wrapped: Any, endpoint: Any, args: Any, kwargs: Any) -> Any:
    if (call := _call_sent_by(endpoint)) is None:
        return wrapped(*args, **kwargs)

    async def attempt() -> Any:
        with _attempting(call):
            answer = await wrapped(*args, **kwargs)
        _watch_answer(call, answer)
        return answer

    return attempt()


@contextlib.contextmanager
def _attempting(call: Call) -> Iterator[None]:
    token = make_current(call.attempt())
    yield
    if token is not None:  # After an exception, `Sending` puts the context back.
        context.detach(token)


@guarded("attaching to a stream")
def _watch_answer(call: Call, answer: Any) -> None:
    success, _ = answer
    for stream in success[1].values() if success else ():
        if hasattr(stream, "get_initial_response"):
            call.headers_arrived()
            for kind in type(stream).__mro__[:-1]:
                on_demand.patch_once(kind, _patch_stream_class)
            _watched[stream] = call
            call.ends_with(stream)


def _patch_stream_class(kind: type) -> Iterator[Undo]:
    wrappers = {"__iter__": _iterate, "__aiter__": _iterate_async, "close": _close}
    for name, wrapper in wrappers.items():
        if name in vars(kind):
            yield patches.wrap(kind, name, wrapper)


def _stay_open() -> None:
    """Leaving a loop over an event stream does not end it: the next loop goes on from there."""


def _iterate(wrapped: Any, stream: Any, args: Any, kwargs: Any) -> Any:
    events, call = wrapped(*args, **kwargs), _watched.get(stream)
    return events if call is None else watch_chunks(call, events, _stay_open)


def _iterate_async(wrapped: Any, stream: Any, args: Any, kwargs: Any) -> Any:
    events, call = wrapped(*args, **kwargs), _watched.get(stream)
    return events if call is None else watch_async_chunks(call, events, _stay_open)


def _close(wrapped: Any, stream: Any, args: Any, kwargs: Any) -> Any:
    if call := _watched.pop(stream, None):
        call.closed()
    return wrapped(*args, **kwargs)
