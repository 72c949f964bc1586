"""For a function that generates in this process, and pushes its tokens to a streamer."""

import weakref
from collections.abc import Hashable
from typing import Any

from opentelemetry import context

from firsttoken.calls.call import Call
from firsttoken.calls.current import running_call
from firsttoken.guard import guarded
from firsttoken.patching.patches import Wrapper
from firsttoken.streams.callbacks import watching_streamer
from firsttoken.tracing.sending import Start, run_in_context, while_sending

_context_at_creation: "weakref.WeakKeyDictionary[Any, context.Context]"
_context_at_creation = weakref.WeakKeyDictionary()
_fed: "weakref.WeakSet[Any]" = weakref.WeakSet()


def is_fed(streamer: object) -> bool:
    """Whether an instrumented call has pushed to this object."""
    return isinstance(streamer, Hashable) and streamer in _fed


def remember_context(wrapped: Any, streamer: Any, args: Any, kwargs: Any) -> Any:
    """For a streamer's `__init__`. Programs generate in a new thread, which has no context."""
    _remember(streamer)
    return wrapped(*args, **kwargs)


@guarded("noting a streamer's context")
def _remember(streamer: object) -> None:
    if isinstance(streamer, Hashable) and (current := context.get_current()):
        _context_at_creation[streamer] = current


def pushing_function(start: Start, position: int) -> Wrapper:
    """A wrapper for a function whose argument `streamer` is at `position`."""

    def wrapper(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        streamer = args[position] if len(args) > position else kwargs.get("streamer")
        # A model that is made of others passes its streamer on to the `generate` of one of them.
        if streamer is None or (running_call() and is_fed(streamer)):
            return wrapped(*args, **kwargs)
        if (call := _begin(start, streamer, instance, args, kwargs)) is None:
            return wrapped(*args, **kwargs)
        with watching_streamer(call, streamer):
            return while_sending(call, wrapped, args, kwargs)

    return wrapper


@guarded("reading a request")
def _begin(start: Start, streamer: Any, instance: Any, args: Any, kwargs: Any) -> Call | None:
    remembered = None
    if isinstance(streamer, Hashable) and hasattr(streamer, "__weakref__"):
        # Only for its first call: a streamer that is used again may serve another trace.
        remembered = _context_at_creation.pop(streamer, None)
        _fed.add(streamer)
    parent = context.get_current() or remembered or context.Context()
    return run_in_context(parent, start, instance, args, kwargs)
