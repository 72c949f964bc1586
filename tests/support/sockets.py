"""A loopback WebSocket server that plays a script, and a clock that the script moves."""

import contextlib
import json
import socket
import sys
import threading
import time
from collections import deque

from websockets.asyncio.client import ClientConnection as AsyncConnection
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import ClientConnection
from websockets.sync.server import serve

from firsttoken.calls import event_loops
from firsttoken.timing import clock
from tests.support.server import PATIENCE, Pause

#: Steps of a script: wait for a message, break the connection, and close it in good order.
HEAR, DROP, CLOSE = object(), object(), object()


class SocketServer:
    """Each connection plays the next script. A dictionary or a string in it is a message.

    A number is the seconds that the next message takes on the scripted clock.
    """

    def __init__(self):
        self.heard, self.delays, self._scripts = [], deque(), deque()
        self._server = serve(self._play, "127.0.0.1", 0, compression=None)
        self.port = self._server.socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def queue(self, *script):
        self._scripts.append(script)

    def _play(self, connection):
        delay = 0.0
        with contextlib.suppress(ConnectionClosed):
            for step in self._scripts.popleft():
                if step is HEAR:
                    self.heard.append(connection.recv(PATIENCE))
                elif step is DROP:
                    connection.socket.shutdown(socket.SHUT_RDWR)
                elif step is CLOSE:
                    connection.close()
                elif isinstance(step, Pause):
                    time.sleep(step.seconds)
                elif isinstance(step, (int, float)):
                    delay = step
                else:
                    self.delays.append(delay)
                    connection.send(step if isinstance(step, str) else json.dumps(step))
                    delay = 0.0
            self.heard.extend(connection)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()


class ScriptedClock:
    """Stands still, except while a client waits for a message and when a test moves it."""

    def __init__(self, server, monkeypatch):
        self.now = 100.0
        recv = ClientConnection.recv

        def arrived(message):
            self.now += server.delays.popleft()
            return message

        monkeypatch.setattr(ClientConnection, "recv", lambda *a, **k: arrived(recv(*a, **k)))
        for owner, name in _async_reads():

            async def receive(*args, original=getattr(owner, name), **kwargs):  # noqa: B008
                return arrived(await original(*args, **kwargs))

            monkeypatch.setattr(owner, name, receive)
        monkeypatch.setattr(clock, "now", lambda: self.now)
        # A clock that jumps would pass for a blocked event loop.
        monkeypatch.setattr(event_loops, "_SHORTEST_BLOCK_SECONDS", float("inf"))


def _async_reads():
    yield AsyncConnection, "recv"
    if legacy := sys.modules.get("websockets.legacy.protocol"):
        yield legacy.WebSocketCommonProtocol, "recv"
    if aiohttp := sys.modules.get("aiohttp"):
        yield aiohttp.ClientWebSocketResponse, "receive"


def figures(span, *names):
    """Our attributes of these names, with times rounded."""
    values = (span.attributes.get(f"firsttoken.{name}") for name in names)
    return tuple(round(value, 6) if isinstance(value, float) else value for value in values)


def summary(telemetry):
    """For each response in the order of ending: what it is timed from, its wait and its outcome."""
    return [
        figures(span, "timed_from", "time_to_first_token", "outcome") for span in telemetry.streams
    ]
