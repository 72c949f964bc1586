"""Hooks for a method that returns a context manager, whose value holds a stream."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from firsttoken.patching.call import Call, running_call
from firsttoken.patching.functions import Start, start_safely
from firsttoken.patching.iterators import watch_stream
from firsttoken.patching.lazy import sends_unwatched
from firsttoken.patching.patches import Wrapper
from firsttoken.patching.sending import Sending, hand_over


def streaming_context(start: Start, attribute: str) -> Wrapper:
    """Entering sends the request, and gives an object that keeps its stream in `attribute`."""

    def watch(call: Call, response: Any) -> None:
        setattr(response, attribute, watch_stream(call, getattr(response, attribute)))

    def wrapper(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        manager = wrapped(*args, **kwargs)
        if running_call() or sends_unwatched():
            return manager
        begin = functools.partial(start_safely, start, instance, args, kwargs)
        return (_within_async if hasattr(manager, "__aenter__") else _within)(begin, watch, manager)

    return wrapper


@contextlib.contextmanager
def _within(begin: Callable[[], Call | None], watch: Any, manager: Any) -> Iterator[Any]:
    call = begin()
    with contextlib.ExitStack() as stack:
        with Sending(call) if call else contextlib.nullcontext():
            response = stack.enter_context(manager)
        yield _handed_over(call, watch, response, stack)


@contextlib.asynccontextmanager
async def _within_async(
    begin: Callable[[], Call | None], watch: Any, manager: Any
) -> AsyncIterator[Any]:
    call = begin()
    async with contextlib.AsyncExitStack() as stack:
        with Sending(call) if call else contextlib.nullcontext():
            response = await stack.enter_async_context(manager)
        yield _handed_over(call, watch, response, stack)


def _handed_over(call: Call | None, watch: Any, response: Any, stack: Any) -> Any:
    if call is not None:
        hand_over(call, watch, response)
        stack.push(functools.partial(_leave, call))
    return response


def _leave(call: Call, kind: object, error: BaseException | None, traceback: object) -> None:
    """An exception of the program's closes the stream. It is not the stream's failure."""
    if error is None or isinstance(error, (Exception, GeneratorExit)):
        call.closed()
    else:
        call.failed(error)
