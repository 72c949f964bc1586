"""Plays the script of an event stream on a WebSocket, each event as one message."""

import json

from websockets.frames import Opcode
from websockets.server import ServerProtocol

from tests.support.voice_wires import live_session


def _greeting(message):
    """The answer to a message that starts a session, in Gemini's Live API or OpenAI's."""
    if "setup" in message:
        return {"setupComplete": {}}
    if message.get("type") == "session.start":
        session = live_session(**message["session"])
        return {"type": "session.started", "event_id": "event-0", "session": session}
    return None


class Upgraded:
    """The server's side of a connection whose request has been read already."""

    def __init__(self, connection, request_line, headers):
        self._connection, self._protocol = connection, ServerProtocol()
        lines = [request_line, *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        self._protocol.receive_data("\r\n".join(lines).encode())
        (request,) = self._protocol.events_received()
        self._protocol.send_response(self._protocol.accept(request))
        self._flush()

    def _flush(self):
        self._connection.sendall(b"".join(self._protocol.data_to_send()))

    def receive(self):
        """The next message; None once the client has closed."""
        while data := self._connection.recv(2**16):
            self._protocol.receive_data(data)
            self._flush()
            for frame in self._protocol.events_received():
                return bytes(frame.data) if frame.opcode is Opcode.TEXT else None
        return None

    def request(self):
        """All that the client sends, up to the message that asks for a response."""
        first = self.receive()
        if not (greeting := first and _greeting(json.loads(first))):
            return first
        self.send_events(b"data: " + json.dumps(greeting).encode())
        return first + (self.receive() or b"")

    def send_events(self, piece):
        for line in piece.splitlines():
            if line.startswith(b"data: "):
                self._protocol.send_text(line.removeprefix(b"data: "))
        self._flush()

    def close(self, code=1000, reason=""):
        self._protocol.send_close(code, reason)
        self._flush()
        self.receive()
