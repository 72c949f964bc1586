"""Runs an SDK's own call with ours as the current one, sync or async."""

from collections.abc import Awaitable, Callable
from typing import Any

from opentelemetry import context, trace

from firsttoken.guard import guarded
from firsttoken.patching.call import Call, current_call

#: Starts watching what the SDK returned, and gives what the program is to get.
Watch = Callable[[Call, Any], Any]


class Sending:
    """The stretch in which the SDK makes its request. A failure in it ends the call."""

    __slots__ = ("_call", "_call_token", "_context_token")

    def __init__(self, call: Call) -> None:
        self._call = call

    def __enter__(self) -> None:
        self._call_token = current_call.set(self._call)
        # Detaching this also undoes `make_current`, across other tools' attaches in between.
        self._context_token = context.attach(context.get_current())

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # A coroutine that is collected half-way is closed in some other task's context.
        if not isinstance(error, GeneratorExit):
            context.detach(self._context_token)
            current_call.reset(self._call_token)
        if error is not None:
            self._call.failed(error)


@guarded("making a span current")
def make_current(span: trace.Span | None) -> Any:
    """Put HTTP spans under ours. The token is needed only outside `Sending`."""
    return None if span is None else context.attach(trace.set_span_in_context(span))


def send(call: Call, watch: Watch, function: Any, args: Any, kwargs: Any) -> Any:
    with Sending(call):
        result = function(*args, **kwargs)
    return hand_over(call, watch, result)


async def send_async(
    start: Callable[[], Call | None],
    watch: Watch,
    function: Callable[..., Awaitable[Any]],
    args: Any,
    kwargs: Any,
) -> Any:
    """`start` runs when the coroutine does, so one that is never awaited starts no call."""
    call = start()
    if call is None:
        return await function(*args, **kwargs)
    with Sending(call):
        result = await function(*args, **kwargs)
    return hand_over(call, watch, result)


def hand_over(call: Call, watch: Watch, result: Any) -> Any:
    call.hand_over()
    try:
        return watch(call, result)
    except Exception:
        call.fault("attaching to a stream")
        call.unwatchable()
        return result
