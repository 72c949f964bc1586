"""The iterators that `observe` returns. Unlike a generator, they can close an unread stream.

Our span starts only at the first token, dated back, since until then an inner call may take over.
"""

import gc
import inspect
from collections.abc import Callable, Iterator
from types import AsyncGeneratorType, FrameType, GeneratorType
from typing import Any, Generic, TypeVar

from firsttoken.calls.call import Call
from firsttoken.calls.current import give_way
from firsttoken.calls.open_calls import call_of_holder
from firsttoken.guard import guarded
from firsttoken.starts.streamers import is_fed
from firsttoken.streams.generators import GENERATORS
from firsttoken.streams.objects import watch_stream
from firsttoken.tracing.sending import while_sending

T = TypeVar("T")
#: Starts the clock; None if the stream is not to be watched.
StartObserving = Callable[[], Call | None]


class _Source:
    """The program's stream, as an object of ours whose reads can be watched."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.items: Any = None

    def __next__(self) -> Any:
        if self.items is None:
            self.items = iter(self.stream)
        return next(self.items)

    async def __anext__(self) -> Any:
        if self.items is None:
            if not hasattr(self.stream, "__aiter__"):
                self.stream = await self.stream
            self.items = aiter(self.stream)
        return await anext(self.items)


class _Observed(Generic[T]):
    def __init__(self, stream: Any, start: StartObserving, *, at_once: bool) -> None:
        self._source = _Source(stream)
        self._start: StartObserving | None = start
        self._call: Call | None = None
        self._awaits_first_token = False
        if at_once:
            self._begin()

    @guarded("starting a call")
    def _begin(self) -> None:
        start, self._start = self._start, None
        if start is not None and not _draws_on_open_call(self._source.stream) and (call := start()):
            self._call, self._awaits_first_token = call, True
            call.hand_over()
            watch_stream(call, self._source)
            call.ends_with(self)

    def _start_span_at_first_token(self) -> None:
        if (call := self._call) is not None and call.timeline.first_token is not None:
            self._awaits_first_token = False
            if is_fed(self._source.stream):
                call.withdraw()
            else:
                call.recognise()

    def _closers(self, *names: str) -> Iterator[Callable[[], Any]]:
        """Ends the call, and gives the first of these methods of the iterator and of its source."""
        self._start = None
        if self._call is not None:
            self._call.closed()
        items, stream = self._source.items, self._source.stream
        for each in [stream] if items is stream else [items, stream]:
            if name := next((name for name in names if hasattr(each, name)), None):
                yield getattr(each, name)


class ObservedStream(_Observed[T]):
    def __iter__(self) -> "ObservedStream[T]":
        return self

    def __next__(self) -> T:
        if self._start is not None:
            self._begin()
        chunk: T = next(self._source)
        if self._awaits_first_token:
            self._start_span_at_first_token()
        return chunk

    def close(self) -> None:
        for close in self._closers("close"):
            close()

    def __enter__(self) -> "ObservedStream[T]":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncObservedStream(_Observed[T]):
    def __aiter__(self) -> "AsyncObservedStream[T]":
        return self

    async def __anext__(self) -> T:
        if self._start is not None:
            self._begin()
        chunk: T = await anext(self._source)
        if self._awaits_first_token:
            self._start_span_at_first_token()
        return chunk

    async def aclose(self) -> None:
        for close in self._closers("aclose", "close"):
            if inspect.isawaitable(closing := close()):
                await closing

    async def __aenter__(self) -> "AsyncObservedStream[T]":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class _EitherWay(ObservedStream[T], AsyncObservedStream[T]):
    """For a source that can be read with `for` or with `async for`."""


def wrap_source(source: Any, start: StartObserving, *, is_open: bool = False) -> Any:
    """`source` as an observed stream, or None if it is not a stream."""
    kind = type(source)
    # A generator or a coroutine does nothing until it is read, so that is when its request begins.
    at_once = is_open or kind not in GENERATORS
    if hasattr(kind, "__aiter__"):
        wrap = _EitherWay if hasattr(kind, "__iter__") else AsyncObservedStream
        return wrap(source, start, at_once=at_once)
    if inspect.isawaitable(source):
        return AsyncObservedStream(source, start, at_once=is_open)
    return ObservedStream(source, start, at_once=at_once) if hasattr(kind, "__iter__") else None


def open_source(make: Callable[[], Any], start: StartObserving) -> tuple[Any, Any]:
    """Call `make` with the clock running. Gives its result, and that as an observed stream."""
    if (call := start()) is None:
        return (source := make()), wrap_source(source, start)
    source = while_sending(call, make, (), {})
    if inspect.iscoroutine(source):
        give_way(call)  # Nothing has been sent yet, so the clock starts anew at the first read.
        return source, wrap_source(source, start)
    observed = wrap_source(source, lambda: call, is_open=True)
    if not call.holders:
        give_way(call)
    return source, observed


def _draws_on_open_call(stream: object) -> bool:
    """Looks at the stream, its attributes, and all that the generators among them hold."""
    parts = [stream, *getattr(stream, "__dict__", {}).values()]
    opened: set[int] = set()
    for part in parts:
        if type(part) in (GeneratorType, AsyncGeneratorType, FrameType) and id(part) not in opened:
            opened.add(id(part))
            # What a `for` loop runs over is in no variable.
            parts.extend(gc.get_referents(part))
    calls = filter(None, (call_of_holder.get(id(part)) for part in parts))
    # A `Generation` has no reader, and a plain HTTP stream gives way to `observe`.
    return any(
        call.read is not None and (call.options.gives_way or not call.phase.is_tentative)
        for call in calls
    )
