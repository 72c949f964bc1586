"""A loopback HTTP server that plays scripted responses, with their pauses and faults."""

import contextlib
import json
import select
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PATIENCE = 20


@dataclass
class Pause:
    seconds: float


class Gate:
    """The server waits here until the test opens the gate, or ends."""

    def __init__(self):
        self.reached = threading.Event()
        self.opened = threading.Event()

    def open(self):
        self.opened.set()


class Cut:
    """The connection breaks in the middle of the body."""


@dataclass
class Hangup:
    """The server closes a WebSocket with this code."""

    code: int
    reason: str


@dataclass
class Response:
    """`body` holds bytes, each sent as one piece, and any of `Pause`, `Gate` and `Cut`."""

    body: list
    status: int = 200
    content_type: str = "text/event-stream"
    headers: dict = field(default_factory=dict)
    before_headers: Pause | Gate | None = None


def refusal(status, message="refused"):
    error = {
        "type": "error",
        "error": {"type": "api_error", "message": message},
        "message": message,
    }
    body = [json.dumps(error).encode()]
    return Response(body, status, "application/json", {"retry-after-ms": "1"})


@dataclass
class Received:
    method: str
    path: str
    headers: dict
    body: bytes


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.answer(Received(self.command, self.path, headers, body))
        self.server.connections.append(self.connection)
        self._wait(response.before_headers)
        self.send_response(response.status)
        for name, value in {"content-type": response.content_type, **response.headers}.items():
            self.send_header(name, value)
        self.send_header("transfer-encoding", "chunked")
        if not self.server.keeps_alive:
            self.send_header("connection", "close")
        self.end_headers()
        for step in response.body:
            if isinstance(step, Cut):
                return
            if not isinstance(step, bytes):
                self._wait(step)
            elif step:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(step), step))
        self.wfile.write(b"0\r\n\r\n")

    do_CONNECT = do_POST

    def do_GET(self):
        if self.headers.get("upgrade") != "websocket":
            return self.do_POST()
        from tests.support.upgrades import Upgraded

        self.close_connection = True
        socket = Upgraded(self.connection, self.requestline, self.headers)
        response = self.server.answer(Received(self.command, self.path, {}, socket.request()))
        self.server.connections.append(self.connection)
        self._wait(response.before_headers)
        for step in response.body:
            if isinstance(step, Cut):
                return None
            if isinstance(step, Hangup):
                return socket.close(step.code, step.reason)
            if isinstance(step, bytes):
                socket.send_events(step if response.status == 200 else b"data: " + step)
            else:
                self._wait(step)
        return socket.close()

    def _wait(self, step):
        if isinstance(step, Pause):
            time.sleep(step.seconds)
            self.server.pause_ends.append(time.perf_counter())
        elif isinstance(step, Gate):
            self.server.gates.append(step)
            step.reached.set()
            step.opened.wait(PATIENCE)

    def log_message(self, *_):
        pass


class ScriptedServer(ThreadingHTTPServer):
    """Answers with the queued responses in turn, and then with the last one again."""

    request_queue_size = 256
    keeps_alive = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.gates = []
        #: When each pause was over. A busy process stretches them.
        self.pause_ends = []
        self.connections = []
        self._responses = deque()
        self._last = refusal(400, "nothing was scripted")
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def queue(self, *responses):
        self._responses.extend(responses)

    def answer(self, request):
        self.requests.append(request)
        with contextlib.suppress(IndexError):
            self._last = self._responses.popleft()
        return self._last

    def connections_held(self):
        """How many connections, of those that the server waits on, the client has not closed."""
        waiting = [each for each in self.connections if each.fileno() >= 0]
        return len(waiting) - len(select.select(waiting, [], [], 0)[0])

    def __exit__(self, *_):
        for gate in self.gates:
            gate.open()
        self.shutdown()
        self.server_close()
