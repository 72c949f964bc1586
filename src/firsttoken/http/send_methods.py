"""Makes an attempt of each use of the method with which a client sends a request once."""

from collections.abc import Callable
from typing import Any

from firsttoken.calls.attempts import Attempt
from firsttoken.calls.call import Call
from firsttoken.calls.current import call_sent_by, is_in_http_client, running_call
from firsttoken.http.connections import watch_connections
from firsttoken.patching.patches import Wrapper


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
        watch_connections()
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
