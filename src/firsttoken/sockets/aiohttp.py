"""The WebSockets of aiohttp's client. It tells of a socket's end with a message, not an error."""

import asyncio
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from firsttoken.dialects.conversations import Address
from firsttoken.guard import guarded
from firsttoken.patching.hooks import Hook
from firsttoken.sockets.taps import send_async, watch_plain

if TYPE_CHECKING:
    from firsttoken.streams.sockets import StartCall, WatchedSocket

# The codes of a close in good order. aiohttp gives 0 for one that has no code.
_ORDERLY = (0, 1000, 1001)
_CONNECTION_LOST = 1006


def hooks(start_call: "StartCall") -> Iterator[Hook]:
    wrapper = functools.partial(_connect, start_call)
    name = "ClientSession._ws_connect"
    yield Hook("aiohttp.client", name, wrapper, optional=True, transport="WebSockets")


async def _connect(
    start_call: "StartCall", wrapped: Any, client: Any, args: Any, kwargs: Any
) -> Any:
    socket = await wrapped(*args, **kwargs)
    _watch(start_call, socket, client)
    return socket


@guarded("attaching to a socket")
def _watch(start_call: "StartCall", socket: Any, client: Any) -> None:
    url: Any = getattr(getattr(socket, "_response", None), "url", None)
    if isinstance(getattr(url, "host", None), str):  # A test's double has none.
        reads = _Reads(client)
        taps = dict.fromkeys(("send_str", "send_bytes", "send_frame"), send_async)
        address = Address(url.host, url.port, url.path, url.raw_query_string)
        watch_plain(
            socket, {**taps, "receive": reads.receive, "close": reads.close}, address, start_call
        )


class _Reads:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._readers: list[object] = []

    async def receive(
        self, watcher: "WatchedSocket", original: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        asked = watcher.before_read(on_loop=True)
        self._readers.append(task := asyncio.current_task())
        try:
            message = await original(*args, **kwargs)
        except GeneratorExit:
            raise  # The task is being collected, perhaps while another thread holds a lock.
        except BaseException:
            watcher.after_read(asked, None)  # A timeout, after which the socket goes on
            raise
        finally:
            self._readers.remove(task)
        kind = getattr(getattr(message, "type", None), "name", None)
        watcher.after_read(asked, message.data if kind in ("TEXT", "BINARY") else None)
        if kind in ("CLOSE", "CLOSED", "ERROR"):
            self._end(watcher, kind, message.data)
        return message

    def _end(self, watcher: "WatchedSocket", kind: str, data: Any) -> None:
        if self._client.closed:
            watcher.closed_by_program()
        elif kind == "CLOSE" and data in _ORDERLY:
            watcher.closed_by_server()
        else:
            watcher.broke(_CONNECTION_LOST if kind == "CLOSED" else data)

    async def close(
        self, watcher: "WatchedSocket", original: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        # `receive` closes the socket itself, before it returns the message that says why.
        if asyncio.current_task() not in self._readers:
            watcher.closed_by_program()
        return await original(*args, **kwargs)
