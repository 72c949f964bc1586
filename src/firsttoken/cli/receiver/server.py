"""Takes OTLP over HTTP, and appends its spans to a trace file before it answers."""

import contextlib
import socket
import socketserver
import sys
import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from google.protobuf import json_format  # type: ignore[import-untyped]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]

from firsttoken.cli.receiver import bodies, spans
from firsttoken.cli.receiver.bodies import Refusal
from firsttoken.distro.trace_file import append_line

_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
_TRACES = "/v1/traces"
# A service sends these to the same endpoint, and would log an error for each refusal.
_DROPPED = ("/v1/metrics", "/v1/logs", "/v1development/profiles")
_LINGER_SECONDS = 2


class Receiver(socketserver.ThreadingTCPServer):
    allow_reuse_address = sys.platform != "win32"  # There it would share a port that is taken.
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, host: str, port: int, path: str, tell: Callable[[str], None]) -> None:
        """`tell` is given the cause of each refusal."""
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.tell = tell
        self.spans = 0
        self._path = path
        self._is_taking = True
        # One request is decoded at a time, which bounds the memory that takes.
        self._taking = threading.Lock()
        super().__init__((host, port), _Handler)

    def take(self, body: bytes, *, is_json: bool) -> None:
        """All of a request's spans or none, so that sending it again doubles nothing."""
        with self._taking:
            if not self._is_taking:
                raise Refusal("the capture has ended", HTTPStatus.SERVICE_UNAVAILABLE)
            request = spans.from_json(body) if is_json else spans.from_protobuf(body)
            if count := spans.count(request):
                try:
                    append_line(self._path, spans.as_lines(request))
                except OSError as error:
                    message = f"the trace file cannot be written: {error.strerror}"
                    raise Refusal(message, HTTPStatus.SERVICE_UNAVAILABLE) from None
                self.spans += count

    def server_close(self) -> None:
        """Waits for a write that is under way, and not for connections that are idle."""
        self._is_taking = False
        super().server_close()
        with self._taking:
            pass


class _Handler(BaseHTTPRequestHandler):
    server: Receiver
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 120

    def handle(self) -> None:
        with contextlib.suppress(OSError):  # The sender has gone.
            super().handle()

    def do_POST(self) -> None:
        try:
            body = bodies.read(self.headers, self.rfile)
            path, kind = self.path.partition("?")[0], self.headers.get_content_type()
            if path != _TRACES and path not in _DROPPED:
                raise Refusal(f"spans go to {_TRACES}", HTTPStatus.NOT_FOUND)
            if kind not in (_JSON, _PROTOBUF):
                message = f"the content type must be {_PROTOBUF} or {_JSON}"
                raise Refusal(message, HTTPStatus.UNSUPPORTED_MEDIA_TYPE)
            if path == _TRACES:
                self.server.take(bodies.expand(self.headers, body), is_json=kind == _JSON)
        except Refusal as refusal:
            self._refuse(refusal)
        else:
            self._answer(HTTPStatus.OK, Status())  # Every empty message is encoded alike.

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        """For what the standard library turns down before `do_POST`."""
        if code == HTTPStatus.NOT_IMPLEMENTED:
            self._refuse(Refusal("OTLP is sent with POST", HTTPStatus.METHOD_NOT_ALLOWED))
        else:
            self.request_version = self.protocol_version
            self._refuse(Refusal("it is not plain HTTP/1.1: gRPC and TLS are not spoken here"))

    def _refuse(self, refusal: Refusal) -> None:
        self.server.tell(str(refusal))
        self._answer(refusal.status, Status(message=ascii(str(refusal))[1:-1]))
        # To close with some of the request unread would reset the connection, and lose the answer.
        self.connection.shutdown(socket.SHUT_WR)
        self.connection.settimeout(_LINGER_SECONDS)
        deadline = time.monotonic() + _LINGER_SECONDS
        while time.monotonic() < deadline and self.connection.recv(1 << 16):
            pass

    def _answer(self, status: HTTPStatus, message: Status) -> None:
        is_json = hasattr(self, "headers") and self.headers.get_content_type() == _JSON
        body = (
            json_format.MessageToJson(message).encode() if is_json else message.SerializeToString()
        )
        self.send_response(status)
        self.send_header("Content-Type", _JSON if is_json else _PROTOBUF)
        self.send_header("Content-Length", str(len(body)))
        if status is HTTPStatus.METHOD_NOT_ALLOWED:
            self.send_header("Allow", "POST")
        if status is not HTTPStatus.OK:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
