"""Hooks for the SDKs that share the skeleton of OpenAI's and Anthropic's.

Every resource, helper, raw-response form and cloud client passes through the same few places:

- `post` and `get` see the path, the body and `stream=True`, and the failure of a request;
- `_build_request` runs for each attempt, inside every other tool's span, whoever patched first;
- `_process_response` ties the call to its HTTP response, which a stream made later still holds;
- `__stream__` makes the generator behind a parsed stream, so the stream object stays the SDK's.
"""

import functools
import operator
import weakref
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any, NamedTuple

from firsttoken.guard import guarded, report_fault
from firsttoken.patching import body, patches
from firsttoken.patching.call import Call, Reader, current_call, running_call
from firsttoken.patching.generators import watch_async_chunks, watch_chunks
from firsttoken.patching.hooks import Hook, Session
from firsttoken.patching.patches import Undo
from firsttoken.patching.sending import make_current, send, send_async
from firsttoken.telemetry.facts import Request


class Endpoint(NamedTuple):
    operation: str
    read: Reader
    #: Its streams end with `data: [DONE]`.
    end_marker: bool = False
    resumed: bool = False


#: The endpoint of an HTTP method and a path, or None if it does not stream a model's output.
Route = Callable[[str, str], Endpoint | None]
#: The request, given its operation, the SDK's client and the JSON body.
Describe = Callable[[str, Any, Mapping[str, Any]], Request]

_call_of_response: "weakref.WeakKeyDictionary[Any, Call]" = weakref.WeakKeyDictionary()
_streams = operator.methodcaller("get", "stream")


def stainless_hooks(
    session: Session, package: str, route: Route, describe: Describe
) -> Iterator[Hook]:
    starter = _Starter(session, route, describe)
    clients, streams = f"{package}._base_client", f"{package}._streaming"
    for method in ("post", "get"):
        yield Hook(clients, f"SyncAPIClient.{method}", starter.around(method), when=_streams)
        yield Hook(clients, f"AsyncAPIClient.{method}", starter.around_async(method), when=_streams)
        for resource in ("SyncAPIResource", "AsyncAPIResource"):
            yield _RebindingHook(f"{package}._resource", resource, method)
    yield Hook(clients, "BaseClient._build_request", _on_attempt, when=_is_in_call)
    yield Hook(clients, "SyncAPIClient._process_response", _on_response, when=_streams)
    yield Hook(clients, "AsyncAPIClient._process_response", _on_response, when=_streams)
    yield Hook(streams, "Stream.__stream__", functools.partial(_on_parse, watch_chunks))
    yield Hook(streams, "AsyncStream.__stream__", functools.partial(_on_parse, watch_async_chunks))
    yield Hook(streams, "Stream.close", _on_close)
    yield Hook(streams, "AsyncStream.close", _on_close)


def _is_in_call(_: object) -> object:
    return current_call.get()


class _RebindingHook(Hook):
    """A resource binds its client's method when it is made, which can be before we patch that."""

    def __init__(self, module: str, resource: str, method: str) -> None:
        self.module, self.name, self.optional = module, resource, False
        self._method = method

    def locate(self, module: ModuleType) -> Callable[[], Undo] | None:
        if (owner := vars(module).get(self.name)) is None:
            return None
        return functools.partial(patches.replace, owner, f"_{self._method}", _Rebound(self._method))


class _Rebound:
    def __init__(self, method: str) -> None:
        self._method, self._attribute = method, f"_{method}"

    def __set__(self, resource: Any, bound: Any) -> None:
        vars(resource)[self._attribute] = bound

    def __delete__(self, resource: Any) -> None:
        del vars(resource)[self._attribute]

    def __get__(self, resource: Any, owner: object = None) -> Any:
        if resource is None:
            return self
        state = resource.__dict__
        if self._attribute not in state:
            raise AttributeError(self._attribute)
        bound = state[self._attribute]
        try:
            if bound.__self__ is state["_client"]:
                return getattr(bound.__self__, self._method)
        except (AttributeError, KeyError):
            pass
        return bound  # The program has put something of its own here.


class _Starter:
    def __init__(self, session: Session, route: Route, describe: Describe) -> None:
        self._session = session
        self._route = route
        self._describe = describe

    def around(self, method: str) -> Any:
        def wrapper(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
            if kwargs.get("stream") and (call := self._start(method, client, args, kwargs)):
                return send(call, _as_it_is, wrapped, args, kwargs)
            return wrapped(*args, **kwargs)

        return wrapper

    def around_async(self, method: str) -> Any:
        def wrapper(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
            if not kwargs.get("stream"):
                return wrapped(*args, **kwargs)
            start = functools.partial(self._start, method, client, args, kwargs)
            return send_async(start, _as_it_is, wrapped, args, kwargs)

        return wrapper

    @guarded("reading a request")
    def _start(self, method: str, client: Any, args: Any, kwargs: Any) -> Call | None:
        if outer := running_call():
            outer.uses_sdk(self._session.sdk)
            return None
        path = str(args[0] if args else kwargs["path"]).partition("?")[0]
        endpoint = self._route(method, path)
        if endpoint is None:
            return None
        request = self._request(endpoint.operation, client, kwargs)
        request.resumed = endpoint.resumed
        call = self._session.start_call(request, endpoint.read)
        if call is not None:
            call.client_id, call.has_end_marker = id(client), endpoint.end_marker
        return call

    def _request(self, operation: str, client: Any, kwargs: Any) -> Request:
        try:
            json = kwargs.get("body")
            if not isinstance(json, dict):
                json = {}
            extra = kwargs.get("options", {}).get("extra_json")
            if extra and isinstance(extra, Mapping):
                json = {**json, **extra}
            return self._describe(operation, client, json)
        except Exception:
            report_fault("reading a request")
            return Request(operation)


def _as_it_is(call: Call, result: Any) -> Any:
    if not call.is_anchored:  # Middleware answered without a request.
        call.unwatchable()
    return result


def _own_call(client: object) -> Call | None:
    call = running_call()
    return call if call is not None and call.client_id == id(client) else None


def _on_attempt(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    if call := _own_call(client):
        make_current(call.attempt())
    return wrapped(*args, **kwargs)


def _on_response(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    if call := _own_call(client):
        _bind(call, kwargs)
    return wrapped(*args, **kwargs)


@guarded("attaching to a response")
def _bind(call: Call, kwargs: Any) -> None:
    response = kwargs["response"]
    if kwargs["stream"] and response.status_code < 400:
        call.headers_arrived()
        body.listen(call, response, marker=call.has_end_marker, relay=True)
        _call_of_response[response] = call
        call.ends_with(response)


def _call_of(stream: Any) -> Call | None:
    try:
        return _call_of_response.get(stream.response)
    except Exception:
        report_fault("finding a stream's call")
        return None


def _on_parse(watch: Any, wrapped: Any, stream: Any, args: Any, kwargs: Any) -> Any:
    chunks = wrapped(*args, **kwargs)
    call = _call_of(stream)
    return chunks if call is None else watch(call, chunks, call.dropped)


def _on_close(wrapped: Any, stream: Any, args: Any, kwargs: Any) -> Any:
    if (call := _call_of(stream)) and not call.sending:
        call.closed()
    return wrapped(*args, **kwargs)
