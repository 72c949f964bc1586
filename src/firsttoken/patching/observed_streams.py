"""The iterators that `observe` returns. Unlike a generator, they can close an unread stream."""

import inspect
from collections.abc import Callable, Iterator
from types import AsyncGeneratorType, GeneratorType
from typing import Any, Generic, TypeVar

from firsttoken.guard import guarded
from firsttoken.patching.call import on_inner_call
from firsttoken.patching.observation import Observation, is_watched

T = TypeVar("T")
#: Starts the clock; None if the stream is not to be watched.
Start = Callable[[], Observation | None]


class _Observed(Generic[T]):
    _call: Observation | None = None
    _items: Any = None

    def __init__(self, source: Any, start: Start | None) -> None:
        self._source, self._start = source, start

    @guarded("starting a call")
    def _begin(self) -> None:
        start, self._start = self._start, None
        if start is not None and not is_watched(self._source) and (call := start()):
            self._call = call
            call.hand_over()
            call.ends_with(self)

    def _ask(self) -> tuple[Observation | None, Any]:
        """The call, if it is still open, and until its first token a token for `on_inner_call`."""
        if self._start is not None:
            self._begin()
        call = self._call
        if call is None or call.is_over:
            return None, None
        call.ask()
        if call.timeline.first_token is not None:
            return call, None
        return call, on_inner_call.set(call.give_way)

    def _arrived(self, call: Observation, token: Any, chunk: T) -> None:
        if not call.is_over:
            call.arrive(chunk)
        if token is not None:
            on_inner_call.reset(token)
            if call.timeline.first_token is not None:
                call.settle(self._source)

    def _stopped(self, call: Observation, token: Any, error: BaseException, end: type) -> None:
        if isinstance(error, GeneratorExit):
            call.dropped()  # The task is being collected, in some other task's context.
            return
        if token is not None:
            on_inner_call.reset(token)
        if isinstance(error, end):
            call.exhausted()
        else:
            call.failed(error)

    def _closers(self, *names: str) -> Iterator[Callable[[], Any]]:
        """Ends the call, and gives the first of these methods of the iterator and of its source."""
        self._start = None
        if self._call is not None:
            self._call.closed()
        for each in [self._source] if self._items is self._source else [self._items, self._source]:
            if name := next((name for name in names if hasattr(each, name)), None):
                yield getattr(each, name)


class ObservedStream(_Observed[T]):
    def __iter__(self) -> "ObservedStream[T]":
        return self

    def __next__(self) -> T:
        call, token = self._ask()
        try:
            if self._items is None:
                self._items = iter(self._source)
            chunk: T = next(self._items)
        except BaseException as error:
            if call is not None:
                self._stopped(call, token, error, StopIteration)
            raise
        if call is not None:
            self._arrived(call, token, chunk)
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
        call, token = self._ask()
        try:
            if self._items is None:
                if not hasattr(self._source, "__aiter__"):
                    self._source = await self._source
                self._items = aiter(self._source)
            chunk: T = await anext(self._items)
        except BaseException as error:
            if call is not None:
                self._stopped(call, token, error, StopAsyncIteration)
            raise
        if call is not None:
            self._arrived(call, token, chunk)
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


def wrap_source(source: Any, start: Start, *, started: bool = False) -> Any:
    """`source` as an observed stream, or None if it is not a stream."""
    kind = type(source)
    is_sync = hasattr(kind, "__iter__")
    observed: _Observed[Any]
    if hasattr(kind, "__aiter__"):
        observed = (_EitherWay if is_sync else AsyncObservedStream)(source, start)
    elif inspect.isawaitable(source):
        return AsyncObservedStream(source, start)
    elif is_sync:
        observed = ObservedStream(source, start)
    else:
        return None
    # A generator does nothing until it is read, so that is when its request begins.
    if started or kind not in (GeneratorType, AsyncGeneratorType):
        observed._begin()
    return observed


def open_source(make: Callable[[], Any], start: Start) -> tuple[Any, Any]:
    """Call `make` with the clock running. Gives its result, and that as an observed stream."""
    if (call := start()) is None:
        return (source := make()), wrap_source(source, start)
    token = on_inner_call.set(call.give_way)
    try:
        source = make()
    except BaseException as error:
        call.failed(error)
        raise
    finally:
        on_inner_call.reset(token)
    if inspect.iscoroutine(source):
        call.give_way()  # Nothing has been sent yet.
        return source, wrap_source(source, start)
    observed = wrap_source(source, lambda: call, started=True)
    if observed is not None and observed._start is not None:
        observed._begin()
    if observed is None or observed._call is None:
        call.give_way()
    return source, observed
