"""Hooks for a function that returns a generator, which sends nothing until it is first read.

The call starts at that read, as its request does, so a generator that is never read is no call. Its
parent is the span that was current where the program made the generator, which a web framework
often reads elsewhere. If there was none, it is the reader's.
"""

import functools
import inspect
import weakref
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Generator
from contextvars import ContextVar, Token
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from opentelemetry import context, trace
from opentelemetry.instrumentation.utils import is_instrumentation_enabled

from firsttoken.guard import guarded
from firsttoken.patching.call import Call, current_call, running_call
from firsttoken.patching.functions import Start, start_safely
from firsttoken.patching.generators import (
    aclose,
    close,
    first_as_owner,
    watch_async_chunks,
    watch_chunks,
)
from firsttoken.patching.patches import Wrapper

#: Whether a call with these arguments streams a model's output.
When = Callable[[tuple[Any, ...], dict[str, Any]], object]

_current_outer: ContextVar["_Outer | None"] = ContextVar("firsttoken_outer", default=None)
_unwatched: ContextVar[bool] = ContextVar("firsttoken_unwatched", default=False)


def lazy_function(start: Start, *, when: When | None = None, each_read: bool = False) -> Wrapper:
    """A wrapper for a function, sync or async, whose generator makes one request.

    The call is the running one during the first read, or with `each_read` during all of them.
    """
    applies = guarded("reading a request")(when) if when else None
    start = within_outer(start)

    def wrapper(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        if applies is not None and not applies(args, kwargs):
            return wrapped(*args, **kwargs)
        begin = functools.partial(start_safely, start, instance, args, kwargs)
        return _run(lambda: _Request(begin, each_read), wrapped, args, kwargs)

    return wrapper


def outer_function(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """A wrapper for a function whose generator draws on one hooked request after another.

    It makes no call itself. It gives those requests their parent, and tells the open one when the
    program closes the generator.
    """
    if (outer := _idle_outer()) is not None:
        outer.note_inner_span()
        return wrapped(*args, **kwargs)
    return _run(_Outer, wrapped, args, kwargs)


def within_outer(start: Start) -> Start:
    """Makes the calls that `start` starts known to the `outer_function` that they are part of."""

    def start_within(instance: Any, args: Any, kwargs: Any) -> Call | None:
        if (outer := _idle_outer()) is None:
            return start(instance, args, kwargs)
        outer.call = outer.start(functools.partial(start, instance, args, kwargs))
        if outer.call is not None:
            _choose_span(outer.call)
        return outer.call

    return start_within


def sends_unwatched() -> bool:
    """Whether this code sends a generator's request that was to have no call, so hooks keep off."""
    return _unwatched.get()


def _choose_span(call: Call) -> None:
    """Adopt a span or start ours now, and go on sending.

    While it sends, a call takes a new span that is not sampled for another tool's span of the same
    call. Here that would be the reader's.
    """
    call.sending = False
    call.look_for_span()
    call.hand_over()
    call.sending, call.timeline.asked = True, call.timeline.last_arrival


def _idle_outer() -> "_Outer | None":
    """While its request is open, the outer function can only be running a tool of the program's."""
    outer = _current_outer.get()
    if outer is None or outer.reader is None or (outer.call is not None and _is_open(outer.call)):
        return None
    return outer


def _is_open(call: Call) -> bool:
    return call.sending or call.is_anchored


class _Reading(ABC):
    """One generator. As a context manager, one read of it."""

    call: Call | None = None
    #: Whether the next read has to happen inside `with`.
    wants_read = True
    #: The generator that the program holds.
    holder: Callable[[], object]
    _token: Token[Any]

    def __init__(self) -> None:
        tells = trace.get_current_span().get_span_context().is_valid
        self._made_in = context.get_current() if tells or not is_instrumentation_enabled() else None

    def start(self, begin: Callable[[], Call | None]) -> Call | None:
        """Run `begin` in the context in which the generator was made."""
        if self._made_in is None or not is_instrumentation_enabled():
            return begin()
        token = context.attach(self._made_in)
        try:
            return begin()
        finally:
            context.detach(token)

    def make(self, function: Callable[[], Any]) -> Any:
        return function()

    async def make_async(self, function: Callable[[], Any]) -> Any:
        return await function()

    def watch(self, chunks: Any, watch: Any) -> Any:
        """The first read begins. Returns what to read from."""
        return chunks

    @abstractmethod
    def __enter__(self) -> None: ...

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # A coroutine that is collected half-way is closed in some other task's context.
        if not isinstance(error, GeneratorExit):
            self._token.var.reset(self._token)
        del self._token

    @guarded("ending a stream")
    def stop(self) -> None:
        """Nothing more will be read. A call that has ended already stays as it ended."""
        if self.call is None:
            return
        if self.holder() is None:
            self.call.dropped()
        else:
            self.call.closed()


class _Request(_Reading):
    def __init__(self, begin: Callable[[], Call | None], each_read: bool) -> None:
        super().__init__()
        self._begin: Callable[[], Call | None] | None = begin
        self._each_read = each_read

    def watch(self, chunks: Any, watch: Any) -> Any:
        call = self.call = self._start_call()
        self._begin = self._made_in = None  # They hold the prompt, and the caller's span.
        return chunks if call is None else watch(call, chunks, call.closed)

    @guarded("starting a call")
    def _start_call(self) -> Call | None:
        if self._begin is None or running_call() or (call := self.start(self._begin)) is None:
            return None
        _choose_span(call)
        call.sending = False
        call.ends_with(self.holder())
        return call

    def __enter__(self) -> None:
        self.wants_read = self._each_read and self.call is not None
        self._token = _unwatched.set(True) if self.call is None else current_call.set(self.call)


class _Outer(_Reading):
    #: The span that was current as the present read began; None between reads.
    reader: trace.Span | None = None

    def note_inner_span(self) -> None:
        """An inner generator is being made, perhaps under a span that is left before it is read."""
        if trace.get_current_span() is not self.reader:
            self._made_in = context.get_current()

    def start(self, begin: Callable[[], Call | None]) -> Call | None:
        # A span that was opened inside the read is nearer to the request.
        return super().start(begin) if trace.get_current_span() is self.reader else begin()

    def make(self, function: Callable[[], Any]) -> Any:
        with self:
            return function()

    async def make_async(self, function: Callable[[], Any]) -> Any:
        with self:
            return await function()

    def __enter__(self) -> None:
        self.reader = trace.get_current_span()
        self._token = _current_outer.set(self)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.reader = None
        super().__exit__(kind, error, traceback)


def _run(new_reading: Callable[[], _Reading], wrapped: Any, args: Any, kwargs: Any) -> Any:
    function = functools.partial(wrapped, *args, **kwargs)
    if inspect.iscoroutinefunction(wrapped):
        return _run_async(new_reading, function)
    reading = new_reading()
    result = reading.make(function)
    if inspect.iscoroutine(result):  # Another tool's plain wrapper stands around the SDK's method.
        return _run_async(lambda: reading, lambda: result)
    return _follow(reading, result)


async def _run_async(new_reading: Callable[[], _Reading], function: Callable[[], Any]) -> Any:
    reading = new_reading()
    return _follow(reading, await reading.make_async(function))


def _follow(reading: _Reading, chunks: Any) -> Any:
    if type(chunks) not in (GeneratorType, AsyncGeneratorType):
        return chunks
    outer: Any = (_read if type(chunks) is GeneratorType else _read_async)(reading, chunks)
    outer.__name__, outer.__qualname__ = chunks.__name__, chunks.__qualname__
    reading.holder = weakref.ref(outer)
    return outer


def _read(reading: _Reading, chunks: Any) -> Generator[Any, None, None]:
    chunks = reading.watch(chunks, watch_chunks)
    try:
        try:
            while reading.wants_read:
                with reading:
                    chunk = next(chunks)
                yield chunk
            for chunk in chunks:  # `yield from` would close it before `stop` says why.
                yield chunk
        except (StopIteration, GeneratorExit):
            pass  # Outside this block, `stop` sees what the closing program is unwinding from.
    finally:
        reading.stop()
        close(chunks)


async def _read_async(reading: _Reading, chunks: Any) -> AsyncGenerator[Any, None]:
    chunks = reading.watch(chunks, watch_async_chunks)
    try:
        try:
            step: Any = first_as_owner
            while reading.wants_read:
                with reading:
                    chunk = await step(chunks)
                step = anext
                yield chunk
            async for chunk in chunks:
                yield chunk
        except (StopAsyncIteration, GeneratorExit):
            pass
    finally:
        reading.stop()
        await aclose(chunks)
