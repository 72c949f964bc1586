"""Stands between a WSGI server and its application, and passes every write on as it is."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import wrapt

from firsttoken.calls.listeners import current_listener
from firsttoken.facts import error_type_of
from firsttoken.guard import report_fault
from firsttoken.turns.http_turns import HttpTurn
from firsttoken.turns.origins import GetPipeline, Origin, peer_has_closed
from firsttoken.turns.search import held_writes
from firsttoken.turns.servers import wsgi_sockets
from firsttoken.turns.servers.routes import route_in_environ
from firsttoken.turns.servers.served import served_origin
from firsttoken.turns.servers.stand_ins import StandIn

Application = Callable[[Any, Any], Iterable[bytes]]

#: The adapters for AWS Lambda put these in the environment. They return the body when it is whole.
_KEYS_OF_COLLECTING_ADAPTERS = (
    *("apig_wsgi.full_event", "awsgi.event", "serverless.event", "lambda.event"),
)
_READING_METHODS = ("read", "read1", "readline", "readinto")
_FORGOTTEN: dict[str, Any] = {}


class _WsgiOrigin(Origin):
    may_answer_elsewhere = True
    headers: Any = ()

    def __init__(self, get_pipeline: GetPipeline, environ: Any) -> None:
        super().__init__(get_pipeline)
        self._environ = environ
        self.method = environ.get("REQUEST_METHOD", "")
        self.address = environ.get("PATH_INFO"), environ.get("QUERY_STRING")

    def find_route(self) -> str | None:
        self.route = self.route or route_in_environ(self._environ) or self.route_of_server_span()
        return self.route

    def forget_request(self) -> None:
        super().forget_request()
        self._environ = _FORGOTTEN

    def header(self, name: str) -> str:
        pairs = self.headers if isinstance(self.headers, (list, tuple)) else ()
        return str(next((value for key, value in pairs if key.lower() == name), "")).lower()

    def user_is_gone(self) -> bool:
        environ = self._environ
        return peer_has_closed(environ.get("gunicorn.socket") or environ.get("werkzeug.socket"))

    def is_buffered(self) -> bool:
        return any(map(self._environ.__contains__, _KEYS_OF_COLLECTING_ADAPTERS))


class _Input(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """Shows us the request's body as the program reads it."""

    def __init__(self, stream: Any, note: Callable[[object], None]) -> None:
        super().__init__(stream)
        self._self_note = note

    def __getattr__(self, name: str) -> Any:
        method = getattr(self.__wrapped__, name)
        if name not in _READING_METHODS:
            return method

        def read(*args: Any, **kwargs: Any) -> Any:
            result = method(*args, **kwargs)
            is_count = name == "readinto" and result and args
            self._self_note(bytes(memoryview(args[0])[:result]) if is_count else result)
            return result

        return read

    def __iter__(self) -> Any:
        return iter(self.__wrapped__)

    def __next__(self) -> Any:
        return next(self.__wrapped__)


class _Request(HttpTurn):
    def __init__(self, origin: _WsgiOrigin, environ: Any) -> None:
        super().__init__(origin)
        self._response = origin
        has_body = environ.get("CONTENT_LENGTH") not in (None, "", "0")
        if (has_body or "HTTP_TRANSFER_ENCODING" in environ) and "wsgi.input" in environ:
            environ["wsgi.input"] = _Input(environ["wsgi.input"], self.read)

    def response_began(self, status: str, headers: Any) -> None:
        self._response.headers, self._response.has_begun_response = headers, True
        self._response.find_route()  # Flask forgets it before the body is read.
        if status[:1] in "45" and status[:3].isdigit():
            self.note_status(int(status[:3]))

    def gave(self, piece: bytes) -> None:
        """The server is given this piece of the body now."""
        if (note_write := self.after_search) is None:
            self.wrote_body(self.before_write(), piece)
            return
        try:
            note_write(piece)
        except Exception:
            report_fault("watching a response")

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        """Run the application's code with this turn current. The server's own runs without it."""
        token = current_listener.set(self)
        try:
            return function(*args)
        except BaseException as error:
            if not isinstance(error, StopIteration) and self.origin.is_open:
                self.fail(error_type_of(error))
            self.handler_ended()
            raise
        finally:
            current_listener.reset(token)


