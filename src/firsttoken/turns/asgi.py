"""Stands between an ASGI server and its application, and passes every message on as it is."""

from collections.abc import Awaitable, Callable
from typing import Any

from firsttoken.calls.listeners import current_listener
from firsttoken.facts import error_type_of
from firsttoken.turns.origins import GetPipeline, Origin
from firsttoken.turns.routes import route_in_scope, shows_a_parameter
from firsttoken.turns.served import served_origin
from firsttoken.turns.sockets import Socket
from firsttoken.turns.stand_ins import StandIn
from firsttoken.turns.turn import Turn

Application = Callable[[Any, Any, Any], Awaitable[Any]]


class _AsgiOrigin(Origin):
    headers: Any = ()

    def __init__(self, get_pipeline: GetPipeline, scope: Any, send: Any) -> None:
        super().__init__(get_pipeline)
        self.scope, self._send = scope, send
        self.method = scope.get("method", "")

    def find_route(self) -> str | None:
        self.route = self.route or route_in_scope(self.scope)
        if self.route is None and (route := self.route_of_server_span()):
            self.route = None if shows_a_parameter(route, self.scope) else route
        return self.route

    def header(self, name: str) -> str:
        # Any other iterable could be read only once, and that is the server's to do.
        pairs = self.headers if isinstance(self.headers, (list, tuple)) else ()
        values = (value for key, value in pairs if bytes(key).lower() == name.encode())
        return str(next(values, b""), "latin-1").lower()

    def user_is_gone(self) -> bool:
        """Uvicorn drops the writes to a closed connection in silence."""
        return getattr(getattr(self._send, "__self__", None), "disconnected", None) is True


class _Request(Turn):
    def __init__(self, origin: _AsgiOrigin, receive: Any, send: Any) -> None:
        super().__init__(origin)
        self._response, self._receive, self._send = origin, receive, send

    async def receive(self) -> Any:
        message = await self._receive()
        if message.get("type") == "http.disconnect" and not self.has_ended:
            self.user_left()
        return message

    async def send(self, message: Any) -> Any:
        now = self.before_write()
        try:
            result = await self._send(message)
        except OSError:
            self.user_left()
            raise
        kind = message.get("type")
        if kind == "http.response.body":
            self.wrote(now, message.get("body"))
            if not message.get("more_body"):
                self.completed(now)
        elif kind == "http.response.start":
            self._response.headers = message.get("headers")
            self.note_status(message.get("status"))
        return result


class _Receive(StandIn):
    def __call__(self) -> Any:
        return self._watcher.receive()


class _Send(StandIn):
    def __call__(self, message: Any) -> Any:
        return self._watcher.send(message)


async def serve(
    get_pipeline: GetPipeline, application: Application, scope: Any, receive: Any, send: Any
) -> Any:
    kind = scope.get("type")
    if (outer := served_origin()) is not None or kind not in ("http", "websocket"):
        if type(outer) is _AsgiOrigin and outer.scope.get("path") == scope.get("path"):
            outer.scope = scope  # Middleware may have copied it, and routes are noted in the copy.
        return await application(scope, receive, send)
    origin = _AsgiOrigin(get_pipeline, scope, send)
    watcher = _Request(origin, receive, send) if kind == "http" else Socket(origin, receive, send)
    before = current_listener.get()
    current_listener.set(watcher)
    try:
        return await application(scope, _Receive(receive, watcher), _Send(send, watcher))
    except BaseException as error:
        watcher.fail(error_type_of(error))
        raise
    finally:
        if current_listener.get() is watcher:  # A task that is collected ends in another's context.
            current_listener.set(before)
        watcher.end()
