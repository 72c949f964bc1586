"""Hooks for a function that generates in this process, and pushes its tokens to a streamer.

The streamer has our `put` and `end` for as long as the function runs. The time between two puts is
the model's, and the time inside one is the program's.
"""

import weakref
from collections.abc import Callable, Hashable
from typing import Any

from opentelemetry import context

from firsttoken.dialects.token_ids import TokenReply
from firsttoken.guard import guarded
from firsttoken.patching import patches
from firsttoken.patching.call import Call, current_call, running_call
from firsttoken.patching.patches import Undo, Wrapper
from firsttoken.patching.sending import Sending

#: Starts the call for an instance and its arguments.
Start = Callable[[Any, tuple[Any, ...], dict[str, Any]], Call | None]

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
        if streamer is None or running_call():
            return wrapped(*args, **kwargs)
        if (call := _begin(start, streamer, instance, args, kwargs)) is None:
            return wrapped(*args, **kwargs)
        undo = _listen(call, streamer)
        try:
            with Sending(call):
                result = wrapped(*args, **kwargs)
        finally:
            _stop_listening(undo)
        _finish(call)
        return result

    return wrapper


@guarded("reading a request")
def _begin(start: Start, streamer: Any, instance: Any, args: Any, kwargs: Any) -> Call | None:
    remembered = None
    if isinstance(streamer, Hashable) and hasattr(streamer, "__weakref__"):
        # Only for its first call: a streamer that is used again may serve another trace.
        remembered = _context_at_creation.pop(streamer, None)
        _fed.add(streamer)
    token = context.attach(context.get_current() or remembered or context.Context())
    try:
        return start(instance, args, kwargs)
    finally:
        context.detach(token)


def _listen(call: Call, streamer: Any) -> list[Undo]:
    call.hand_over()
    call.ask()
    undo: list[Undo] = []
    try:
        reply: Any = call.reply
        if call.timeline.samples is not None:
            reply.decode = getattr(getattr(streamer, "tokenizer", None), "decode", None)
        for name, make in (("put", _watch_put), ("end", _watch_end)):
            undo.append(patches.replace(streamer, name, make(call, getattr(streamer, name))))
    except Exception:
        call.fault("attaching to a streamer")
        call.go_blind()
    return undo


@guarded("leaving a streamer")
def _stop_listening(undo: list[Undo]) -> None:
    for restore in undo:
        restore()


def _watch_put(call: Call, original: Callable[..., Any]) -> Callable[..., Any]:
    reply: Any = call.reply

    def put(value: Any, *args: Any, **kwargs: Any) -> Any:
        if current_call.get() is not call or not call.is_waiting:
            return original(value, *args, **kwargs)
        if reply.config is not None:
            call.arrive(value)
        else:
            call.stop_waiting()
            _note_prompt(reply, value)
        result = original(value, *args, **kwargs)
        call.ask()
        return result

    return put


@guarded("reading a request")
def _note_prompt(reply: TokenReply, ids: Any) -> None:
    if ids.ndim > 1:
        reply.note_prompt(ids)


def _watch_end(call: Call, original: Callable[..., Any]) -> Callable[..., Any]:
    def end(*args: Any, **kwargs: Any) -> Any:
        if current_call.get() is call:
            _finish(call)  # Before a reader in another thread hears of it, and perhaps exits.
        return original(*args, **kwargs)

    return end


def _finish(call: Call) -> None:
    reply: Any = call.reply
    if reply.config is None:  # Decoding code of the user's own: prompt and output look alike.
        call.go_blind()
    try:
        if call.timeline.trusted:
            reply.finish_rest()
        else:
            reply.output_tokens = None
    except Exception:
        call.fault("reading a reply")
    call.end()


def before_within_call(note: Callable[[Call, tuple[Any, ...], dict[str, Any]], None]) -> Wrapper:
    """A wrapper that shows `note` the arguments of a method that runs as part of a call."""
    note_safely = guarded("reading a request")(note)

    def wrapper(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
        if call := running_call():
            note_safely(call, args, kwargs)
        return wrapped(*args, **kwargs)

    return wrapper
