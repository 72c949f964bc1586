"""For an SDK's connection over a WebSocket. Connecting is no call: each response on it is one."""

import contextlib
import functools
import inspect
import weakref
from collections.abc import AsyncIterator, Callable
from typing import Any

from firsttoken.dialects.conversations import Conversation
from firsttoken.facts import Request
from firsttoken.guard import guarded
from firsttoken.patching.patches import Wrapper
from firsttoken.sockets.taps import put_taps
from firsttoken.sockets.websockets import address_of, taps_for
from firsttoken.streams.sockets import StartCall, WatchedSocket

#: Gives the socket of a session, and what is known of all its requests.
Describe = Callable[[Any, dict[str, Any]], tuple[Any, Request]]


@guarded("attaching to a socket")
def _watch(
    dialect: type[Conversation],
    start_call: StartCall,
    known: Request,
    holder: "weakref.ref[Any]",
    socket: Any,
) -> None:
    if (address := address_of(socket)) is not None and (alive := holder()) is not None:
        watcher = WatchedSocket(start_call, address, alive)
        watcher.speak(dialect, known)
        put_taps(socket, taps_for(socket), watcher)


def connection_init(dialect: type[Conversation], start_call: StartCall, provider: str) -> Wrapper:
    """For the `__init__` of a class that is given its socket, and `make_ws` to connect again."""

    def wrapper(wrapped: Any, connection: Any, args: Any, kwargs: Any) -> Any:
        known = Request(dialect.operation, provider)
        watch = functools.partial(_watch, dialect, start_call, known, weakref.ref(connection))
        watch(args[0] if args else kwargs.get("connection"))
        if (connect := kwargs.get("make_ws")) is not None:
            kwargs = {**kwargs, "make_ws": _watching_each(connect, watch)}
        return wrapped(*args, **kwargs)

    return wrapper


def _watching_each(connect: Any, watch: Callable[[Any], None]) -> Any:
    def reconnect(*args: Any, **kwargs: Any) -> Any:
        watch(socket := connect(*args, **kwargs))
        return socket

    async def reconnect_async(*args: Any, **kwargs: Any) -> Any:
        watch(socket := await connect(*args, **kwargs))
        return socket

    return reconnect_async if inspect.iscoroutinefunction(connect) else reconnect


def session_context(
    dialect: type[Conversation], start_call: StartCall, describe: Describe
) -> Wrapper:
    """For a method that returns an async context manager, whose value is a session."""

    @guarded("attaching to a socket")
    def watch(session: Any, kwargs: Any) -> None:
        socket, known = describe(session, kwargs)
        _watch(dialect, start_call, known, weakref.ref(session), socket)

    @contextlib.asynccontextmanager
    async def within(manager: Any, kwargs: Any) -> AsyncIterator[Any]:
        async with manager as session:
            watch(session, kwargs)
            yield session

    return lambda wrapped, _, args, kwargs: within(wrapped(*args, **kwargs), kwargs)
