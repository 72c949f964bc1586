"""Runs the SDK's own method for a call, and puts the context back as it was, whatever happens."""

from collections.abc import Awaitable, Callable
from types import CoroutineType
from typing import Any, TypeVar

from opentelemetry import context
from opentelemetry.context import Context

from firsttoken.calls import open_calls
from firsttoken.calls.call import Call
from firsttoken.calls.current import current_call
from firsttoken.calls.event_loops import watch_event_loop

T = TypeVar("T")
#: Starts the call for an instance and its arguments; None for one that does not stream.
Start = Callable[[Any, tuple[Any, ...], dict[str, Any]], Call | None]
#: Starts to watch what the SDK returned, and gives what the program is to get.
Watcher = Callable[[Call, Any], Any]


def run_in_context(parent: Context, work: Callable[..., T], *args: object) -> T:
    before = context.get_current()
    try:  # Not with `finally`, which an exception from a signal handler can cut short.
        context.attach(parent)
        result = work(*args)
        context.attach(before)
    except BaseException:
        context.attach(before)
        raise
    return result


class Sending:
    """A stretch in which the SDK may make the call's requests. A failure in it ends the call."""

    __slots__ = ("_call", "_outer")

    def __init__(self, call: Call) -> None:
        self._call = call
        self._outer: tuple[Call | None, Context] | None = None

    def __enter__(self) -> None:
        self._outer = current_call.get(), context.get_current()
        current_call.set(self._call)
        open_calls.add(self._call)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """It may run twice, because an exception from a signal handler can cut it short."""
        if self._outer is not None and self._outer[0] is not self._call:
            open_calls.remove_until_held(self._call)
        # A coroutine that is collected half-way is closed in some other task's context.
        if self._outer is not None and not isinstance(error, GeneratorExit):
            # This also undoes `Attempt.begin`, across other tools' attaches in between.
            context.attach(self._outer[1])
            current_call.set(self._outer[0])
        self._outer = None  # It can lead to the stream.
        if error is not None and self._call.phase.is_sending:  # In a read, the watcher sees it.
            self._call.failed(error)


def while_sending(call: Call, work: Callable[..., T], args: Any, kwargs: Any) -> T:
    """Run the part of the SDK that sends the call's request."""
    sending = Sending(call)
    try:
        with sending:
            return work(*args, **kwargs)
    except BaseException as error:
        sending.__exit__(None, error, None)
        raise


async def while_sending_async(
    call: Call, work: Callable[..., Awaitable[T]], args: Any, kwargs: Any
) -> T:
    watch_event_loop(call)
    sending = Sending(call)
    try:
        with sending:
            return await work(*args, **kwargs)
    except BaseException as error:
        sending.__exit__(None, error, None)
        raise


def send(start: Start, watch: Watcher, wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """With its first two arguments bound, a wrapper for a method that sends its request at once."""
    if (call := start(instance, args, kwargs)) is None:
        return wrapped(*args, **kwargs)
    result = while_sending(call, wrapped, args, kwargs)
    if type(result) is CoroutineType:  # A bare function stands around the SDK's async one.
        rest = send_async(lambda *_: call, watch, lambda: result, None, (), {})
        call.ends_with(rest, even_while_sending=True)  # The program may never await it.
        return rest
    return hand_over(call, watch, result)


async def send_async(
    start: Start, watch: Watcher, wrapped: Any, instance: Any, args: Any, kwargs: Any
) -> Any:
    """`start` runs when the coroutine does, so one that is never awaited starts no call."""
    if (call := start(instance, args, kwargs)) is None:
        return await wrapped(*args, **kwargs)
    return hand_over(call, watch, await while_sending_async(call, wrapped, args, kwargs))


def hand_over(call: Call, watch: Watcher, result: Any) -> Any:
    try:
        call.hand_over()
        try:
            return watch(call, result)
        except Exception:
            call.fault("attaching to a stream")
            call.unwatchable()
            return result
    except BaseException as error:  # A job's timeout: the program will never get this stream.
        call.failed(error)
        raise


def watched_already(call: Call, result: Any) -> Any:
    """The watcher for an SDK whose stream other hooks find, while the request is being sent."""
    if not call.holders:  # Middleware or a stub has answered without a request.
        call.unwatchable()
    return result
