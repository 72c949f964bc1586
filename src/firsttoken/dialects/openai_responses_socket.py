"""OpenAI's Responses API over a WebSocket. Each lane answers its requests in order."""

from firsttoken.dialects.conversations import Conversation, Response, Socket
from firsttoken.dialects.fields import Fields, count, fields, label, text
from firsttoken.dialects.openai_responses import read_responses_event
from firsttoken.facts import Reply

_MOST_WAITING = 256


def pass_event(event: Fields, response: Response) -> None:
    """Gives a response its next event, and ends it if that is the last."""
    response.arrive(read_responses_event(event, response.reply))
    if _is_over(response.reply):
        response.end()


def _is_over(reply: Reply) -> bool:
    return reply.finished or reply.error is not None


class ResponsesConversation(Conversation):
    def __init__(self, socket: Socket) -> None:
        super().__init__(socket)
        #: Each request with its lane. One that only warms the server up has no response.
        self._waiting: list[tuple[str | None, Response | None]] = []
        self._running: dict[str | None, Response | None] = {}
        self._last_failed: str | None = None

    def sent(self, message: Fields) -> None:
        if message.get("type") == "response.create":
            response = None if message.get("generate") is False else self.socket.request(message)
            self._waiting.append((label(message.get("stream_id")), response))
            del self._waiting[:-_MOST_WAITING]

    def received(self, message: Fields) -> None:
        name, lane = text(message.get("type")), label(message.get("stream_id"))
        if name == "error":
            self._read_error(message, lane)
        elif name.startswith("response.") and not name.startswith("response.steer."):
            if lane not in self._running and not self._start_running(message, lane):
                return
            if (response := self._running[lane]) is not None:
                pass_event(message, response)
                is_over = _is_over(response.reply)
            else:
                read_responses_event(message, unwatched := Reply())
                is_over = _is_over(unwatched)
            if is_over:
                del self._running[lane]

    def _start_running(self, message: Fields, lane: str | None) -> bool:
        named = fields(message.get("response"))
        if self._last_failed is not None and named.get("id") == self._last_failed:
            return False  # `response.failed` can follow the error that has ended it.
        if (index := self._next_in(lane)) is not None:
            self._running[lane] = self._waiting.pop(index)[1]
        elif message.get("type") == "response.created":  # As after steering
            self._running[lane] = self.socket.begin(None, named)
        return lane in self._running

    def _next_in(self, lane: str | None) -> int | None:
        return next((i for i, (its, _) in enumerate(self._waiting) if its == lane), None)

    def _read_error(self, message: Fields, lane: str | None) -> None:
        error = fields(message.get("error"))
        if isinstance(error.get("details"), dict) or "buffer" in text(error.get("code")):
            return  # It answers a command for a content buffer.
        # A command that is refused does not stop the response that is running.
        is_refusal = count(message.get("status")) == 400 and message.get("sequence_number") is None
        if lane in self._running and not is_refusal:
            response = self._running.pop(lane)
        elif (index := self._next_in(lane)) is not None:
            response = self._waiting.pop(index)[1]
        else:
            return
        if response is not None:
            self._last_failed = response.reply.id
            pass_event(message, response)
