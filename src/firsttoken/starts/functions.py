"""For a function or method that sends its request at once, and returns a stream."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from firsttoken.calls.call import Call
from firsttoken.calls.current import current_call, enclosing_call, running_call
from firsttoken.guard import guarded
from firsttoken.http import sdk_requests
from firsttoken.patching.patches import Wrapper
from firsttoken.streams.objects import watch_stream
from firsttoken.tracing.call_span import span_of
from firsttoken.tracing.sending import Start, send, send_async

#: Tells the running call what it can learn from an instance and the arguments of its method.
Note = Callable[[Call, Any, tuple[Any, ...], dict[str, Any]], None]


def streaming_function(
    start: Start, *, join: Note | None = None, flag: str = "stream", flag_at: int | None = None
) -> Wrapper:
    """A wrapper, sync or async as its target is. With `flag`, only calls that set it stream.

    `flag_at` is its place among the positional arguments, if it may be given as one.

    Where wrapped functions call each other, the outermost one makes the call. `join` is shown each
    of the others.
    """
    begin = functools.partial(start_safely, start)
    join_safely = guarded("reading a request")(join) if join else None

    def wrapper(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        by_place = flag_at is not None and len(args) > flag_at and args[flag_at] is True
        if flag and not (by_place or kwargs.get(flag)):
            return wrapped(*args, **kwargs)
        if outer := enclosing_call():
            if join_safely is not None:
                join_safely(outer, instance, args, kwargs)
            span_of(outer).look_for_span(outer)
            return wrapped(*args, **kwargs)
        run = send_async if inspect.iscoroutinefunction(wrapped) else send
        return run(begin, watch_stream, wrapped, instance, args, kwargs)

    return wrapper


@guarded("reading a request")
def start_safely(start: Start, instance: Any, args: Any, kwargs: Any) -> Call | None:
    sdk_requests.watch_requests()
    return start(instance, args, kwargs)


def noting(note: Note, *, afterwards: bool = False) -> Wrapper:
    """A wrapper that shows `note` each use of a method that runs as a part of a call."""
    note_safely = guarded("reading a request")(note)

    def wrapper(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        if not afterwards and (call := running_call()):
            note_safely(call, instance, args, kwargs)
        result = wrapped(*args, **kwargs)
        if afterwards and (call := running_call()):
            note_safely(call, instance, args, kwargs)
        return result

    return wrapper


def carry_call(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """A wrapper for a function that runs the async function it is given in another thread."""
    function = args[0] if args else kwargs.get("async_function")
    if (call := running_call()) is None or function is None:
        return wrapped(*args, **kwargs)

    async def within_call(*inner_args: Any, **inner_kwargs: Any) -> Any:
        current_call.set(call)  # The task is made for this alone, so nothing has to be put back.
        return await function(*inner_args, **inner_kwargs)

    if args:
        return wrapped(within_call, *args[1:], **kwargs)
    return wrapped(**{**kwargs, "async_function": within_call})


def leave_call(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """A wrapper for the start of a background task, which inherits a call but is no part of it."""

    async def outside_call() -> Any:
        current_call.set(None)  # The task is made for this alone, so nothing has to be put back.
        return await wrapped(*args, **kwargs)

    if inspect.iscoroutinefunction(wrapped):
        return outside_call()
    current_call.set(None)
    return wrapped(*args, **kwargs)
