"""Plays the script of an event stream on a WebSocket, each event as one message."""

from websockets.frames import Opcode
from websockets.server import ServerProtocol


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

    def send_events(self, piece):
        for line in piece.splitlines():
            if line.startswith(b"data: "):
                self._protocol.send_text(line.removeprefix(b"data: "))
        self._flush()

    def close(self):
        self._protocol.send_close(1000)
        self._flush()
        self.receive()
