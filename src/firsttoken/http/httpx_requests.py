"""Sees the requests of a call whose SDK sends them with httpx: attempts, server and headers."""

import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from firsttoken.calls.attempts import Attempt
from firsttoken.calls.call import Call
from firsttoken.calls.current import inside_a_call, is_in_http_client, running_call
from firsttoken.guard import guarded
from firsttoken.http import body
from firsttoken.http.send_methods import send_wrapper
from firsttoken.patching import on_demand, patches
from firsttoken.patching.patches import Undo
from firsttoken.stack import callers, is_within, module_of, variable


def watch_requests() -> None:
    # Not by way of the package, in which a test may have put a double in a client's place.
    for name in ("httpx._client", "httpx2._client"):
        if (module := sys.modules.get(name)) and isinstance(module.Client, type):
            on_demand.patch_once(module, _patch)


def _patch(module: ModuleType) -> Iterator[Undo]:
    for client, is_async in ((module.Client, False), (module.AsyncClient, True)):
        wrapper = send_wrapper(_call_of, _listen, is_async=is_async)
        # OpenAI's SDK retries differently if it sees that `send` is wrapped.
        yield patches.wrap(client, "send", wrapper, inside_a_call, unmarked=True)


def _call_of(client: object, kwargs: Any) -> Call | None:
    call = running_call()
    # A call that knows its client has hooks of its own for this. A request that is made while
    # another is being sent comes from a hook of the program's.
    if call is None or call.options.client_id or is_in_http_client(call):
        return None
    return call if kwargs.get("stream") and not _is_to_be_read_whole() else None


def _is_to_be_read_whole() -> bool:
    """OpenAI's SDK also asks `send` for a stream when it is about to read the whole body itself."""
    for frame in callers():
        if not is_within(module := module_of(frame), "firsttoken"):
            return module == "openai._base_client" and variable(frame, "buffer") is True
    return False


@guarded("attaching to a response")
def _listen(call: Call, attempt: Attempt, response: Any) -> None:
    if body.is_success(response):
        attempt.answered(response.headers)
        # Only these dialects can end without naming a reason.
        marker = response.request.url.path.endswith("/completions")
        body.listen(call, response, marker=marker)
    else:
        attempt.note_if_refused(response)
