"""Every request of an HTTP library passes here, and few of them are a model's stream.

It looks at a request's path and at a response's type. The code that follows a stream is loaded
only when one of those gives reason to.
"""

import functools
from typing import TYPE_CHECKING, Any

from firsttoken.calls.current import current_call
from firsttoken.dialects.recognition import dialect_asked_for
from firsttoken.guard import report_fault
from firsttoken.http.library import STREAM_TYPES, Library, Sent, last_tapped
from firsttoken.patching.patches import Wrapper
from firsttoken.timing import clock

if TYPE_CHECKING:
    from firsttoken.http.exchanges import Exchange

_COMMON_TYPES = ("application/json", "application/octet-stream")


@functools.cache
def _exchanges() -> Any:
    """Cached, since an `import` statement costs more than all else that a request passes here."""
    from firsttoken.http import exchanges

    return exchanges


def request_wrapper(library: Library, *, is_async: bool) -> Wrapper:
    """A wrapper for a method that sends a request, and returns as the headers have come."""
    read_post, read_type, learned = library.read_post, library.read_type, library.learned

    # Until there is reason for a `Sent`, its fields are a bare tuple, which costs less.
    def before(*arguments: Any) -> "tuple[Any, Exchange | None]":
        if (outer := current_call.get()) is not None and outer.is_waiting:
            return None, None
        try:
            post = read_post(*arguments)
            sent = library, arguments, clock.now(), post, last_tapped.get()
            if post is None:
                return sent, None
            if dialect := dialect_asked_for(*post):
                return sent, _exchanges().start_exchange(Sent(*sent), dialect)
            if learned.by_path and (servers := learned.asked_for_stream(*post)):
                return sent, _exchanges().start_learned_exchange(Sent(*sent), servers)
            return sent, None
        except Exception:
            report_fault("reading a request")
            return None, None

    def after(sent: Any, response: Any) -> Any:
        try:
            if sent and _may_be_stream(read_type(response), response, post=sent[3]):
                _exchanges().look_at(Sent(*sent), response)
        except Exception:
            report_fault("attaching to a response")
        return response

    def send(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        sent, exchange = before(client, args, kwargs)
        if exchange is None:
            return after(sent, wrapped(*args, **kwargs))
        return exchange.send(wrapped, args, kwargs)

    async def send_async(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        sent, exchange = before(client, args, kwargs)
        if exchange is None:
            return after(sent, await wrapped(*args, **kwargs))
        return await exchange.send_async(wrapped, args, kwargs)

    return send_async if is_async else send


def _may_be_stream(kind: object, response: Any, post: tuple[str, object] | None) -> bool:
    if kind in _COMMON_TYPES or type(kind) is not str:  # A test's double has no real type.
        return False
    kind = kind.lower()
    if post is None:
        # With a length or another type, it is a file, though perhaps one of recorded chunks.
        return kind.startswith(STREAM_TYPES[0]) and "content-length" not in response.headers
    if kind.startswith(STREAM_TYPES):
        return not _is_json_rpc(post[1])
    # A relay often forgets to say what it sends.
    return (not kind or kind.startswith("text/plain")) and "content-length" not in response.headers


def _is_json_rpc(body: object) -> bool:
    """MCP answers each of its requests with an event stream."""
    if isinstance(body, bytes):
        return b'"jsonrpc"' in body
    if isinstance(body, str):
        return '"jsonrpc"' in body
    return isinstance(body, dict) and "jsonrpc" in body
