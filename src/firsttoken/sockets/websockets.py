"""The clients of the `websockets` library: sync, asyncio, and the legacy one."""

import functools
import inspect
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from firsttoken.dialects.conversations import Address
from firsttoken.guard import guarded
from firsttoken.patching.hooks import Hook
from firsttoken.sockets.taps import Taps, send, send_async, watch_plain

if TYPE_CHECKING:
    from firsttoken.streams.sockets import StartCall, WatchedSocket


def hooks(start_call: "StartCall") -> Iterator[Hook]:
    # Not `connect`, which programs import by name, and which can open many sockets.
    for module, name, wrapper in (
        ("sync", "ClientConnection", _handshake),
        ("asyncio", "ClientConnection", _handshake_async),
        ("legacy", "WebSocketClientProtocol", _handshake_async),
    ):
        hooked = functools.partial(wrapper, start_call)
        yield Hook(f"websockets.{module}.client", f"{name}.handshake", hooked, optional=True)


def _handshake(start_call: "StartCall", wrapped: Any, socket: Any, args: Any, kwargs: Any) -> Any:
    result = wrapped(*args, **kwargs)
    _watch(start_call, socket, args)
    return result


async def _handshake_async(
    start_call: "StartCall", wrapped: Any, socket: Any, args: Any, kwargs: Any
) -> Any:
    result = await wrapped(*args, **kwargs)
    _watch(start_call, socket, args)
    return result


@guarded("attaching to a socket")
def _watch(start_call: "StartCall", socket: Any, args: Any) -> None:
    # The legacy client is given its address, and does not keep it.
    if address := address_of(socket) or _read_uri(args[0] if args else None):
        watch_plain(socket, taps_for(socket), address, start_call)


def address_of(socket: Any) -> Address | None:
    """None for a test's double of a socket."""
    protocol = getattr(socket, "protocol", None)
    # Releases before 15 have the second name.
    return _read_uri(getattr(protocol, "uri", None) or getattr(protocol, "wsuri", None))


def _read_uri(uri: Any) -> Address | None:
    is_real = isinstance(getattr(uri, "host", None), str)
    return Address(uri.host, uri.port, uri.path, uri.query) if is_real else None


def taps_for(socket: Any) -> Taps:
    return _ASYNC_TAPS if inspect.iscoroutinefunction(socket.recv) else _TAPS


def _recv(watcher: "WatchedSocket", original: Any, /, *args: Any, **kwargs: Any) -> Any:
    asked = watcher.before_read(on_loop=False)
    try:
        data = original(*args, **kwargs)
    except BaseException as error:
        _after_failed_read(watcher, asked, error)
        raise
    watcher.after_read(asked, data)
    return data


async def _recv_async(watcher: "WatchedSocket", original: Any, /, *args: Any, **kwargs: Any) -> Any:
    asked = watcher.before_read(on_loop=True)
    try:
        data = await original(*args, **kwargs)
    except GeneratorExit:
        raise  # The task is being collected, perhaps while another thread holds a lock.
    except BaseException as error:
        _after_failed_read(watcher, asked, error)
        raise
    watcher.after_read(asked, data)
    return data


def _after_failed_read(watcher: "WatchedSocket", asked: float, error: BaseException) -> None:
    """After a timeout or a cancelled read, the socket and its responses go on."""
    watcher.after_read(asked, None)
    if (name := type(error).__name__) == "ConnectionClosedOK":
        watcher.closed_by_server()
    elif name == "ConnectionClosedError":
        watcher.broke(error)


def _recv_streaming(watcher: "WatchedSocket", original: Any, /, *args: Any, **kwargs: Any) -> Any:
    watcher.leave()  # Its messages come in fragments, which are not put together here.
    return original(*args, **kwargs)


def _close(watcher: "WatchedSocket", original: Any, /, *args: Any, **kwargs: Any) -> Any:
    watcher.closed_by_program()
    return original(*args, **kwargs)


async def _close_async(
    watcher: "WatchedSocket", original: Any, /, *args: Any, **kwargs: Any
) -> Any:
    watcher.closed_by_program()
    return await original(*args, **kwargs)


_TAPS: Taps = {"send": send, "recv": _recv, "recv_streaming": _recv_streaming, "close": _close}
_ASYNC_TAPS: Taps = {**_TAPS, "send": send_async, "recv": _recv_async, "close": _close_async}
