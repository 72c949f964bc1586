"""Watches a stream that is a generator, by putting a generator around it.

These two loops run for every chunk. They read the clock twice, and call nothing of OpenTelemetry's.
"""

import sys
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from types import AsyncGeneratorType, GeneratorType
from typing import TypeVar

from firsttoken.patching.call import Call
from firsttoken.timing import clock

T = TypeVar("T")


def watch_chunks(
    call: Call, chunks: Iterator[T], on_exit: Callable[[], object]
) -> Generator[T, None, None]:
    """`on_exit` ends the call if the generator is closed or collected before its end."""
    timeline, reply, read, now = call.timeline, call.reply, call.read, clock.now
    arrive = timeline.arrive
    call.ask()
    try:
        for chunk in chunks:
            try:
                arrive(now(), read(chunk, reply))
            except Exception:
                call.missed_chunk()
            yield chunk
            try:
                timeline.asked = now()
            except Exception:
                call.asked_without_clock()
    except GeneratorExit:
        on_exit()
        close(chunks)
        raise
    except BaseException as error:
        call.failed(error)
        close(chunks)
        raise
    call.exhausted()


async def watch_async_chunks(
    call: Call, chunks: AsyncIterator[T], on_exit: Callable[[], object]
) -> AsyncGenerator[T, None]:
    timeline, reply, read, now = call.timeline, call.reply, call.read, clock.now
    arrive = timeline.arrive
    call.ask()
    try:
        chunk = await first_as_owner(chunks)
        call.arrive(chunk)
        yield chunk
        call.ask()
        async for chunk in chunks:
            try:
                arrive(now(), read(chunk, reply))
            except Exception:
                call.missed_chunk()
            yield chunk
            try:
                timeline.asked = now()
            except Exception:
                call.asked_without_clock()
    except StopAsyncIteration:
        pass
    except GeneratorExit:
        on_exit()
        await aclose(chunks)
        raise
    except BaseException as error:
        call.failed(error)
        await aclose(chunks)
        raise
    call.exhausted()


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
