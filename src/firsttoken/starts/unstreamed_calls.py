"""For a model call that does not stream. It has no span, and is timed only for a listener."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from opentelemetry.instrumentation.utils import is_instrumentation_enabled

from firsttoken.calls.current import enclosing_call
from firsttoken.calls.listeners import UnstreamedCallListener, listener_now
from firsttoken.dialects.fields import label
from firsttoken.facts import Request
from firsttoken.guard import guarded
from firsttoken.patching.hooks import Hook
from firsttoken.patching.patches import Wrapper

#: Gives the operation and the model for an instance and its arguments; None for another request.
Describe = Callable[[Any, tuple[Any, ...], dict[str, Any]], tuple[str, object] | None]

#: Holds the call's listener, and is emptied as it ends: a task that it starts may outlive it.
_running: ContextVar[Sequence[UnstreamedCallListener]] = ContextVar(
    "firsttoken_unstreamed_call", default=()
)


def running_unstreamed_call() -> UnstreamedCallListener | None:
    return next(iter(_running.get()), None)


def unstreamed_hook(module: str, name: str, describe: Describe, inside: str = "") -> Hook:
    """An SDK's streams do not depend on such a hook, so it is never required."""
    return Hook(module, name, unstreamed_call(describe), optional=True, inside=inside)


def named(operation: str, model: str = "model") -> Describe:
    """For a method whose model is a keyword argument, and that streams only with `stream`."""
    return lambda _, __, kwargs: None if kwargs.get("stream") else (operation, kwargs.get(model))


def unstreamed_call(describe: Describe) -> Wrapper:
    """A wrapper, sync or async as its target is."""

    async def run_async(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        with _timed(describe, instance, args, kwargs):
            return await wrapped(*args, **kwargs)

    def wrapper(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        if listener_now() is None or _running.get():
            return wrapped(*args, **kwargs)
        if inspect.iscoroutinefunction(wrapped):
            return run_async(wrapped, instance, args, kwargs)
        with _timed(describe, instance, args, kwargs):
            return wrapped(*args, **kwargs)

    return wrapper


@contextlib.contextmanager
def _timed(describe: Describe, instance: Any, args: Any, kwargs: Any) -> Iterator[None]:
    if (listener := _tell_start(describe, instance, args, kwargs)) is None:
        yield
        return
    _running.set(running := [listener])
    try:
        yield
    except BaseException as error:
        _tell_end(running.pop(), error)
        raise
    _tell_end(running.pop(), None)


@guarded("telling a listener of a call")
def _tell_start(
    describe: Describe, instance: Any, args: Any, kwargs: Any
) -> UnstreamedCallListener | None:
    listener = listener_now()
    if listener is None or not is_instrumentation_enabled() or enclosing_call():
        return None
    if (described := describe(instance, args, kwargs)) is None:
        return None
    request = Request(described[0], model=label(described[1]))
    request.prompt = kwargs.get("body") or kwargs.get("json") or kwargs
    return listener.unstreamed_call_started(request)


@guarded("telling a listener of a call's end")
def _tell_end(listener: UnstreamedCallListener, error: BaseException | None) -> None:
    listener.unstreamed_call_ended(error)
