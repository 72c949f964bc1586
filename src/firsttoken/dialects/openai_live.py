"""OpenAI's Live API, in which both sides may speak at once and no event marks a response.

Its audio runs on through silence, so only the transcripts tell when somebody speaks. Each fragment
has its place on the session's own timeline, in milliseconds.
"""

from collections import deque

from firsttoken import semconv
from firsttoken.dialects.conversations import Conversation, Moment, Response, Socket
from firsttoken.dialects.fields import Fields, count, fields, label, real_label, text
from firsttoken.dialects.openai_responses_socket import pass_event
from firsttoken.timing.output import Output

# The SDK's own transcript grouper divides turns by these two.
_SILENCE_MS = 2000
_TURN_SEPARATION_MS = 500
_MOST_UTTERANCES = 8


class LiveConversation(Conversation):
    request_words = ("response.create", "session.commentary.append")

    def __init__(self, socket: Socket) -> None:
        super().__init__(socket)
        self._speaking: Response | None = None
        self._spoke_from = self._spoke_until = -1
        #: Where each of the user's latest utterances starts and ends.
        self._utterances: deque[tuple[int, int]] = deque(maxlen=_MOST_UTTERANCES)
        self._asked_to_speak: Moment | None = None
        self._asked_back_end: Moment | None = None
        self._delegated: dict[str | None, Response] = {}

    def sent(self, message: Fields) -> None:
        if message.get("type") == "response.create":
            self._asked_back_end = self.socket.moment(semconv.FROM_REQUEST)
        elif message.get("type") == "session.commentary.append" and self._speaking is None:
            self._asked_to_speak = self._asked_to_speak or self.socket.moment(semconv.FROM_REQUEST)

    def received(self, message: Fields) -> None:
        name = message.get("type")
        start, end = count(message.get("start_ms")), count(message.get("end_ms"))
        words = text(message.get("delta"))
        if name == "session.started":
            self.socket.model = real_label(fields(message.get("session")).get("model"))
        elif name == "response.event":
            self._read_back_end(label(message.get("delegation_id")), fields(message.get("event")))
        elif name == "session.delegation.created":
            self._asked_back_end = None
        elif name == "error":
            self._asked_back_end = self._asked_to_speak = None  # Either may have been refused.
        elif start is None or end is None or not words or words.isspace():
            return
        elif name == "session.input_transcript.delta":
            self._read_user(start, end)
        elif name == "session.output_transcript.delta":
            self._read_model(start, end, words)

    @property
    def _user_spoke_until(self) -> int:
        return self._utterances[-1][1] if self._utterances else -1

    def _read_user(self, start: int, end: int) -> None:
        self._asked_to_speak = None
        if self._speaking is not None and start < self._spoke_from:
            self._speaking.forget_start()  # The user's last words were transcribed late.
        if self._utterances and start - self._user_spoke_until < _TURN_SEPARATION_MS:
            start = self._utterances.pop()[0]
        self._utterances.append((start, end))

    def _read_model(self, start: int, end: int, words: str) -> None:
        has_user_spoken = self._user_spoke_until > self._spoke_until
        if start - self._spoke_until >= (_TURN_SEPARATION_MS if has_user_spoken else _SILENCE_MS):
            self._end_speech()
        if self._speaking is None:
            since, self._asked_to_speak = self._asked_to_speak, None
            if since is None and has_user_spoken and start >= self._user_spoke_until:
                waited = (start - self._user_spoke_until) / 1000
                since = self.socket.moment(semconv.FROM_SPEECH_END, waited)
            self._speaking, self._spoke_from = self.socket.begin(since), start
        self._spoke_until = max(end, self._spoke_until)
        self._speaking.arrive(Output(semconv.KIND_AUDIO, words))

    def tick(self) -> None:
        if self._speaking is not None and self._speaking.silence * 1000 >= _SILENCE_MS:
            self._end_speech()

    closing = tick

    def _end_speech(self) -> None:
        response, self._speaking = self._speaking, None
        if response is not None:
            was_talked_over = any(
                self._spoke_from < start < self._spoke_until < end
                for start, end in self._utterances
            )
            response.reply.ended_with_last_output = True
            response.end(semconv.OUTCOME_CANCELLED if was_talked_over else semconv.OUTCOME_COMPLETE)

    def _read_back_end(self, key: str | None, event: Fields) -> None:
        """The session hands work to a Responses model, and passes on that one's events."""
        if event.get("type") == "response.created":
            if (unfinished := self._delegated.get(key)) is not None:
                unfinished.end(semconv.OUTCOME_TRUNCATED)
            since, self._asked_back_end = self._asked_back_end, None
            self._delegated = {k: r for k, r in self._delegated.items() if not r.has_ended}
            self._delegated[key] = self.socket.begin(since, fields(event.get("response")))
        if (response := self._delegated.get(key)) is not None:
            pass_event(event, response)
