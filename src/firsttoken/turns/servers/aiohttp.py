"""aiohttp's server and its WebSockets."""

import functools
import json
from collections.abc import Iterator
from typing import Any

from firsttoken.calls.listeners import current_listener
from firsttoken.facts import error_type_of
from firsttoken.guard import guarded
from firsttoken.patching.hooks import Hook
from firsttoken.turns.http_turns import HttpTurn
from firsttoken.turns.origins import GetPipeline, Origin
from firsttoken.turns.sockets import Socket

_TEXT, _BINARY = 1, 2
#: Close, closing, closed and error.
_ENDS_OF_A_SOCKET = (8, 0x100, 0x101, 0x102)

#: By the `id` of the request's writer, which its response and its clones share.
_watchers: dict[int, Any] = {}


class _AiohttpOrigin(Origin):
    may_answer_elsewhere = True
    headers: Any = None
    #: The server compresses what is written, and gives it up only when it has enough.
    compresses = False

    def __init__(self, get_pipeline: GetPipeline, request: Any) -> None:
        super().__init__(get_pipeline)
        self._request, self.method = request, request.method
        self.address = request.rel_url.raw_path, request.rel_url.raw_query_string

    def find_route(self) -> str | None:
        if self.route is None:
            matched = getattr(getattr(self._request, "_match_info", None), "route", None)
            self.route = getattr(getattr(matched, "resource", None), "canonical", None)
        return self.route

    def forget_request(self) -> None:
        super().forget_request()
        self._request = None

    def header(self, name: str) -> str:
        is_hidden = self.headers is None or (self.compresses and name == "content-encoding")
        return "" if is_hidden else str(self.headers.get(name, "")).lower()

    def user_is_gone(self) -> bool:
        if (request := self._request) is None:
            return False
        return request.transport is None or bool(request.transport.is_closing())

    def is_buffered(self) -> bool:
        return self.compresses


def hooks(get_pipeline: GetPipeline) -> Iterator[Hook]:
    for module, name, wrapper in (
        ("web_protocol", "RequestHandler._handle_request", functools.partial(_serve, get_pipeline)),
        ("web_request", "BaseRequest.read", _on_read),
        ("web_request", "BaseRequest.post", _on_form),
        ("web_response", "StreamResponse.write", functools.partial(_on_write, False)),
        ("web_response", "StreamResponse.write_eof", functools.partial(_on_write, True)),
        ("web_ws", "WebSocketResponse.receive", _on_receive),
        ("web_ws", "WebSocketResponse.send_str", _on_send),
        ("web_ws", "WebSocketResponse.send_bytes", _on_send),
        ("web_ws", "WebSocketResponse.send_frame", _on_send),
    ):
        yield Hook(f"aiohttp.{module}", name, wrapper, optional=True, only_if=lambda _: True)


@guarded("starting a turn")
def _begin(get_pipeline: GetPipeline, request: Any) -> HttpTurn | Socket:
    origin = _AiohttpOrigin(get_pipeline, request)
    is_socket = request.headers.get("upgrade", "").lower() == "websocket"
    watcher = _watchers[id(request.writer)] = Socket(origin) if is_socket else HttpTurn(origin)
    return watcher


async def _serve(get_pipeline: GetPipeline, wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    if len(args) != 3 or (watcher := _begin(get_pipeline, args[0])) is None:
        return await wrapped(*args, **kwargs)
    request, start_time, handler = args

    async def handle(request: Any) -> Any:
        try:
            return await handler(request)
        except BaseException as error:
            if not hasattr(error, "status_code"):  # Otherwise it is a response, such as a redirect.
                watcher.fail(error_type_of(error))
            raise

    key, before = id(request.writer), current_listener.get()
    current_listener.set(watcher)
    try:
        return await wrapped(request, start_time, handle, **kwargs)
    finally:
        _watchers.pop(key, None)
        if current_listener.get() is watcher:
            current_listener.set(before)
        watcher.handler_ended()


def _watcher_of(request_or_response: Any) -> Any:
    return _watchers.get(id(getattr(request_or_response, "_payload_writer", None)))


async def _on_read(wrapped: Any, request: Any, args: Any, kwargs: Any) -> Any:
    is_first = getattr(request, "_read_bytes", b"") is None
    body = await wrapped(*args, **kwargs)
    if is_first and isinstance(turn := _watcher_of(request), HttpTurn):
        turn.read(body)
    return body


async def _on_form(wrapped: Any, request: Any, args: Any, kwargs: Any) -> Any:
    is_first = getattr(request, "_post", ()) is None
    form = await wrapped(*args, **kwargs)
    # A form of several parts does not pass through `read`.
    is_unread = is_first and getattr(request, "_read_bytes", b"") is None
    if is_unread and isinstance(turn := _watcher_of(request), HttpTurn):
        turn.read(json.dumps([value for value in form.values() if isinstance(value, str)]))
    return form


async def _on_write(is_last: bool, wrapped: Any, response: Any, args: Any, kwargs: Any) -> Any:
    if not isinstance(turn := _watcher_of(response), HttpTurn):
        return await wrapped(*args, **kwargs)
    _note_response(turn, response)
    now = turn.before_write()
    try:
        result = await wrapped(*args, **kwargs)
    except OSError:
        turn.user_left()
        raise
    turn.wrote_body(now, args[0] if args else kwargs.get("data"), is_last=is_last)
    if is_last:
        turn.completed(now)
    return result


@guarded("watching a response")
def _note_response(turn: HttpTurn, response: Any) -> None:
    origin: Any = turn.origin
    if not origin.has_begun_response:
        origin.has_begun_response, origin.headers = True, response.headers
        origin.compresses = getattr(response._payload_writer, "_compress", None) is not None
        turn.note_status(response.status)


async def _on_receive(wrapped: Any, response: Any, args: Any, kwargs: Any) -> Any:
    if not isinstance(socket := _watcher_of(response), Socket):
        return await wrapped(*args, **kwargs)
    socket.reading_began()
    try:
        message = await wrapped(*args, **kwargs)
    finally:
        socket.reading_ended()
    if message.type in (_TEXT, _BINARY):
        socket.message_arrived(message.data)
    elif message.type in _ENDS_OF_A_SOCKET:
        socket.user_left()
    return message


async def _on_send(wrapped: Any, response: Any, args: Any, kwargs: Any) -> Any:
    if not isinstance(socket := _watcher_of(response), Socket):
        return await wrapped(*args, **kwargs)
    now = socket.before_write()
    try:
        result = await wrapped(*args, **kwargs)
    except OSError:
        socket.user_left()
        raise
    socket.wrote(now, args[0] if args else kwargs.get("data", kwargs.get("message")))
    return result
