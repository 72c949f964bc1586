"""The turns of one WebSocket: a model call belongs to the last message before it."""

import math
from typing import TYPE_CHECKING, Any

from firsttoken.guard import guarded
from firsttoken.turns.delivery import is_keep_alive
from firsttoken.turns.model_calls import ModelCall, StreamedCall
from firsttoken.turns.origins import Origin
from firsttoken.turns.turn import Turn

if TYPE_CHECKING:
    from firsttoken.calls.call import Call

#: Once a turn's calls have ended, a longer silence than this is the end of its answer.
_LONGEST_PAUSE_SECONDS = 1.0
_MOST_OPEN_TURNS = 64
_PONGS = ("3", "pong", "ping")  # The first is Socket.IO's.


class Socket:
    def __init__(self, origin: Origin, receive: Any, send: Any) -> None:
        self.origin, self._receive, self._send = origin, receive, send
        self.has_ended = self._has_hung_up = False
        #: The last is that of the latest message. The first may greet a user who has said nothing.
        self._turns = [Turn(origin)]

    def call_started(self, call: "Call") -> StreamedCall | None:
        return self._turns[-1].call_started(call)

    def plain_call_started(self, operation: str, model: str | None) -> ModelCall | None:
        return self._turns[-1].plain_call_started(operation, model)

    def mark_first_word(self) -> None:
        if turn := next((turn for turn in reversed(self._turns) if turn.has_streams), None):
            turn.mark_first_word()

    async def receive(self) -> Any:
        message = await self._receive()
        if message.get("type") == "websocket.receive":
            self._on_message(message.get("text") or message.get("bytes") or "")
        elif message.get("type") == "websocket.disconnect":
            self._on_hang_up()
        return message

    async def send(self, message: Any) -> Any:
        turns = self._turns
        now = turns[-1].before_write()
        try:
            result = await self._send(message)
        except OSError:
            self._on_hang_up()
            raise
        if message.get("type") == "websocket.send":
            for turn in turns:
                pause = math.inf if turn.has_open_calls else _LONGEST_PAUSE_SECONDS
                turn.wrote(now, message.get("text") or message.get("bytes"), pause)
        return result

    @guarded("watching a socket")
    def _on_message(self, message: bytes | str) -> None:
        if message in _PONGS or (message and is_keep_alive(message)):
            return
        going_on = [turn for turn in self._turns if turn.has_open_calls][-_MOST_OPEN_TURNS:]
        over = [turn for turn in self._turns if turn not in going_on]
        self._turns = [*going_on, Turn(self.origin)]
        for turn in over:
            turn.end()

    def _on_hang_up(self) -> None:
        self._has_hung_up = True
        for turn in self._turns:
            turn.connection_closed()

    def fail(self, error_type: str) -> None:
        if not self._has_hung_up:  # Frameworks tell of a hang-up by raising.
            self._turns[-1].fail(error_type)

    def end(self) -> None:
        self.has_ended = True
        for turn in self._turns:
            turn.end()
