"""Sees the requests of a call whose SDK sends them with httpx: attempts, server and headers."""

import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from firsttoken.guard import guarded
from firsttoken.patching import body, on_demand, patches
from firsttoken.patching.attempts import Attempt
from firsttoken.patching.call import Call, running_call
from firsttoken.patching.patches import Undo


def watch_requests() -> None:
    for name in ("httpx", "httpx2"):
        if package := sys.modules.get(name):
            on_demand.patch_once(package, _patch)


def _patch(package: ModuleType) -> Iterator[Undo]:
    yield patches.wrap(package.Client, "send", _send)
    yield patches.wrap(package.AsyncClient, "send", _send_async)


def _watching_call(kwargs: Any) -> Call | None:
    call = running_call()
    # A call that knows its client has hooks of its own for this.
    return call if call is not None and kwargs.get("stream") and not call.client_id else None


def _send(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    if (call := _watching_call(kwargs)) is None:
        return wrapped(*args, **kwargs)
    with Attempt(call, args, kwargs):
        return _answered(call, wrapped(*args, **kwargs))


def _send_async(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    if (call := _watching_call(kwargs)) is None:
        return wrapped(*args, **kwargs)

    async def send() -> Any:
        with Attempt(call, args, kwargs):
            return _answered(call, await wrapped(*args, **kwargs))

    return send()


def _answered(call: Call, response: Any) -> Any:
    _listen(call, response)
    return response


@guarded("attaching to a response")
def _listen(call: Call, response: Any) -> None:
    if response.status_code < 400:
        call.headers_arrived()
        # Only these dialects can end without naming a reason.
        marker = response.request.url.path.endswith("/completions")
        body.listen(call, response, marker=marker, relay=False)
