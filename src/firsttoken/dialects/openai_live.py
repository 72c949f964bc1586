"""OpenAI's Live API, in which both sides may speak at once and no event marks a response.

Its audio runs on through silence, so only the transcripts tell when somebody speaks. Each fragment
has its place on the session's own timeline, in milliseconds.
"""

from collections import deque

from firsttoken import semconv
from firsttoken.dialects.conversations import (
    Asked,
    Conversation,
    Moment,
    Response,
    Socket,
    WaitingRequests,
)
from firsttoken.dialects.fields import Fields, count, fields, label, real_label, text
from firsttoken.dialects.openai_responses_socket import pass_event
from firsttoken.timing.output import Output

# The SDK's own transcript grouper divides turns by these two.
_SILENCE_MS = 2000
_TURN_SEPARATION_MS = 500
_MOST_UTTERANCES = 8
_ONLY_IN_LIVE = tuple(
    f"session.{name}."
    for name in (
        "input_audio",
        "output_audio",
        "input_transcript",
        "output_transcript",
        "commentary",
    )
)
# How the reason for a session's end ends a response. Any other reason is an error.
_OUTCOMES = {
    "close_requested": semconv.OUTCOME_CLOSED,
    "remote_hangup": semconv.OUTCOME_CANCELLED,
    "expired": semconv.OUTCOME_TRUNCATED,
}


class LiveConversation(Conversation):
    path = "/live/sessions(/[^/]+/(fork|attach))?"
    telling_words = ("session.", "response.")
    request_words = ("response.create", "session.commentary.append")

    @staticmethod
    def opens_with(message: Fields) -> object:
        if (name := text(message.get("type"))) in ("session.start", "session.started"):
            return "model" in fields(message.get("session"))
        return name.startswith(_ONLY_IN_LIVE)

    def __init__(self, socket: Socket) -> None:
        super().__init__(socket)
        self._speaking: Response | None = None
        self._spoke_from = self._spoke_until = -1
        #: Where each of the user's latest utterances starts and ends.
        self._utterances: deque[tuple[int, int]] = deque(maxlen=_MOST_UTTERANCES)
        self._asked_to_speak: Moment | None = None
        self._back_end_settings: Fields = {}
        self._waiting = WaitingRequests()
        self._delegated: dict[str | None, Response] = {}

    def sent(self, message: Fields) -> None:
        if message.get("type") == "response.create":
            self._waiting.settle_suspicions()
            response = self.socket.request(self._back_end_settings)
            self._waiting.add(Asked(response, label(message.get("event_id"))))
        elif message.get("type") == "session.commentary.append" and self._speaking is None:
            self._asked_to_speak = self._asked_to_speak or self.socket.sending()

    def received(self, message: Fields) -> None:
        name = message.get("type")
        start, end = count(message.get("start_ms")), count(message.get("end_ms"))
        words = text(message.get("delta"))
        if name in ("session.started", "session.updated"):
            self._read_session(fields(message.get("session")))
        elif name == "session.closed":
            self._end_session(label(message.get("reason")) or "")
        elif name == "response.event":
            self._read_back_end(label(message.get("delegation_id")), fields(message.get("event")))
        elif name == "session.delegation.created":
            self._read_delegation(message)
        elif name == "error":
            self._asked_to_speak = None  # It may have been refused.
            error = fields(message.get("error"))
            event_id = label(error.get("client_event_id") or message.get("client_event_id"))
            self._waiting.read_error(error, event_id)
        elif start is None or end is None or not words or words.isspace():
            return
        elif name == "session.input_transcript.delta":
            self._read_user(start, end)
        elif name == "session.output_transcript.delta":
            self._read_model(start, end, words)

    def _read_session(self, session: Fields) -> None:
        self.socket.model = real_label(session.get("model")) or self.socket.model
        settings = fields(fields(session.get("delegation")).get("responses"))
        # The rest holds the back end's instructions, which are not to be kept.
        self._back_end_settings = {n: settings.get(n) for n in ("model", "max_output_tokens")}

    def _end_session(self, reason: str) -> None:
        self.closing()
        waiting = (asked.response for asked in self._waiting.all())
        for response in (self._speaking, *self._delegated.values(), *waiting):
            if response is None or response.has_ended:
                continue
            if reason == "content":
                response.reply.finish("content_filter")
            elif reason not in _OUTCOMES:
                response.reply.fail(reason)
            response.end(_OUTCOMES.get(reason, semconv.OUTCOME_COMPLETE))

    @property
    def _user_spoke_until(self) -> int:
        return self._utterances[-1][1] if self._utterances else -1

    def _read_user(self, start: int, end: int) -> None:
        self._asked_to_speak = None
        if self._speaking is not None and start < self._spoke_from:
            self._speaking.forget_start()  # The user's last words were transcribed late.
        if start - self._spoke_until >= _SILENCE_MS:
            self._end_speech()  # A program that reads late can be sure of no other silence.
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

    def closing(self) -> None:
        self.tick()
        self._waiting.settle_suspicions()

    def _end_speech(self) -> None:
        response, self._speaking = self._speaking, None
        if response is not None:
            was_talked_over = any(
                self._spoke_from < start < self._spoke_until < end
                for start, end in self._utterances
            )
            response.end_with_last_output(
                semconv.OUTCOME_CANCELLED if was_talked_over else semconv.OUTCOME_COMPLETE
            )

    def _read_back_end(self, key: str | None, event: Fields) -> None:
        """The session hands work to a Responses model, and passes on that one's events."""
        if event.get("type") == "response.created":
            if (unfinished := self._delegated.get(key)) is not None:
                unfinished.end(semconv.OUTCOME_TRUNCATED)
            self._delegated = {k: r for k, r in self._delegated.items() if not r.has_ended}
            self._delegated[key] = self._take_next(fields(event.get("response")))
        if (response := self._delegated.get(key)) is not None:
            pass_event(event, response)

    def _take_next(self, named: Fields) -> Response:
        if (response := self._waiting.take()) is None:
            return self.socket.begin(None, named)
        if not self._back_end_settings.get("model"):  # A sideband can join without hearing it.
            response.request.model = real_label(named.get("model")) or response.request.model
        return response

    def _read_delegation(self, message: Fields) -> None:
        """The model may be asking the back end itself, and the next response may be that one."""
        self._waiting.settle_suspicions()
        is_for_back_end = fields(message.get("delegation")).get("target") == "responses"
        asked = self._waiting.first() if is_for_back_end else None
        if asked and (asked.event_id is None or asked.event_id != message.get("client_event_id")):
            asked.response.forget_start()
