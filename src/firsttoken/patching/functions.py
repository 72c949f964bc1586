"""Hooks for an SDK whose public functions or methods return a stream."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from firsttoken.guard import guarded
from firsttoken.patching import httpx_requests, on_demand, patches
from firsttoken.patching.call import Call, current_call, running_call
from firsttoken.patching.iterators import watch_stream
from firsttoken.patching.patches import Undo, Wrapper
from firsttoken.patching.sending import Sending, hand_over, send_async

#: Starts the call for an instance and its arguments; None for one that does not stream.
Start = Callable[[Any, tuple[Any, ...], dict[str, Any]], Call | None]
#: Tells the running call of a nested one, by the nested one's arguments.
Join = Callable[[Call, tuple[Any, ...], dict[str, Any]], None]


def streaming_function(start: Start, *, join: Join | None = None, flag: str = "stream") -> Wrapper:
    """A wrapper, sync or async as its target is. With `flag`, only calls that set it stream.

    Where wrapped functions call each other, the outermost one makes the call and the rest join it.
    """

    def wrapper(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        if flag and not kwargs.get(flag):
            return wrapped(*args, **kwargs)
        if outer := running_call():
            _join(outer, join, args, kwargs)
            return wrapped(*args, **kwargs)
        begin = functools.partial(start_safely, start, instance, args, kwargs)
        if inspect.iscoroutinefunction(wrapped):
            return send_async(begin, watch_stream, wrapped, args, kwargs)
        if (call := begin()) is None:
            return wrapped(*args, **kwargs)
        with Sending(call):
            result = wrapped(*args, **kwargs)
        if inspect.iscoroutine(result):
            return send_async(lambda: call, watch_stream, lambda: result, (), {})
        return hand_over(call, watch_stream, result)

    return wrapper


@guarded("reading a request")
def start_safely(start: Start, instance: Any, args: Any, kwargs: Any) -> Call | None:
    httpx_requests.watch_requests()
    return start(instance, args, kwargs)


@guarded("reading a request")
def _join(call: Call, join: Join | None, args: Any, kwargs: Any) -> None:
    if join is not None and not call.client_id:
        join(call, args, kwargs)
    call.look_for_span()


def after_within_call(note: Callable[[Call, Any], None]) -> Wrapper:
    """A wrapper that shows `note` the instance, after a method that ran as part of a call."""
    note_safely = guarded("reading a request")(note)

    def wrapper(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        result = wrapped(*args, **kwargs)
        if call := running_call():
            note_safely(call, instance)
        return result

    return wrapper


def argument_watcher(
    method: str, note: Callable[[Call, tuple[Any, ...]], None]
) -> Callable[[type], None]:
    """Returns what patches a class, so that `note` sees the arguments of `method` within a call.

    Unlike a hook, the patch stays after `uninstrument` for as long as a stream needs it.
    """
    note_safely = guarded("reading a chunk")(note)

    def wrapper(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        if call := running_call():
            note_safely(call, args)
        return wrapped(*args, **kwargs)

    def patch(owner: type) -> list[Undo]:
        return [patches.wrap(owner, method, wrapper)]

    return functools.partial(on_demand.patch_once, patch=patch)


def carry_call(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """A wrapper for a function that runs the async function it is given in another thread."""
    if (call := running_call()) is None or not args:
        return wrapped(*args, **kwargs)

    async def within_call(*inner_args: Any, **inner_kwargs: Any) -> Any:
        current_call.set(call)  # In the context of a task made for this alone
        return await args[0](*inner_args, **inner_kwargs)

    return wrapped(within_call, *args[1:], **kwargs)
