"""For a method that returns a context manager, whose value holds a stream."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from firsttoken.calls.call import Call
from firsttoken.calls.current import running_call
from firsttoken.patching.patches import Wrapper
from firsttoken.starts.functions import start_safely
from firsttoken.starts.lazy import reads_unwatched
from firsttoken.streams.objects import watch_stream
from firsttoken.tracing.sending import Start, hand_over, while_sending, while_sending_async


def streaming_context(start: Start, attribute: str) -> Wrapper:
    """Entering sends the request, and gives an object that keeps its stream in `attribute`."""

    def watch(call: Call, response: Any) -> None:
        setattr(response, attribute, watch_stream(call, getattr(response, attribute)))

    def wrapper(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        manager = wrapped(*args, **kwargs)
        # A hooked generator of the same SDK makes its own request through this method.
        if reads_unwatched.get() or ((call := running_call()) and call.attempt is None):
            return manager
        begin = functools.partial(start_safely, start, instance, args, kwargs)
        return (_within_async if hasattr(manager, "__aenter__") else _within)(begin, watch, manager)

    return wrapper


@contextlib.contextmanager
def _within(begin: Callable[[], Call | None], watch: Any, manager: Any) -> Iterator[Any]:
    with contextlib.ExitStack() as stack:
        if (call := begin()) is None:
            yield stack.enter_context(manager)
        else:
            response = while_sending(call, stack.enter_context, (manager,), {})
            yield _handed_over(call, watch, response, stack)


@contextlib.asynccontextmanager
async def _within_async(
    begin: Callable[[], Call | None], watch: Any, manager: Any
) -> AsyncIterator[Any]:
    async with contextlib.AsyncExitStack() as stack:
        if (call := begin()) is None:
            yield await stack.enter_async_context(manager)
        else:
            response = await while_sending_async(call, stack.enter_async_context, (manager,), {})
            yield _handed_over(call, watch, response, stack)


def _handed_over(call: Call, watch: Any, response: Any, stack: Any) -> Any:
    hand_over(call, watch, response)
    # An exception in the program's block closes the stream. It is not the stream's failure.
    stack.callback(call.closed)
    return response
