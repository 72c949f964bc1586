"""Watches any stream object that an SDK returns, and leaves its type as it is.

A generator is put inside a generator. Any other object stays itself: the methods of its class are
patched, and look up whether the instance is being watched. They are plain functions, because they
run for every chunk and wrapt's cost more.
"""

import functools
import inspect
import weakref
from collections.abc import Awaitable, Callable, Iterable, Iterator
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from firsttoken.patching import on_demand, patches
from firsttoken.patching.call import Call, current_call
from firsttoken.patching.generators import watch_async_chunks, watch_chunks
from firsttoken.patching.patches import Undo

Method = Callable[..., Any]

_watched: dict[int, Call] = {}


def is_stream(result: object) -> bool:
    return hasattr(type(result), "__next__") or hasattr(type(result), "__anext__")


def watch_stream(call: Call, stream: Any) -> Any:
    """Have `stream` report to `call`. Returns what the program is to get."""
    if type(stream) in (GeneratorType, AsyncGeneratorType):
        watch: Any = watch_chunks if type(stream) is GeneratorType else watch_async_chunks
        outer = watch(call, stream, call.closed)
        outer.__name__, outer.__qualname__ = stream.__name__, stream.__qualname__
        call.ends_with(outer)
        return outer
    if not is_stream(stream):
        call.unwatchable()
        return stream
    _patch(type(stream), _patch_bases)
    _watched[id(stream)] = call
    weakref.finalize(stream, _watched.pop, id(stream), None).atexit = False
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
        if (original := vars(owner).get(name)) and not hasattr(original, "_firsttoken"):
            wrapper: Any = functools.wraps(original)(make(original))
            wrapper._firsttoken = True
            yield patches.replace(owner, name, wrapper)


def _wrap_next(original: Method) -> Method:
    def next_chunk(stream: object) -> Any:
        call = _watched.get(id(stream))
        # The call is current already when a subclass's method calls its base's.
        if call is None or (current_call.get() is call and call.is_waiting):
            return original(stream)
        token = current_call.set(call)
        call.ask()
        try:
            chunk = original(stream)
        except StopIteration:
            call.exhausted()
            raise
        except BaseException as error:
            call.failed(error)
            raise
        finally:
            current_call.reset(token)
        call.arrive(chunk)
        return chunk

    return next_chunk


def _wrap_anext(original: Method) -> Method:
    async def next_watched(stream: object, call: Call) -> Any:
        token = current_call.set(call)
        call.ask()
        try:
            chunk = await original(stream)
        except GeneratorExit:
            call.dropped()  # The task is being collected, in some other task's context.
            raise
        except BaseException as error:
            current_call.reset(token)
            if isinstance(error, StopAsyncIteration):
                call.exhausted()
            else:
                call.failed(error)
            raise
        current_call.reset(token)
        call.arrive(chunk)
        return chunk

    def next_chunk(stream: object) -> Awaitable[Any]:
        call = _watched.get(id(stream))
        if call is None or (current_call.get() is call and call.is_waiting):
            return original(stream)  # type: ignore[no-any-return]
        return next_watched(stream, call)

    return next_chunk


def _wrap_iter(original: Method) -> Method:
    def iterate(stream: object) -> Any:
        items = original(stream)
        call = _watched.get(id(stream))
        if call is None or items is stream:
            return items
        return _watch_separate_iterator(call, stream, items)

    return iterate


def _watch_separate_iterator(call: Call, stream: object, items: Any) -> Any:
    """For a stream that is read through another object than itself."""
    if type(items) in (GeneratorType, AsyncGeneratorType):
        # Such a generator usually draws on the stream's own `__next__`, which is watched.
        return items
    _watched.pop(id(stream), None)
    return watch_stream(call, items)


def _wrap_close(original: Method) -> Method:
    def close(stream: object, *args: Any, **kwargs: Any) -> Any:
        call = _watched.get(id(stream))
        # A stream may close itself inside a read, before it raises the error that ended it.
        if call is not None and not (current_call.get() is call and call.is_waiting):
            call.closed()
        return original(stream, *args, **kwargs)

    return close


def _wrap_aclose(original: Method) -> Method:
    close = _wrap_close(original)

    # Callers look at whether this is a coroutine function before they await it.
    async def aclose(stream: object, *args: Any, **kwargs: Any) -> Any:
        return await close(stream, *args, **kwargs)

    return aclose


def _wrap_any_close(original: Method) -> Method:
    return (_wrap_aclose if inspect.iscoroutinefunction(original) else _wrap_close)(original)


_WRAPPERS: dict[str, Callable[[Method], Method]] = {
    "__next__": _wrap_next,
    "__anext__": _wrap_anext,
    "__iter__": _wrap_iter,
    "__aiter__": _wrap_iter,
    "close": _wrap_any_close,
    "aclose": _wrap_any_close,
    "__exit__": _wrap_any_close,
    "__aexit__": _wrap_any_close,
}
