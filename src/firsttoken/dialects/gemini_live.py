"""Gemini's Live API, as its JSON names things. It has one response at a time, without an id."""

from typing import Any

from firsttoken import semconv
from firsttoken.dialects.conversations import Conversation, Moment, Response, Socket
from firsttoken.dialects.fields import Fields, count, fields, items, label, real_label, text
from firsttoken.dialects.gemini import read_gemini_body
from firsttoken.dialects.outputs import whole_tool_call
from firsttoken.facts import Reply, Request
from firsttoken.timing.output import (
    PROGRESS,
    TOOL_RUNNING,
    ChunkOutput,
    Output,
    is_output,
    merge_outputs,
)

_SPEECH_STARTS = ("ACTIVITY_START", "VAD_SIGNAL_TYPE_SOS")
_SPEECH_ENDS = ("ACTIVITY_END", "VAD_SIGNAL_TYPE_EOS")
# The end of an earlier turn is on its way already, so it comes sooner than this after a request.
_OWED_END_SECONDS = 0.2


def read_live_output(message: Fields, reply: Reply) -> ChunkOutput:
    parts = items(fields(fields(message.get("serverContent")).get("modelTurn")).get("parts"))
    outputs = [_read_part(fields(part), reply) for part in parts]
    calls = map(fields, items(fields(message.get("toolCall")).get("functionCalls")))
    outputs += [whole_tool_call(call.get("name"), call.get("args"), reply) for call in calls]
    return merge_outputs(outputs)


def _read_part(part: Fields, reply: Reply) -> ChunkOutput:
    if words := text(part.get("text")):
        reply.reasoning_summarised |= part.get("thought") is True
        return Output(semconv.KIND_REASONING, words) if part.get("thought") is True else words
    if (media := fields(part.get("inlineData"))).get("data"):
        reply.hides_tokens = True  # The count is of audio tokens, which no chunk shows.
        is_audio = text(media.get("mimeType")).startswith("audio/")
        return Output(semconv.KIND_AUDIO if is_audio else semconv.KIND_IMAGE)
    if code := text(fields(part.get("executableCode")).get("code")):
        return Output(semconv.KIND_TOOL_CALL, code, runs_tool=True)
    return PROGRESS if part.get("codeExecutionResult") else None


def _read_usage(usage: Fields, reply: Reply) -> None:
    reply.input_tokens = count(usage.get("promptTokenCount"))
    reply.cache_read_tokens = count(usage.get("cachedContentTokenCount"))
    # Vertex AI has the second name.
    answer = count(usage.get("responseTokenCount", usage.get("candidatesTokenCount")))
    if answer is not None:
        reply.reasoning_tokens = count(usage.get("thoughtsTokenCount"))
        reply.output_tokens = answer + (reply.reasoning_tokens or 0)


def _either(message: Any, name: str) -> Any:
    """The server takes a field's name in both spellings, and the SDK sends both."""
    first, second = name.split("_")
    return fields(message).get(name, fields(message).get(first + second.title()))


