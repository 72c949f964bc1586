"""Tornado's request handlers and their WebSockets."""

import functools
import json
import sys
from collections.abc import Iterator
from typing import Any

from firsttoken.calls.listeners import current_listener
from firsttoken.facts import error_type_of
from firsttoken.guard import guarded
from firsttoken.patching.hooks import Hook
from firsttoken.turns.http_turns import HttpTurn
from firsttoken.turns.origins import GetPipeline, Origin, peer_has_closed
from firsttoken.turns.sockets import Socket

#: By the `id` of the request's handler.
_watchers: dict[int, Any] = {}


class _TornadoOrigin(Origin):
    may_answer_elsewhere = True

    def __init__(self, get_pipeline: GetPipeline, handler: Any) -> None:
        super().__init__(get_pipeline)
        request = handler.request
        self._handler, self.method = handler, request.method
        self._stream = getattr(request.connection, "stream", None)
        self.address = request.path, request.query
        self.headers: dict[str, str] = {}

    def find_route(self) -> str | None:
        if self.route is None and (handler := self._handler) is not None:
            self.route = _pattern_of(handler, getattr(handler.application, "default_router", None))
        return self.route

    def forget_request(self) -> None:
        super().forget_request()
        self._handler = self._stream = None

    def header(self, name: str) -> str:
        return self.headers.get(name, "")

    def user_is_gone(self) -> bool:
        """Tornado does not read a socket, and so misses its end, while a message is handled."""
        stream = self._stream
        return stream is not None and (stream.closed() or peer_has_closed(stream.socket))


def _pattern_of(handler: Any, router: Any) -> str | None:
    """The regular expression of the rule that has led to this handler."""
    for rule in getattr(router, "rules", ()):
        leads_there = rule.target is type(handler) or hasattr(rule.target, "rules")
        if leads_there and rule.matcher.match(handler.request) is not None:
            if rule.target is type(handler) and hasattr(rule.matcher, "regex"):
                return str(rule.matcher.regex.pattern).removesuffix("$")
            if found := _pattern_of(handler, rule.target):
                return found
    return None


def hooks(get_pipeline: GetPipeline) -> Iterator[Hook]:
    for module, name, wrapper in (
        ("web", "RequestHandler._execute", functools.partial(_serve, get_pipeline)),
        ("web", "RequestHandler.flush", _on_flush),
        ("web", "RequestHandler._handle_request_exception", _on_exception),
        ("websocket", "WebSocketProtocol._run_callback", _on_callback),
        ("websocket", "WebSocketHandler.write_message", _on_send),
        ("websocket", "WebSocketHandler.on_ws_connection_close", _on_close),
    ):
        yield Hook(f"tornado.{module}", name, wrapper, optional=True, only_if=lambda _: True)


@guarded("starting a turn")
def _begin(get_pipeline: GetPipeline, handler: Any) -> HttpTurn | Socket:
    origin = _TornadoOrigin(get_pipeline, handler)
    watcher: HttpTurn | Socket
    if isinstance(handler, getattr(sys.modules.get("tornado.websocket"), "WebSocketHandler", ())):
        watcher = Socket(origin)
    else:
        watcher = HttpTurn(origin)
        watcher.read(handler.request.body)
    _watchers[id(handler)] = watcher
    return watcher


async def _serve(
    get_pipeline: GetPipeline, wrapped: Any, handler: Any, args: Any, kwargs: Any
) -> Any:
    if (watcher := _begin(get_pipeline, handler)) is None:
        return await wrapped(*args, **kwargs)
    before = current_listener.get()
    current_listener.set(watcher)
    try:
        return await wrapped(*args, **kwargs)
    finally:
        _watchers.pop(id(handler), None)
        if current_listener.get() is watcher:
            current_listener.set(before)
        watcher.handler_ended()


def _on_flush(wrapped: Any, handler: Any, args: Any, kwargs: Any) -> Any:
    turn = _watchers.get(id(handler))
    if not isinstance(turn, HttpTurn) or (write := _about_to_leave(turn, handler)) is None:
        return wrapped(*args, **kwargs)
    now = turn.before_write()
    result = wrapped(*args, **kwargs)
    is_last = bool(args[0] if args else kwargs.get("include_footers"))
    turn.wrote_body(now, write, is_last=is_last)
    if is_last:
        turn.completed(now)
    return result


@guarded("watching a response")
def _about_to_leave(turn: HttpTurn, handler: Any) -> bytes:
    """Tornado's own compression comes after this, and holds nothing back."""
    origin: Any = turn.origin
    if not origin.has_begun_response:
        origin.has_begun_response = True
        for name in ("content-type", "content-encoding"):
            origin.headers[name] = str(handler._headers.get(name, "")).lower()
        turn.note_status(handler.get_status())
    return b"".join(handler._write_buffer)


def _on_exception(wrapped: Any, handler: Any, args: Any, kwargs: Any) -> Any:
    # Tornado's own exceptions stand for a response, whose status is noted as it is written.
    watcher = _watchers.get(id(handler))
    if watcher is not None and args and not isinstance(args[0], _responses()):
        watcher.fail(error_type_of(args[0]))
    return wrapped(*args, **kwargs)


def _responses() -> tuple[type, ...]:
    web = sys.modules["tornado.web"]
    return web.HTTPError, web.Finish


def _on_callback(wrapped: Any, protocol: Any, args: Any, kwargs: Any) -> Any:
    socket = _watchers.get(id(protocol.handler))
    if not isinstance(socket, Socket) or len(args) != 2 or args[0] != protocol.handler.on_message:
        return wrapped(*args, **kwargs)
    socket.reading_ended()
    socket.message_arrived(args[1])
    try:
        return wrapped(*args, **kwargs)
    finally:
        socket.reading_began()


def _on_send(wrapped: Any, handler: Any, args: Any, kwargs: Any) -> Any:
    if not isinstance(socket := _watchers.get(id(handler)), Socket):
        return wrapped(*args, **kwargs)
    now = socket.before_write()
    result = wrapped(*args, **kwargs)
    socket.wrote(now, _as_sent(args[0] if args else kwargs.get("message")))
    return result


@guarded("watching a socket")
def _as_sent(message: Any) -> Any:
    return json.dumps(message) if isinstance(message, dict) else message


def _on_close(wrapped: Any, handler: Any, args: Any, kwargs: Any) -> Any:
    if (socket := _watchers.get(id(handler))) is not None:
        socket.user_left()
    return wrapped(*args, **kwargs)
