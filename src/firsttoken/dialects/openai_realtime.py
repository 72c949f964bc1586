"""OpenAI's Realtime API, with the names of its beta too."""

from firsttoken import semconv
from firsttoken.dialects.conversations import (
    Asked,
    Conversation,
    Moment,
    Response,
    Socket,
    WaitingRequests,
)
from firsttoken.dialects.fields import Fields, count, fields, items, label, real_label, text
from firsttoken.dialects.openai_responses import read_responses_event
from firsttoken.facts import Reply
from firsttoken.timing.output import ChunkOutput, Output

_AUDIO = ("response.output_audio.delta", "response.audio.delta")
_TRANSCRIPTS = ("response.output_audio_transcript.delta", "response.audio_transcript.delta")
_ONLY_IN_REALTIME = ("conversation.item.", "input_audio_buffer.")
_REFUSED_WHILE_BUSY = "conversation_already_has_active_response"


def read_realtime_event(event: Fields, reply: Reply) -> ChunkOutput:
    name = event.get("type")
    # Where a telephone or a browser gets the audio, the socket only hears that it has begun.
    if name == "output_audio_buffer.started" or (name in _AUDIO and event.get("delta")):
        reply.hides_tokens = True  # The count is of audio tokens, which no chunk shows.
        return Output(semconv.KIND_AUDIO)
    if name in _TRANSCRIPTS:
        # A transcript runs ahead of its audio, and nobody has heard anything until that comes.
        words = text(event.get("delta"))
        return Output(semconv.KIND_AUDIO, words) if words and reply.hides_tokens else None
    if name == "response.done":
        _read_end(fields(event.get("response")), reply)
        return None
    return read_responses_event(event, reply)


def _read_end(response: Fields, reply: Reply) -> None:
    status, details = response.get("status"), fields(response.get("status_details"))
    reason = real_label(details.get("reason"))
    if status == "cancelled":
        reply.finish_reasons[0] = reason or status
    elif status == "failed":
        error = fields(details.get("error"))
        reply.fail(error.get("code"), error.get("type"))
        reply.finish("error")
    elif status == "incomplete":
        reply.finish("length" if reason == "max_output_tokens" else reason or status)
    else:
        kinds = [fields(item).get("type") for item in items(response.get("output"))]
        reply.finish("tool_calls" if "function_call" in kinds else "stop")
    usage = fields(response.get("usage"))
    reply.input_tokens = count(usage.get("input_tokens"))
    reply.output_tokens = count(usage.get("output_tokens"))
    reply.cache_read_tokens = count(fields(usage.get("input_token_details")).get("cached_tokens"))


class RealtimeConversation(Conversation):
    path = "/realtime"
    telling_words = ("session.", "response.", "conversation.item", "input_audio_buffer.")

    @staticmethod
    def opens_with(message: Fields) -> object:
        if (name := text(message.get("type"))) == "session.created":
            return fields(message.get("session")).keys() & {"model", "turn_detection", "audio"}
        return name == "response.create" or name.startswith(_ONLY_IN_REALTIME)

    def __init__(self, socket: Socket) -> None:
        super().__init__(socket)
        self._waiting = WaitingRequests()
        self._running: dict[str | None, Response] = {}
        self._answers_speech = True
        #: The end of the speech that the server is about to answer. Its time may be unknown.
        self._speech_end: list[Moment | None] = []
        self._was_asked_before_speech_end = False
        self._in_conversation: str | None = None

    def sent(self, message: Fields) -> None:
        if message.get("type") == "response.create":
            self._settle_suspicions()
            body = fields(message.get("response"))
            is_out_of_band = body.get("conversation") == "none"
            event_id = label(message.get("event_id"))
            self._waiting.add(Asked(self.socket.request(body), event_id, is_out_of_band))

    def received(self, message: Fields) -> None:
        name = message.get("type")
        if name in ("session.created", "session.updated"):
            self._read_session(fields(message.get("session")))
        elif name == "input_audio_buffer.speech_stopped":
            self._settle_suspicions()
            if self._answers_speech and self._in_conversation not in self._running:
                self._speech_end = [self.socket.heard(semconv.FROM_SPEECH_END)]
                self._was_asked_before_speech_end = bool(self._waiting.first(_is_in_band))
        elif name in ("input_audio_buffer.speech_started", "input_audio_buffer.timeout_triggered"):
            self._speech_end = []
        elif name == "error":
            self._read_error(fields(message.get("error")))
        else:
            self._read_part_of_response(name, message)

    def _read_session(self, session: Fields) -> None:
        self.socket.model = self.socket.model or real_label(session.get("model"))
        settings = fields(fields(session.get("audio")).get("input")) or session
        detection = fields(settings.get("turn_detection"))
        self._answers_speech = detection.get("create_response") is not False

    def _read_part_of_response(self, name: object, message: Fields) -> None:
        named = fields(message.get("response"))
        key = label(message.get("response_id") or named.get("id"))
        if name == "response.created":
            self._running = {k: r for k, r in self._running.items() if not r.has_ended}
            self._running[key] = self._take_next(key, named)
        elif key is None and text(name).startswith("response.") and len(self._running) == 1:
            (key,) = self._running  # The events of a tool that the server runs name no response.
        if (response := self._running.get(key)) is None:
            return
        response.arrive(read_realtime_event(message, response.reply))
        if name == "response.done":
            del self._running[key]
            is_cancelled = named.get("status") == "cancelled"
            response.end(semconv.OUTCOME_CANCELLED if is_cancelled else semconv.OUTCOME_COMPLETE)

    def _take_next(self, key: str | None, named: Fields) -> Response:
        """A response does not say what asked for it, but they begin in the order of asking."""
        if not named.get("conversation_id") and (
            response := self._waiting.take(lambda asked: asked.is_out_of_band)
        ):
            return response
        self._in_conversation = key
        if self._speech_end and not self._was_asked_before_speech_end:
            return self.socket.begin(self._speech_end.pop())
        self._speech_end = []  # The conversation has one response at a time.
        return self._waiting.take(_is_in_band) or self.socket.begin(None)

    def _read_error(self, error: Fields) -> None:
        is_about_response = text(error.get("param")).partition(".")[0] == "response"
        is_refusal = is_about_response or error.get("code") == _REFUSED_WHILE_BUSY
        if self._waiting.read_error(error, label(error.get("event_id")), is_refusal=is_refusal):
            self._was_asked_before_speech_end = False

    def _settle_suspicions(self) -> None:
        if self._waiting.settle_suspicions():
            self._was_asked_before_speech_end = False

    def closing(self) -> None:
        self._settle_suspicions()


def _is_in_band(asked: Asked) -> bool:
    return not asked.is_out_of_band
