"""For an HTTP library, whose every request passes here, and few of which are a model's stream.

It looks at a request's path and at a response's type. The code that follows a stream is loaded
only when one of those gives reason to.
"""

import functools
import importlib
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from firsttoken.calls.current import current_call
from firsttoken.dialects.dialect import Dialect
from firsttoken.dialects.recognition import dialect_asked_for, stream_flag
from firsttoken.guard import report_fault
from firsttoken.patching.patches import Wrapper
from firsttoken.timing import clock

if TYPE_CHECKING:
    from firsttoken.starts.http_calls import Exchange
    from firsttoken.telemetry.pipeline import Pipeline

_STREAM_TYPES = ("text/event-stream", "application/x-ndjson", "application/stream+json")
_COMMON_TYPES = ("application/json", "application/octet-stream")
MOST_LEARNED_ADDRESSES = 256

#: A host and a port.
Server = tuple[str | None, int | None]

#: Changes when a body is tapped. A transport may pass a request on through another client.
last_tapped: ContextVar[object] = ContextVar("firsttoken_last_tapped", default=None)


class LearnedAddresses:
    """Where a request for a stream has got a model's stream, although the path is not known.

    Later requests there are followed from the start, as on a known path. A path such as `/ask`
    says nothing about another server, so each server is learned for itself.
    """

    def __init__(self) -> None:
        #: The dialect, by path and then by server.
        self.by_path: dict[str, dict[Server, Dialect]] = {}

    def add(self, url: str, server: Server, dialect: Dialect) -> None:
        if sum(map(len, self.by_path.copy().values())) >= MOST_LEARNED_ADDRESSES:
            self.by_path = {}  # Paths can hold ids. Those in steady use are soon learned again.
        self.by_path.setdefault(url.partition("?")[0], {})[server] = dialect

    def asked_for_stream(self, url: str, body: object) -> dict[Server, Dialect] | None:
        """The servers that have this path, if the body may ask for a stream."""
        servers = self.by_path.get(url.partition("?")[0])
        return servers if servers and stream_flag(body) is True else None


def _content_type(response: Any) -> object:
    headers = getattr(response, "headers", None)
    return None if headers is None else headers.get("content-type", "")


@dataclass(slots=True)
class Library:
    """The functions that take a client are also given the hooked method's arguments."""

    name: str
    get_pipeline: Callable[[], "Pipeline"]
    #: Gives a POST's URL, or at least its path, and its body. None for any other method.
    read_post: Callable[[Any, Any, Any], tuple[str, object] | None]
    #: Gives the whole URL.
    read_url: Callable[[Any, Any, Any], object]
    #: The name of the response's status.
    status: str
    #: The file in `http/` that taps its responses.
    taps: str
    #: A request that comes from one of these packages is seen there, or is not to be seen.
    layers_above: tuple[str, ...] = ()
    #: Tells whether the tap will see the body decoded.
    decodes: Callable[[Any, Any, Any], object] = lambda *_: False
    #: Tells whether code that runs after the hooked method may answer an authentication challenge.
    may_answer_challenge: Callable[[Any, Any, Any], bool] = lambda *_: False
    read_type: Callable[[Any], object] = _content_type
    learned: LearnedAddresses = field(default_factory=LearnedAddresses)


class Sent(NamedTuple):
    """A request on its way."""

    library: Library
    arguments: tuple[Any, Any, Any]
    at: float
    post: tuple[str, object] | None
    tapped_before: object


@functools.cache
def _http_calls() -> Any:
    """An `import` statement would cost more each time than all else that a request passes here."""
    return importlib.import_module("firsttoken.starts.http_calls")


def request_wrapper(library: Library, *, is_async: bool) -> Wrapper:
    """A wrapper for a method that sends a request, and returns as the headers have come."""
    read_post, read_type, learned = library.read_post, library.read_type, library.learned

    # Until there is reason for a `Sent`, its fields are a plain tuple, which costs less.
    def before(*arguments: Any) -> "tuple[Any, Exchange | None]":
        if (outer := current_call.get()) is not None and outer.is_waiting:
            return None, None
        try:
            post = read_post(*arguments)
            sent = library, arguments, clock.now(), post, last_tapped.get()
            if post is None:
                return sent, None
            if dialect := dialect_asked_for(*post):
                return sent, _http_calls().start_exchange(Sent(*sent), dialect)
            if learned.by_path and (servers := learned.asked_for_stream(*post)):
                return sent, _http_calls().start_learned_exchange(Sent(*sent), servers)
            return sent, None
        except Exception:
            report_fault("reading a request")
            return None, None

    def after(sent: Any, response: Any) -> Any:
        try:
            if sent and _may_be_stream(read_type(response), response, post=sent[3]):
                _http_calls().look_at(Sent(*sent), response)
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


def is_stream_type(content_type: str) -> bool:
    return content_type.lower().startswith(_STREAM_TYPES)


def _may_be_stream(kind: object, response: Any, post: tuple[str, object] | None) -> bool:
    if kind in _COMMON_TYPES or type(kind) is not str:  # A test's double has no real type.
        return False
    kind = kind.lower()
    if post is None:
        # With a length or another type, it is a file, though perhaps one of recorded chunks.
        return kind.startswith(_STREAM_TYPES[0]) and "content-length" not in response.headers
    if kind.startswith(_STREAM_TYPES):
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