class _StartResponse(StandIn):
    def __call__(self, status: str, headers: Any, *args: Any, **kwargs: Any) -> Any:
        write = self._real(status, headers, *args, **kwargs)
        self._watcher.response_began(status, headers)
        return write and _Write(write, self._watcher)


class _Write(StandIn):
    def __call__(self, data: bytes) -> Any:
        now = self._watcher.before_write()
        try:
            result = self._real(data)
        except OSError:
            self._watcher.user_left()
            raise
        self._watcher.wrote_body(now, data)
        return result


class _Body:
    """For a body that gives an iterator, perhaps a new one each time that it is asked."""

    def __init__(self, request: _Request, body: Any) -> None:
        self._request, self._body = request, body

    def __iter__(self) -> Iterator[bytes]:
        pieces = self._request.run(iter, self._body)
        if pieces is self._body and isinstance(self, _Pieces):
            return self
        return _Pieces(self._request, pieces)

    def close(self) -> None:
        request = self._request
        # A server may stop reading once it has sent the stated length.
        if not request.has_responded and not request.origin.header("content-length"):
            request.user_left()
        with contextlib.ExitStack() as afterwards:
            afterwards.callback(request.handler_ended)
            if hasattr(self._body, "close"):
                request.run(self._body.close)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("_body"), name)


class _Pieces(_Body):
    """For an iterator."""

    def __iter__(self) -> Iterator[bytes]:
        return super().__iter__() if hasattr(self._body, "__iter__") else self

    def __next__(self) -> bytes:
        request = self._request
        piece: bytes = request.run(next, self._body)
        request.gave(piece)
        return piece


class _SizedBody(_Body):
    def __len__(self) -> int:
        return len(self._body)


class _SizedPieces(_Pieces, _SizedBody):
    pass


def _watched(request: _Request, body: Any) -> _Body:
    if hasattr(body, "__len__"):
        return (_SizedPieces if hasattr(body, "__next__") else _SizedBody)(request, body)
    return (_Pieces if hasattr(body, "__next__") else _Body)(request, body)


def serve(
    get_pipeline: GetPipeline,
    application: Application,
    environ: Any,
    start_response: Any,
    is_server: bool = False,
) -> Any:
    """Unless this `is_server`, the request may have passed us further out."""
    if not is_server and served_origin() is not None:
        return application(environ, start_response)
    origin = _WsgiOrigin(get_pipeline, environ)
    if "HTTP_SEC_WEBSOCKET_KEY" in environ:
        return wsgi_sockets.serve(origin, application, environ, start_response)
    request = _Request(origin, environ)
    body = request.run(application, environ, _StartResponse(start_response, request))
    if type(body) in (list, tuple) or _is_djangos_whole_response(body):
        pieces = list(body) if request.has_streams or held_writes.searches else ()
        for piece in pieces:
            request.wrote_body(request.before_write(), piece, is_last=len(pieces) == 1)
    elif hasattr(body, "__iter__") and not _is_file(body, environ.get("wsgi.file_wrapper")):
        return _watched(request, body)
    request.handler_ended()
    return body


def _is_djangos_whole_response(body: object) -> bool:
    """Such a response is read from a list, so reading it here changes nothing."""
    django = sys.modules.get("django.http.response")
    reads_its_list = getattr(getattr(django, "HttpResponse", None), "__iter__", False)
    return getattr(type(body), "__iter__", None) is reads_its_list


def _is_file(body: object, file_wrapper: object) -> bool:
    """A server sends a file in a faster way only if it gets its own object back."""
    if isinstance(file_wrapper, type):
        return isinstance(body, file_wrapper)
    return file_wrapper is not None and hasattr(body, "fileno")  # uWSGI's gives the file itself.
