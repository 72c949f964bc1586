"""Keeps a call open while requests' hooks may answer an authentication challenge.

Digest, NTLM and Kerberos all send the request again from a hook on the response. Whether one does
is known only when the hooks have run.
"""

import weakref
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from firsttoken.starts.http_calls import Exchange

#: The challenges that the hooks have yet to see, by their response.
unanswered: "weakref.WeakKeyDictionary[Any, Exchange]" = weakref.WeakKeyDictionary()
#: The exchange whose challenge the running hooks have.
being_answered: "ContextVar[Exchange | None]" = ContextVar("firsttoken_challenge", default=None)


def any_unanswered(_: object) -> bool:
    return bool(unanswered)


def run_hooks(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """A wrapper for `dispatch_hook(name, hooks, response)`."""
    response = args[2] if len(args) > 2 else None
    if response not in unanswered:
        return wrapped(*args, **kwargs)
    exchange = unanswered.pop(response)
    token = being_answered.set(exchange)
    try:
        return wrapped(*args, **kwargs)
    finally:
        being_answered.reset(token)
        exchange.end_if_challenged()
