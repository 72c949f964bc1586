"""Stands between an ASGI server and its application, and passes every message on as it is."""

import functools
from collections.abc import Awaitable, Callable
from typing import Any

from firsttoken.calls.listeners import current_listener
from firsttoken.facts import error_type_of
from firsttoken.guard import report_fault
from firsttoken.turns.http_turns import HttpTurn
from firsttoken.turns.origins import GetPipeline, Origin
from firsttoken.turns.servers.routes import route_in_scope, shows_a_parameter
from firsttoken.turns.servers.served import served_origin
from firsttoken.turns.servers.stand_ins import StandIn
from firsttoken.turns.sockets import Socket

Application = Callable[[Any, Any, Any], Awaitable[Any]]

#: Mangum and Azure Functions put these in the scope. Both return the body only when it is whole.
_KEYS_OF_COLLECTING_ADAPTERS = ("aws.event", "azure_functions.function_name")
_FORGOTTEN: dict[str, Any] = {}


class _AsgiOrigin(Origin):
    may_answer_elsewhere = True
    headers: Any = ()
    _last_found: str | None = None
    _is_routed = False

    def __init__(self, get_pipeline: GetPipeline, scope: Any, receive: Any, send: Any) -> None:
        super().__init__(get_pipeline)
        self.scope, self._receive, self._send = scope, receive, send
        self.method = scope.get("method", "")
        self.address = scope.get("path"), scope.get("query_string")

    def find_route(self) -> str | None:
        """Until the response begins it is worked out anew, as routing may be only half done."""
        if self.route is None and self.scope is not _FORGOTTEN and not self._is_routed:
            route = route_in_scope(self.scope)
            if route is None and (noted := self.route_of_server_span()):
                route = None if shows_a_parameter(noted, self.scope) else noted
            self._last_found = route or self._last_found
            self._is_routed = self.has_begun_response and route is not None
        return self.route or self._last_found

    def forget_request(self) -> None:
        super().forget_request()
        self.scope, self._receive, self._send = _FORGOTTEN, None, None

    def header(self, name: str) -> str:
        # Any other iterable could be read only once, and that is the server's to do.
        pairs = self.headers if isinstance(self.headers, (list, tuple)) else ()
        values = (value for key, value in pairs if bytes(key).lower() == name.encode())
        return str(next(values, b""), "latin-1").lower()

    def user_is_gone(self) -> bool:
        """These servers drop the writes to a closed connection in silence."""
        send = self._send
        if type(send) is functools.partial and send.args:  # Daphne
            connections = getattr(getattr(send.func, "__self__", None), "connections", None)
            return type(connections) is dict and "disconnected" in connections.get(send.args[0], ())
        owner = getattr(send, "__self__", None) or getattr(self._receive, "__self__", None)
        flag = {"gunicorn": "_closed", "hypercorn": "closed"}.get(
            type(owner).__module__.partition(".")[0], "disconnected"
        )
        return getattr(owner, flag, None) is True

    def is_buffered(self) -> bool:
        return any(map(self.scope.__contains__, _KEYS_OF_COLLECTING_ADAPTERS))


class _Receive(StandIn):
    async def __call__(self) -> Any:
        origin = self._watcher.origin
        origin.is_listened_to = True
        try:
            message = await self._real()
        finally:
            origin.is_listened_to = False
        if (kind := message.get("type")) == "http.request":
            self._watcher.read(message.get("body"))
        elif kind == "http.disconnect":
            self._watcher.user_left()
        return message


class _Send(StandIn):
    def __call__(self, message: Any) -> Any:
        note_write = self._watcher.after_search
        if note_write is None or not message.get("more_body"):
            return self._send_and_look(message)
        try:
            note_write(message.get("body"))
        except Exception:
            report_fault("watching a response")
        return self._real(message)

    async def _send_and_look(self, message: Any) -> Any:
        turn: HttpTurn = self._watcher
        now = turn.before_write()
        try:
            result = await self._real(message)
        except OSError:
            turn.user_left()
            raise
        kind = message.get("type")
        if kind == "http.response.body":
            is_last = not message.get("more_body")
            turn.wrote_body(now, message.get("body"), is_last=is_last)
            if is_last:
                turn.completed(now)
        elif kind == "http.response.start":
            origin: Any = turn.origin
            origin.headers, origin.has_begun_response = message.get("headers"), True
            turn.note_status(message.get("status"))
        return result


class _ReceiveOnSocket(StandIn):
    async def __call__(self) -> Any:
        socket: Socket = self._watcher
        socket.reading_began()
        try:
            message = await self._real()
        finally:
            socket.reading_ended()
        if message.get("type") == "websocket.receive":
            socket.message_arrived(message.get("text") or message.get("bytes") or "")
        elif message.get("type") == "websocket.disconnect":
            socket.user_left()
        return message


class _SendOnSocket(StandIn):
    async def __call__(self, message: Any) -> Any:
        socket: Socket = self._watcher
        now = socket.before_write()
        try:
            result = await self._real(message)
        except OSError:
            socket.user_left()
            raise
        if message.get("type") == "websocket.send":
            socket.wrote(now, message.get("text") or message.get("bytes"))
        return result


async def serve(
    get_pipeline: GetPipeline,
    application: Application,
    scope: Any,
    receive: Any,
    send: Any,
    is_server: bool = False,
) -> Any:
    """Unless this `is_server`, the request may have passed us further out."""
    kind = scope.get("type")
    outer = None if is_server else served_origin()
    if outer is not None or kind not in ("http", "websocket"):
        if type(outer) is _AsgiOrigin and outer.scope.get("path") == scope.get("path"):
            outer.scope = scope  # Middleware may have copied it, and routes are noted in the copy.
        return await application(scope, receive, send)
    origin = _AsgiOrigin(get_pipeline, scope, receive, send)
    watcher: HttpTurn | Socket
    if kind == "http":
        watcher = HttpTurn(origin)
        receive, send = _Receive(receive, watcher), _Send(send, watcher)
    else:
        watcher = Socket(origin)
        receive, send = _ReceiveOnSocket(receive, watcher), _SendOnSocket(send, watcher)
    before = current_listener.get()
    current_listener.set(watcher)
    try:
        return await application(scope, receive, send)
    except BaseException as error:
        if origin.is_open:
            watcher.fail(error_type_of(error))
        raise
    finally:
        if current_listener.get() is watcher:  # A task that is collected ends in another's context.
            current_listener.set(before)
        watcher.handler_ended()
