"""requests, whose responses have urllib3's tap.

Digest, NTLM and Kerberos all answer an authentication challenge by sending the request again from a
hook on the response. Whether one does is known only when the hooks have run, so until then the call
stays open.
"""

import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from firsttoken.calls.current import outside_calls
from firsttoken.http.library import Arguments, GetPipeline, Library
from firsttoken.http.plain_requests import request_wrapper
from firsttoken.http.urllib3 import tap
from firsttoken.patching.hooks import Hook
from firsttoken.stack import is_calling

if TYPE_CHECKING:
    from firsttoken.http.exchanges import Exchange

#: The challenges that the hooks have yet to see, by their response.
_unanswered: "weakref.WeakKeyDictionary[Any, Exchange]" = weakref.WeakKeyDictionary()
#: The exchange whose challenge the running hooks have.
_being_answered: "ContextVar[Exchange | None]" = ContextVar("firsttoken_challenge", default=None)


def hooks(get_pipeline: GetPipeline) -> Iterator[Hook]:
    library = Library(
        *("requests", get_pipeline, _read_post, _read_url, "status_code", tap),
        keep_challenged=_keep_challenged,
        challenged=_being_answered.get,
    )
    # A session's own `send` reads the whole body unless it is told to stream.
    wrapper = request_wrapper(library, is_async=False)
    yield Hook("requests.adapters", "HTTPAdapter.send", wrapper, only_if=outside_calls)
    yield Hook("requests.sessions", "dispatch_hook", _run_hooks, only_if=lambda _: _unanswered)


def _read_post(adapter: Any, args: Any, kwargs: Any) -> tuple[str, object] | None:
    request = args[0] if args else kwargs.get("request")
    is_post = getattr(request, "method", None) == "POST"
    return (str(request.url), request.body) if is_post else None


def _read_url(adapter: Any, args: Any, kwargs: Any) -> object:
    return (args[0] if args else kwargs["request"]).url


def _keep_challenged(response: Any, exchange: "Exchange", arguments: Arguments) -> bool:
    """Only a session runs the hooks. A hook that sends the request again is inside one too."""
    _, args, kwargs = arguments
    request = args[0] if args else kwargs["request"]
    if not request.hooks.get("response") or not is_calling("requests.sessions"):
        return False
    _unanswered[response] = exchange
    return True


def _run_hooks(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """A wrapper for `dispatch_hook(name, hooks, response)`."""
    response = args[2] if len(args) > 2 else None
    if response not in _unanswered:
        return wrapped(*args, **kwargs)
    exchange = _unanswered.pop(response)
    token = _being_answered.set(exchange)
    try:
        return wrapped(*args, **kwargs)
    finally:
        _being_answered.reset(token)
        exchange.end_if_challenged()
