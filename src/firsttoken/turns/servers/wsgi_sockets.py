"""WebSockets under WSGI, as Flask-Sock and Flask-SocketIO get them from simple-websocket.

WSGI shows only the request that opens a socket, and a user's wait does not run from that. So the
sockets of any other library have no turns.
"""

import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from firsttoken.calls.listeners import current_listener
from firsttoken.facts import error_type_of
from firsttoken.patching.hooks import Hook
from firsttoken.turns.origins import Origin
from firsttoken.turns.sockets import Socket

#: The socket that the request which is being served asks for.
_opening: ContextVar[Socket | None] = ContextVar("firsttoken_opening_socket", default=None)
#: By simple-websocket's own object.
_sockets: "weakref.WeakKeyDictionary[Any, Socket]" = weakref.WeakKeyDictionary()


def serve(origin: Origin, application: Callable[..., Any], *arguments: Any) -> Any:
    if _opening.get() is not None:  # The request has passed us further out.
        return application(*arguments)
    socket = Socket(origin)
    opening, listening = _opening.set(socket), current_listener.set(None)
    try:
        return application(*arguments)
    except BaseException as error:
        socket.fail(error_type_of(error))
        raise
    finally:
        current_listener.reset(listening)
        _opening.reset(opening)
        socket.handler_ended()


def hooks() -> Iterator[Hook]:
    for name, wrapper in (
        ("Server.handshake", _on_handshake),
        ("Base.receive", _on_receive),
        ("Base.send", _on_send),
    ):
        yield Hook("simple_websocket.ws", name, wrapper, optional=True)


def _on_handshake(wrapped: Any, connection: Any, args: Any, kwargs: Any) -> Any:
    result = wrapped(*args, **kwargs)
    if (socket := _opening.get()) is not None:
        _sockets[connection] = socket
        current_listener.set(socket)
    return result


def _on_receive(wrapped: Any, connection: Any, args: Any, kwargs: Any) -> Any:
    if (socket := _sockets.get(connection)) is None:
        return wrapped(*args, **kwargs)
    socket.reading_began()
    try:
        message = wrapped(*args, **kwargs)
    except Exception:
        if not connection.connected:
            socket.user_left()
        raise
    finally:
        socket.reading_ended()
    if message is not None:
        socket.message_arrived(message)
    return message


def _on_send(wrapped: Any, connection: Any, args: Any, kwargs: Any) -> Any:
    if (socket := _sockets.get(connection)) is None:
        return wrapped(*args, **kwargs)
    now = socket.before_write()
    try:
        result = wrapped(*args, **kwargs)
    except Exception as error:
        if isinstance(error, OSError) or not connection.connected:
            socket.user_left()
        raise
    message = args[0] if args else kwargs.get("data")
    # The library sends any other object as its `str`, which is the program's code to run once.
    socket.wrote(now, message if isinstance(message, (str, bytes)) else None)
    return result
