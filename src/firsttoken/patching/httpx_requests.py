"""Sees the requests of a call whose SDK sends them with httpx: attempts, server and headers."""

import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from opentelemetry import context

from firsttoken.dialects.requests import provider_of_host, server_of
from firsttoken.guard import guarded
from firsttoken.patching import body, on_demand, patches
from firsttoken.patching.call import Call, running_call
from firsttoken.patching.patches import Undo
from firsttoken.patching.sending import make_current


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
    with _Attempt(call, args, kwargs):
        return _answered(call, wrapped(*args, **kwargs))


def _send_async(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    if (call := _watching_call(kwargs)) is None:
        return wrapped(*args, **kwargs)

    async def send() -> Any:
        with _Attempt(call, args, kwargs):
            return _answered(call, await wrapped(*args, **kwargs))

    return send()


class _Attempt:
    def __init__(self, call: Call, args: Any, kwargs: Any) -> None:
        _note_server(call, args, kwargs)
        self._token = make_current(call.attempt())

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._token is not None and not isinstance(error, GeneratorExit):
            context.detach(self._token)


@guarded("reading a request")
def _note_server(call: Call, args: Any, kwargs: Any) -> None:
    host, port = server_of((args[0] if args else kwargs["request"]).url)
    call.redirect(host=host, port=port, provider=provider_of_host(host))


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
