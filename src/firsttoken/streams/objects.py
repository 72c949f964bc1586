"""Watches a stream that is an object with `__next__` or `__anext__`, and leaves it as it is.

The methods of its class are patched, and look up whether the instance is being watched. They are
bare functions, because they run for every chunk and wrapt's cost more.
"""

import functools
import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any

from firsttoken.calls.call import Call
from firsttoken.calls.current import current_call
from firsttoken.calls.event_loops import watch_event_loop
from firsttoken.calls.open_calls import call_of_holder
from firsttoken.patching import on_demand, patches
from firsttoken.patching.patches import Undo
from firsttoken.streams.generators import GENERATORS, Reading, watch_generator

Method = Callable[..., Any]

_call_of = call_of_holder.get


def watch_stream(call: Call, stream: Any) -> Any:
    """Have any stream that an SDK returns report to `call`. Returns what the program is to get."""
    kind = type(stream)
    if kind in GENERATORS:
        stream = watch_generator(stream, Reading(lambda: call, call.closed))
    elif hasattr(kind, "__next__") or hasattr(kind, "__anext__"):
        _patch(kind, _patch_bases)
        if inspect.isfunction(own_close := getattr(stream, "__dict__", {}).get("close")):
            close = patches.looking_like(own_close, _wrap_own_close(stream, own_close))
            patches.replace(stream, "close", close)
    else:
        call.unwatchable()
        return stream
    call.ends_with(stream)
    return stream


def _patch(kind: type, patch: Callable[[type], Iterable[Undo]]) -> None:
    if "<locals>" in kind.__qualname__:
        # A function may make a class for each stream, which a record of the patch would keep alive.
        list(patch(kind))
    else:
        on_demand.patch_once(kind, patch)


def _patch_bases(kind: type) -> Iterable[Undo]:
    """Patch each class that gives `kind` one of its methods."""
    for name in _WRAPPERS:
        owner = next((base for base in kind.__mro__ if name in vars(base)), None)
        if owner is not None:
            _patch(owner, _patch_class)
    return ()


def _patch_class(owner: type) -> Iterator[Undo]:
    if owner.__module__ in ("builtins", "collections.abc", "typing"):
        return
    for name, make in _WRAPPERS.items():
        if (original := vars(owner).get(name)) and not hasattr(original, "firsttoken_watches"):
            wrapper = patches.looking_like(original, make(original))
            wrapper.firsttoken_watches = True
            yield patches.replace(owner, name, wrapper)


def _wrap_next(original: Method) -> Method:
    def next_chunk(stream: object) -> Any:
        call = _call_of(id(stream))
        # The call is current already when a subclass's method calls its base's.
        if call is None or (current_call.get() is call and call.is_waiting):
            return original(stream)
        try:  # Around our own steps too, because a job's timeout can land in any of them.
            call.ask()
            token = current_call.set(call)
            try:
                chunk = original(stream)
            except StopIteration:
                call.exhausted()
                raise
            finally:
                current_call.reset(token)
            call.arrive(chunk)
        except BaseException as error:
            call.failed(error)  # This does nothing to a call that has ended.
            raise
        return chunk

    return next_chunk


def _wrap_anext(original: Method) -> Method:
    async def next_watched(stream: object, call: Call) -> Any:
        if not call.timeline.chunks:
            watch_event_loop(call)
        outer = current_call.get()
        try:
            call.ask()
            current_call.set(call)
            try:
                chunk = await original(stream)
            except StopAsyncIteration:
                current_call.set(outer)
                call.exhausted()
                raise
            current_call.set(outer)
            call.arrive(chunk)
        except GeneratorExit:
            call.abandon()  # The task is being collected, in some other task's context.
            raise
        except BaseException as error:
            current_call.set(outer)
            call.failed(error)
            raise
        return chunk

    def next_chunk(stream: object) -> Awaitable[Any]:
        call = _call_of(id(stream))
        if call is None or (current_call.get() is call and call.is_waiting):
            return original(stream)  # type: ignore[no-any-return]
        return next_watched(stream, call)

    return next_chunk


def _wrap_iter(original: Method) -> Method:
    def iterate(stream: object) -> Any:
        items = original(stream)
        call = _call_of(id(stream))
        # A generator usually draws on the stream's own `__next__`, which is watched.
        if call is None or items is stream or type(items) in GENERATORS:
            return items
        # It is read through another object, so that is watched.
        call_of_holder.pop(id(stream), None)
        return watch_stream(call, items)

    return iterate


def _wrap_close(original: Method) -> Method:
    def close(stream: object, *args: Any, **kwargs: Any) -> Any:
        call = _call_of(id(stream))
        # A stream may close itself inside a read, before it raises the error that ended it.
        if call is not None and not (current_call.get() is call and call.is_waiting):
            call.closed()
        return original(stream, *args, **kwargs)

    async def aclose(stream: object, *args: Any, **kwargs: Any) -> Any:
        return await close(stream, *args, **kwargs)

    # Callers look at whether this is a coroutine function before they await it.
    return aclose if inspect.iscoroutinefunction(original) else close


def _wrap_own_close(stream: object, original: Method) -> Method:
    """An SDK may give one stream a `close` of its own, which hides that of its class."""

    async def aclose(_: object) -> Any:
        return await original()

    close = aclose if inspect.iscoroutinefunction(original) else lambda _: original()
    return functools.partial(_wrap_close(close), stream)


_WRAPPERS: dict[str, Callable[[Method], Method]] = {
    "__next__": _wrap_next,
    "__anext__": _wrap_anext,
    "__iter__": _wrap_iter,
    "__aiter__": _wrap_iter,
    "close": _wrap_close,
    "aclose": _wrap_close,
    "__exit__": _wrap_close,
    "__aexit__": _wrap_close,
}
