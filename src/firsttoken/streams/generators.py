"""Watches a stream that is a generator, by putting a generator around it.

The two loops run for every chunk. They read the clock twice, and call nothing of OpenTelemetry's.
"""

import sys
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Generator,
    Iterator,
)
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from types import AsyncGeneratorType, GeneratorType, coroutine
from typing import Any, TypeVar

from firsttoken.calls.call import Call
from firsttoken.calls.event_loops import watch_event_loop
from firsttoken.interruptions import signal_again
from firsttoken.telemetry import finalizers
from firsttoken.timing import clock

T = TypeVar("T")

GENERATORS = (GeneratorType, AsyncGeneratorType)


@dataclass(slots=True)
class Reading:
    """How one generator is to be watched."""

    #: Runs as the first read begins, and gives the call. With None, the chunks only pass through.
    begin: Callable[[], Call | None]
    #: Runs when the generator is over. It ends a call that the program has left early.
    leave: Callable[[], object] | None = None
    #: Is entered for each read of the inner generator.
    around_read: AbstractContextManager[object] | None = None


def watch_generator(chunks: Any, reading: Reading) -> Any:
    """A generator that the program cannot tell from `chunks`, sync or async as that is."""
    watch: Any = watch_chunks if type(chunks) is GeneratorType else watch_async_chunks
    outer = watch(chunks, reading)
    outer.__name__, outer.__qualname__ = chunks.__name__, chunks.__qualname__
    return outer


def watch_chunks(chunks: Iterator[T], reading: Reading) -> Generator[T, None, None]:
    call = reading.begin()
    source = chunks if reading.around_read is None else _Reads(chunks, reading.around_read)
    try:
        if call is None:
            for chunk in source:
                yield chunk
            return
        timeline, reply, now = call.timeline, call.reply, clock.now
        arrive, read = timeline.arrive, call.read
        call.ask()
        for chunk in source:
            try:
                arrive(now(), read(chunk, reply))
            except Exception:
                call.fault("reading a chunk", has_lost_chunk=True)
            yield chunk
            try:
                timeline.asked = now()
            except Exception:
                _missed_ask(call)
        call.exhausted()
    except GeneratorExit:
        pass  # Outside this block, `leave` can see what the closing program is unwinding from.
    except BaseException as error:
        _end_by(error, call)
        if getattr(chunks, "gi_frame", None) is None:
            raise
        if reading.leave is not None:
            reading.leave()  # Now, as the SDK drops its inner generators when it unwinds.
        with suppress(StopIteration):  # The program threw it in, and the SDK may catch it.
            yield chunks.throw(error)  # type: ignore[attr-defined]
            yield from chunks
    finally:
        try:
            _kept = reading.leave and reading.leave()  # `Call.abandon` says why.
            close(chunks)
        except Exception as error:
            if not finalizers.in_collector():
                raise
            _kept = signal_again(error)


async def watch_async_chunks(chunks: AsyncIterator[T], reading: Reading) -> AsyncGenerator[T, None]:
    call = reading.begin()
    source = chunks if reading.around_read is None else _Reads(chunks, reading.around_read)
    try:
        if call is None:
            yield await first_as_owner(source)
            async for chunk in source:
                yield chunk
            return
        timeline, reply, now = call.timeline, call.reply, clock.now
        arrive, read = timeline.arrive, call.read
        watch_event_loop(call)
        call.ask()
        chunk = await first_as_owner(source)
        try:
            arrive(now(), read(chunk, reply))
        except Exception:
            call.fault("reading a chunk", has_lost_chunk=True)
        yield chunk
        call.ask()
        async for chunk in source:
            try:
                arrive(now(), read(chunk, reply))
            except Exception:
                call.fault("reading a chunk", has_lost_chunk=True)
            yield chunk
            try:
                timeline.asked = now()
            except Exception:
                _missed_ask(call)
        call.exhausted()
    except StopAsyncIteration:  # There was not even a first chunk.
        if call is not None:
            call.exhausted()
    except GeneratorExit:
        pass
    except BaseException as error:
        _end_by(error, call)
        if getattr(chunks, "ag_frame", None) is None:
            raise
        if reading.leave is not None:
            reading.leave()
        with suppress(StopAsyncIteration):
            yield await _throw_into(chunks, error)
            async for chunk in chunks:
                yield chunk
    finally:
        if reading.leave is not None:
            reading.leave()
        await aclose(chunks)


def _missed_ask(call: Call) -> None:
    call.fault("reading the clock")
    call.ask(call.timeline.last_arrival)


def _end_by(error: BaseException, call: Call | None) -> None:
    if call is not None and call.is_waiting:
        call.failed(error)
    elif call is not None:  # The program threw it in, so it is not the stream's failure.
        call.closed()


@coroutine
def _throw_into(chunks: Any, error: BaseException) -> Generator[Any, Any, Any]:
    """Like `await chunks.athrow(error)`, but it also passes on a `GeneratorExit` as it came.

    That comes on old Pythons when a loop that is shutting down cancels a generator's `aclose` task.
    Under `athrow`, it would cut off the SDK in the middle of closing its connection.
    """
    step = chunks.asend(None)
    try:
        awaited = step.throw(error)
        try:
            resume, value = step.send, (yield awaited)
        except GeneratorExit:
            yield from chunks.aclose().__await__()
            raise
        except BaseException as thrown:
            resume, value = step.throw, thrown
        while True:
            awaited = resume(value)
            try:
                resume, value = step.send, (yield awaited)
            except BaseException as thrown:
                resume, value = step.throw, thrown
    except StopIteration as answer:
        return answer.value


class _Reads:
    """Makes each read of a generator, sync or async, inside a context manager."""

    def __init__(self, chunks: Any, around_read: AbstractContextManager[object]) -> None:
        self._chunks, self._around_read = chunks, around_read

    def __iter__(self) -> "_Reads":
        return self

    def __aiter__(self) -> "_Reads":
        return self

    def __next__(self) -> Any:
        with self._around_read:
            return next(self._chunks)

    def __anext__(self) -> Awaitable[Any]:
        # The step is made here and not in the coroutine, so that `first_as_owner` applies to it.
        return self._await(anext(self._chunks))

    async def _await(self, step: Awaitable[Any]) -> Any:
        with self._around_read:
            return await step


def first_as_owner(items: AsyncIterator[T]) -> Awaitable[T]:
    """The first step of an async generator that the caller, not the event loop, will close.

    A loop closes every generator that it knows of at once, and so would close this one while the
    one around it is doing the same, and log an error.
    """
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, _leave_to_owner)
    try:
        return anext(items)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _leave_to_owner(generator: object) -> None:
    pass


def close(items: object) -> None:
    if isinstance(items, (GeneratorType, Generator)):  # The first is the quicker test.
        items.close()


async def aclose(items: object) -> None:
    if isinstance(items, (AsyncGeneratorType, AsyncGenerator)):
        await items.aclose()
