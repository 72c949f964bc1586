"""Makes an attempt of each request that a hooked SDK sends, and notes its server and headers."""

from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from firsttoken.calls.attempts import Attempt
from firsttoken.calls.call import Call
from firsttoken.calls.current import call_sent_by, inside_a_call, is_in_http_client, running_call
from firsttoken.guard import guarded
from firsttoken.http import httpx, sdk_bodies
from firsttoken.http.pools import watch_pools
from firsttoken.patching import on_demand, patches
from firsttoken.patching.patches import Undo, Wrapper
from firsttoken.stack import callers, is_within, module_of, variable


def _note_answer(call: Call, attempt: Attempt, response: Any) -> None:
    attempt.answered(getattr(response, "headers", None))


def send_wrapper(
    call_of: Callable[[Any, Any], Call | None] = lambda client, _: call_sent_by(client),
    on_response: Callable[[Call, Attempt, Any], object] = _note_answer,
    *,
    is_async: bool,
) -> Wrapper:
    """A wrapper for a method whose first argument is the request.

    `call_of` finds the call, given the client and the keyword arguments. The defaults serve a
    client that the call knows, and that raises when a request is refused.
    """

    def send(call: Call, attempt: Attempt, wrapped: Any, args: Any, kwargs: Any) -> Any:
        with attempt:
            response = wrapped(*args, **kwargs)
        on_response(call, attempt, response)
        return response

    async def send_async(call: Call, attempt: Attempt, wrapped: Any, args: Any, kwargs: Any) -> Any:
        with attempt:
            response = await wrapped(*args, **kwargs)
        on_response(call, attempt, response)
        return response

    def wrapper(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        if (call := call_of(client, kwargs)) is None:
            return wrapped(*args, **kwargs)
        watch_pools()
        request = args[0] if args else kwargs.get("request", kwargs.get("http_request"))
        return (send_async if is_async else send)(
            call, Attempt(call, request), wrapped, args, kwargs
        )

    return wrapper


def attempt_being_sent() -> Attempt | None:
    call = running_call()
    return call.attempt if call is not None and is_in_http_client(call) else None


def on_repeat(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """A wrapper for a function that, inside an attempt, runs only before the request is resent."""
    if attempt := attempt_being_sent():
        attempt.repeat()
    return wrapped(*args, **kwargs)


def watch_requests() -> None:
    """For an SDK with no hook of its own around each request, which may send them with httpx."""
    for module in httpx.client_modules():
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
    if httpx.is_success(response):
        attempt.answered(response.headers)
        # Only these dialects can end without naming a reason.
        marker = response.request.url.path.endswith("/completions")
        sdk_bodies.listen(call, response, has_end_marker=marker)
    else:
        attempt.note_if_refused(response)
