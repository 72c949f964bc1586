"""OpenAI's Responses API over a WebSocket. Each lane answers its requests in order."""

from collections import deque
from dataclasses import dataclass, field

from firsttoken import semconv
from firsttoken.dialects.conversations import Conversation, Response, Socket
from firsttoken.dialects.fields import Fields, count, fields, items, label, real_label, text
from firsttoken.dialects.openai_responses import read_responses_event
from firsttoken.facts import Reply

# A server that answers nothing must not make a session grow.
_MOST_KEPT = 256
# The messages that ask for no response, and the events that answer them, begin with these.
_COMMANDS = ("content_part_buffer.", "response.steer", "response.inject")


def pass_event(event: Fields, response: Response) -> None:
    """Gives a response its next event, and ends it if that is the last."""
    response.arrive(read_responses_event(event, response.reply))
    if _is_over(response.reply):
        response.end()


def _is_over(reply: Reply) -> bool:
    return reply.finished or reply.error is not None


@dataclass
class _Asked:
    """A request. One that only warms the server up has no response, and so no span."""

    response: Response | None = None
    commands_before: int = 0
    uses_buffers: bool = False

    def __post_init__(self) -> None:
        self.reply = Reply() if self.response is None else self.response.reply

    def read(self, event: Fields) -> None:
        if self.response is None:
            read_responses_event(event, self.reply)
        else:
            pass_event(event, self.response)


@dataclass
class _Lane:
    waiting: deque[_Asked] = field(default_factory=lambda: deque(maxlen=_MOST_KEPT))
    #: How many requests have been pushed out of `waiting`. They keep their place in the order.
    forgotten: int = 0
    running: _Asked | None = None
    #: The id of the response that ran last, if it failed. More of its events can follow.
    failed: str | None = None
    #: How many commands have been sent, and how many of them answered.
    commands: int = 0
    answers: int = 0
    #: The steers for which the server will begin a response by itself.
    steers: deque[str] = field(default_factory=lambda: deque(maxlen=_MOST_KEPT))

    def ask(self, response: Response | None, uses_buffers: bool) -> None:
        self.forgotten += len(self.waiting) == _MOST_KEPT
        self.waiting.append(_Asked(response, self.commands, uses_buffers))

    def take_request(self) -> _Asked:
        if self.forgotten:
            self.forgotten -= 1
            return _Asked()
        return self.waiting.popleft()

    def answer_command(self) -> None:
        self.answers = min(self.answers + 1, self.commands)

    def pass_to_running(self, event: Fields) -> None:
        if (running := self.running) is None:
            return
        running.read(event)
        if _is_over(reply := running.reply):
            self.running, self.failed = None, reply.id if reply.error else None
            # After a tool call, a steer's input joins the request that brings the result.
            if reply.error or reply.finish_reasons.get(0) == "tool_calls":
                self.steers.clear()

    def read_error(self, message: Fields) -> None:
        """An error names its lane, but not the message or the response that it is about."""
        error, status = fields(message.get("error")), count(message.get("status")) or 0
        is_in_stream = message.get("sequence_number") is not None or error.get("misalignment")
        is_of_buffer = not is_in_stream and _is_about_a_buffer(error)
        is_refusal = is_of_buffer or (not is_in_stream and 400 <= status < 500)
        first = self.waiting[0] if self.waiting else None
        command_is_oldest = self.answers < (first.commands_before if first else self.commands)
        if (is_refusal and command_is_oldest) or (
            is_of_buffer and not (first and first.uses_buffers)
        ):
            self.answer_command()
        elif first and (is_refusal or self.running is None):
            self.take_request().read(message)
        elif self.running and is_refusal and status == 400:
            # It may be about a message that the server could not read.
            if self.running.response is not None:
                self.running.response.suspect(error)
        else:
            self.pass_to_running(message)


class ResponsesConversation(Conversation):
    path = "/responses"
    telling_words = ("response.", "content_part_buffer.")
    request_words = ("response.create", *_COMMANDS)

    @staticmethod
    def opens_with(message: Fields) -> object:
        """Realtime and Live have `response.create` too, but with its settings one level down."""
        if (name := text(message.get("type"))) == "response.create":
            return message.keys() & {"model", "input", "previous_response_id"}
        return name.startswith("content_part_buffer.")

    def __init__(self, socket: Socket) -> None:
        super().__init__(socket)
        self._lanes: dict[str | None, _Lane] = {}

    def _lane(self, name: str | None) -> _Lane:
        if name not in (lanes := self._lanes):
            if len(lanes) >= _MOST_KEPT:
                idle = (key for key, lane in lanes.items() if not (lane.running or lane.waiting))
                del lanes[next(idle, next(iter(lanes)))]
            lanes[name] = _Lane()
        return lanes[name]

    def sent(self, message: Fields) -> None:
        name, lane = text(message.get("type")), self._lane(label(message.get("stream_id")))
        if name == "response.create":
            response = None if _only_warms_up(message) else self.socket.request(message)
            lane.ask(response, _uses_buffers(message))
        elif name.startswith(_COMMANDS):
            lane.commands += 1

    def received(self, message: Fields) -> None:
        name, lane = text(message.get("type")), self._lane(label(message.get("stream_id")))
        if name == "error":
            lane.read_error(message)
        elif name.startswith(_COMMANDS):
            self._read_answer(name, label(fields(message.get("steer")).get("id")), lane)
        elif name.startswith("response."):
            if (is_created := name == "response.created") or lane.running is None:
                self._start_running(is_created, fields(message.get("response")), lane)
            lane.pass_to_running(message)

    def closing(self) -> None:
        for lane in list(self._lanes.values()):
            if (running := lane.running) is not None and running.response is not None:
                running.response.settle_suspicion()

    def _read_answer(self, name: str, steer: str | None, lane: _Lane) -> None:
        if name == "response.steer.accepted":
            if steer and lane.running:
                lane.steers.append(steer)
        elif steer:  # It was accepted before, and has now failed or waits for a request.
            for each in self._lanes.values():
                if steer in each.steers:
                    each.steers.remove(steer)
            return
        # Only a buffer's command names a lane. The others are answered in their response's.
        (self._lane(None) if name.startswith("response.") else lane).answer_command()

    def _start_running(self, is_created: bool, named: Fields, lane: _Lane) -> None:
        key = real_label(named.get("id"))
        if (before := lane.running) is not None:
            if before.reply.id in (None, key):
                return
            if before.response is not None:
                before.response.settle_suspicion()
                before.response.end(semconv.OUTCOME_TRUNCATED)
        elif not is_created and lane.failed and key in (None, lane.failed):
            return
        if lane.waiting and not lane.steers:
            lane.running = lane.take_request()
        elif is_created:
            lane.running = _Asked(self.socket.begin(None, named))
            lane.steers.clear()


def _only_warms_up(request: Fields) -> bool:
    prewarm = fields(request.get("prompt_cache_options")).get("prewarm")
    return prewarm is True or request.get("generate") is False


def _uses_buffers(request: Fields) -> bool:
    parts = (p for item in items(request.get("input")) for p in items(fields(item).get("content")))
    return any(fields(part).get("type") == "content_part_buffer_reference" for part in parts)


def _is_about_a_buffer(error: Fields) -> bool:
    return (
        isinstance(error.get("details"), dict)
        or "buffer" in text(error.get("code"))
        or text(error.get("param")).partition(".")[0] in ("buffer_id", "content", "data")
    )