class GeminiLiveConversation(Conversation):
    operation = "generate_content"
    provider = "gcp.gemini"
    path = "BidiGenerateContent(Constrained)?"
    telling_words = ("setup",)
    request_words = ("ontent", "esponse", "activity", '"text"')

    @staticmethod
    def opens_with(message: Fields) -> object:
        """The client speaks first. With a token that fixes the model, its setup names none."""
        model = text(fields(message.get("setup")).get("model"))
        return "models/" in model or "setupComplete" in message

    @classmethod
    def read_opening(cls, message: Fields) -> Request:
        setup = fields(message.get("setup"))
        model = text(setup.get("model")).rpartition("models/")[2]
        return read_gemini_body(cls.operation, cls.provider, {**setup, "model": model})

    def __init__(self, socket: Socket) -> None:
        super().__init__(socket)
        self._waiting: Response | None = None
        self._running: Response | None = None
        self._speech_end: Moment | None = None
        self._unanswered_tools: set[str | None] = set()
        self._is_interrupted = False
        #: The server may yet complete the turn of a response that has ended here.
        self._owes_end = False
        #: The program says when the user speaks, so the server's signals are only echoes.
        self._program_hears = False

    def sent(self, message: Fields) -> None:
        live = fields(_either(message, "realtime_input"))
        has_spoken = _either(live, "activity_end") is not None
        self._program_hears |= has_spoken or _either(live, "activity_start") is not None
        if (
            has_spoken
            or live.get("text")
            or _either(_either(message, "client_content"), "turn_complete")
            or self._answers_last_tool(_either(message, "tool_response"))
        ):
            self._withdraw()
            self._waiting = self.socket.request({})

    def _answers_last_tool(self, tool_response: Any) -> bool:
        results = [fields(each) for each in items(_either(tool_response, "function_responses"))]
        self._unanswered_tools -= {label(result.get("id")) for result in results}
        is_heard = any(result.get("scheduling") != "SILENT" for result in results)
        return is_heard and not self._unanswered_tools - {None}

    def _withdraw(self) -> None:
        """New input takes the place of what has had no answer yet."""
        self._speech_end = None
        if self._waiting is not None:
            self._waiting.end(semconv.OUTCOME_CANCELLED)
            self._waiting, self._owes_end = None, self._running is None

    def received(self, message: Fields) -> None:
        if message.get("error") or message.get("code"):
            self._fail(fields(message.get("error")) or message)
            return
        self._read_signals(message)
        content = fields(message.get("serverContent"))
        has_output = is_output(read_live_output(message, Reply()))
        if has_output and self._is_interrupted:
            self._end()
        if self._running is None and not self._start_running(content, has_output=has_output):
            return
        response = self._running
        assert response is not None
        reply = response.reply
        output = read_live_output(message, reply)
        if usage := fields(message.get("usageMetadata")):
            _read_usage(usage, reply)
        self._is_interrupted |= bool(content.get("interrupted"))
        reply.finished = bool(content.get("generationComplete") or (reply.finished and not output))
        if reply.finished or self._is_interrupted:
            # The server now waits for as long as the audio takes to play, which is no stall.
            output = merge_outputs([output, TOOL_RUNNING])
        response.arrive(output)
        if calls := items(fields(message.get("toolCall")).get("functionCalls")):
            self._unanswered_tools = {label(fields(call).get("id")) for call in calls}
            self._end("tool_calls")
            self._owes_end = True
        elif content.get("turnComplete"):
            reason = real_label(content.get("turnCompleteReason"))
            self._end(reason if reason and "UNSPECIFIED" not in reason else "STOP")

    def _fail(self, error: Fields) -> None:
        """Most errors close the socket, but the SDK also raises one that comes as a message."""
        if (response := self._running) is None:
            response, self._waiting = self._waiting, None
        if response is not None:
            response.reply.fail(error.get("status"), error.get("code"), error.get("type"))
            response.end()
        self._running, self._is_interrupted = None, False

    def _read_signals(self, message: Fields) -> None:
        activity = fields(message.get("voiceActivity"))
        signal = (
            activity.get("type")
            or activity.get("voiceActivityType")
            or fields(message.get("voiceActivityDetectionSignal")).get("vadSignalType")
        )
        if signal in _SPEECH_STARTS and not self._program_hears:
            self._withdraw()
        elif signal in _SPEECH_ENDS and not self._program_hears:
            self._speech_end = self.socket.heard(semconv.FROM_SPEECH_END)
        for cancelled in items(fields(message.get("toolCallCancellation")).get("ids")):
            self._unanswered_tools.discard(label(cancelled))

    def _start_running(self, content: Fields, *, has_output: bool) -> bool:
        if has_output:
            self._running = self._waiting or self.socket.begin(self._speech_end)
        elif self._owes_end and not self._may_be_empty_answer(content):
            self._owes_end = not content.get("turnComplete")
            self._is_interrupted = self._owes_end and bool(
                self._is_interrupted or content.get("interrupted")
            )
            return False
        elif content.get("turnComplete") or content.get("interrupted"):
            self._running = self._waiting
        else:
            return False
        self._waiting, self._speech_end, self._owes_end = None, None, False
        return self._running is not None

    def _may_be_empty_answer(self, content: Fields) -> bool:
        """A request that was answered with nothing must not take the next answer for its own."""
        is_late = self._waiting is not None and self._waiting.silence > _OWED_END_SECONDS
        was_interrupted = self._is_interrupted or content.get("interrupted")
        return is_late and bool(content.get("turnComplete")) and not was_interrupted

    def _end(self, reason: str = "", *, with_last_output: bool = False) -> None:
        response, self._running = self._running, None
        if response is not None:
            end = response.end_with_last_output if with_last_output else response.end
            if self._is_interrupted:
                response.reply.finished, response.reply.finish_reasons[0] = False, "interrupted"
                end(semconv.OUTCOME_CANCELLED)
            else:
                response.reply.finish(reason)
                end()
        self._is_interrupted = False

    def closing(self) -> None:
        if (response := self._running) and (response.reply.finished or self._is_interrupted):
            self._end("STOP", with_last_output=True)
