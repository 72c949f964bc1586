"""Sees the requests of a call whose SDK sends them with httpx: attempts, server and headers."""

import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from firsttoken.calls.attempts import Attempt
from firsttoken.calls.call import Call, running_call
from firsttoken.guard import guarded
from firsttoken.http import body
from firsttoken.http.send_methods import attempt_being_sent, send_wrapper
from firsttoken.patching import on_demand, patches
from firsttoken.patching.hooks import Hook
from firsttoken.patching.patches import Undo


def watch_requests() -> None:
    for name in ("httpx", "httpx2"):
        if package := sys.modules.get(name):
            on_demand.patch_once(package, _patch)


def _patch(package: ModuleType) -> Iterator[Undo]:
    for client, is_async in ((package.Client, False), (package.AsyncClient, True)):
        yield patches.wrap(client, "send", send_wrapper(_call_of, _listen, is_async=is_async))


def _call_of(client: object, kwargs: Any) -> Call | None:
    call = running_call()
    # A call that knows its client has hooks of its own for this.
    return call if call is not None and kwargs.get("stream") and not call.client_id else None


@guarded("attaching to a response")
def _listen(call: Call, attempt: Attempt, response: Any) -> None:
    if response.status_code < 400:
        attempt.answered()
        # Only these dialects can end without naming a reason.
        marker = response.request.url.path.endswith("/completions")
        body.listen(call, response, marker=marker, relay=False)


def transport_retry_hooks() -> Iterator[Hook]:
    """For an SDK whose httpx transport retries by itself, out of sight of `Client.send`."""
    for name in ("ConnectionPool.handle_request", "AsyncConnectionPool.handle_async_request"):
        yield Hook("httpcore", name, _on_pool_request, optional=True)


def _on_pool_request(wrapped: Any, pool: Any, args: Any, kwargs: Any) -> Any:
    if attempt := attempt_being_sent():
        _count_repeat(attempt, args[0] if args else kwargs.get("request"))
    return wrapped(*args, **kwargs)


@guarded("counting a retry")
def _count_repeat(attempt: Attempt, request: Any) -> None:
    url = bytes(request.url)
    if url == attempt.pooled_url:  # Another URL is a redirect.
        attempt.repeat()
    attempt.pooled_url = url
