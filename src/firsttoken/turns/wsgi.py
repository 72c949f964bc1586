"""Stands between a WSGI server and its application, and passes every write on as it is."""

import contextlib
import socket
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from firsttoken.calls.listeners import current_listener
from firsttoken.facts import error_type_of
from firsttoken.guard import raise_if_interruption
from firsttoken.turns.origins import GetPipeline, Origin
from firsttoken.turns.routes import route_in_environ
from firsttoken.turns.served import served_origin
from firsttoken.turns.stand_ins import StandIn
from firsttoken.turns.turn import Turn

Application = Callable[[Any, Any], Iterable[bytes]]

_TCP_ESTABLISHED = b"\x01"


class _WsgiOrigin(Origin):
    headers: Any = ()

    def __init__(self, get_pipeline: GetPipeline, environ: Any) -> None:
        super().__init__(get_pipeline)
        self._environ = environ
        self.method = environ.get("REQUEST_METHOD", "")

    def find_route(self) -> str | None:
        self.route = self.route or route_in_environ(self._environ) or self.route_of_server_span()
        return self.route

    def header(self, name: str) -> str:
        pairs = self.headers if isinstance(self.headers, (list, tuple)) else ()
        return str(next((value for key, value in pairs if key.lower() == name), "")).lower()

    def user_is_gone(self) -> bool:
        """The first write to a closed connection succeeds, so Linux is asked for its state."""
        connection = self._environ.get("gunicorn.socket") or self._environ.get("werkzeug.socket")
        if sys.platform != "linux" or connection is None:
            return False
        try:
            state = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)
        except OSError:  # It is a Unix socket.
            raise_if_interruption()
            return False
        return bool(state != _TCP_ESTABLISHED)


class _Request(Turn):
    def __init__(self, origin: _WsgiOrigin, start_response: Any) -> None:
        super().__init__(origin)
        self._response, self._start_response = origin, start_response

    def start_response(self, status: str, headers: Any, *args: Any, **kwargs: Any) -> Any:
        self._write = self._start_response(status, headers, *args, **kwargs)
        self._response.headers = headers
        self._response.find_route()  # Flask forgets it before the body is read.
        if status[:1] in "45" and status[:3].isdigit():
            self.note_status(int(status[:3]))
        return self._write and _Write(self._write, self)

    def write(self, data: bytes) -> Any:
        now = self.before_write()
        try:
            result = self._write(data)
        except OSError:
            self.user_left()
            raise
        self.wrote(now, data)
        return result

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        """Run the application's code with this turn current. The server's own runs without it."""
        token = current_listener.set(self)
        try:
            return function(*args)
        except BaseException as error:
            if not isinstance(error, StopIteration):
                self.fail(error_type_of(error))
            self.end()
            raise
        finally:
            current_listener.reset(token)


class _StartResponse(StandIn):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._watcher.start_response(*args, **kwargs)


class _Write(StandIn):
    def __call__(self, data: bytes) -> Any:
        return self._watcher.write(data)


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
        if not request.has_ended and not request.origin.header("content-length"):
            request.user_left()
        with contextlib.ExitStack() as afterwards:
            afterwards.callback(request.end)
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
        request.wrote(request.before_write(), piece)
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
    get_pipeline: GetPipeline, application: Application, environ: Any, start_response: Any
) -> Any:
    if served_origin() is not None:
        return application(environ, start_response)
    request = _Request(_WsgiOrigin(get_pipeline, environ), start_response)
    body = request.run(application, environ, _StartResponse(start_response, request))
    if type(body) in (list, tuple) or _is_djangos_whole_response(body):
        for piece in body if request.has_streams else ():
            request.wrote(request.before_write(), piece)
    elif hasattr(body, "__iter__") and not _is_file(body, environ.get("wsgi.file_wrapper")):
        return _watched(request, body)
    request.end()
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
