"""Each try at sending a call's request: it is counted, and runs under the call's span."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from opentelemetry import context

from firsttoken.dialects.requests import provider_of_host, server_of
from firsttoken.guard import guarded
from firsttoken.patching.call import Call, running_call
from firsttoken.patching.hooks import Hook
from firsttoken.patching.patches import Wrapper
from firsttoken.patching.sending import make_current

_current: ContextVar["Attempt | None"] = ContextVar("firsttoken_attempt", default=None)


class Attempt:
    """A context manager around the sending of a request, which is the first of the arguments."""

    #: The URL that the connection pool was last asked for.
    pooled_url: bytes | None = None

    def __init__(self, call: Call, args: Any, kwargs: Any) -> None:
        self.call = call
        self._request = args[0] if args else kwargs.get("request", kwargs.get("http_request"))

    def __enter__(self) -> None:
        self._note_server()
        self._context_token = make_current(self.call.attempt())
        self._token = _current.set(self)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # A coroutine that is collected half-way is closed in some other task's context.
        if not isinstance(error, GeneratorExit):
            _current.reset(self._token)
            if self._context_token is not None:
                context.detach(self._context_token)
        self._note_server()  # A client's own hook can readdress the request, as Cohere's for AWS.
        self._request = None

    @guarded("reading a request")
    def _note_server(self) -> None:
        host, port = server_of(self._request.url)
        self.call.redirect(host=host, port=port, provider=provider_of_host(host))


def attempt_method(*, is_async: bool) -> Wrapper:
    """A wrapper for the method with which a client sends a request once, and raises if refused.

    It serves the call whose `client_id` names that client.
    """

    def send(call: Call, wrapped: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        with Attempt(call, args, kwargs):
            response = wrapped(*args, **kwargs)
        call.headers_arrived()
        return response

    async def send_async(call: Call, wrapped: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        with Attempt(call, args, kwargs):
            response = await wrapped(*args, **kwargs)
        call.headers_arrived()
        return response

    def wrapper(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        call = running_call()
        if call is None or call.client_id != id(client):
            return wrapped(*args, **kwargs)
        return (send_async if is_async else send)(call, wrapped, args, kwargs)

    return wrapper


def on_repeat(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """A wrapper for a function that, inside an attempt, runs only before the request is resent."""
    if attempt := _current.get():
        attempt.call.attempt()
    return wrapped(*args, **kwargs)


def transport_retry_hooks() -> Iterator[Hook]:
    """For an SDK whose httpx transport retries by itself, out of sight of `Client.send`."""
    for name in ("ConnectionPool.handle_request", "AsyncConnectionPool.handle_async_request"):
        yield Hook("httpcore", name, _on_pool_request, optional=True)


def _on_pool_request(wrapped: Any, pool: Any, args: Any, kwargs: Any) -> Any:
    if attempt := _current.get():
        _count_repeat(attempt, args, kwargs)
    return wrapped(*args, **kwargs)


@guarded("counting a retry")
def _count_repeat(attempt: Attempt, args: Any, kwargs: Any) -> None:
    url = bytes((args[0] if args else kwargs["request"]).url)
    if url == attempt.pooled_url:  # Another URL is a redirect.
        attempt.call.attempt()
    attempt.pooled_url = url
