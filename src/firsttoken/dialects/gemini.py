"""Google's `streamGenerateContent`, on the Gemini API and on Vertex AI."""

import functools
import re
from typing import Any

from firsttoken import semconv
from firsttoken.dialects.dialect import Dialect
from firsttoken.dialects.fields import Fields, count, fields, items, label, real_label, text
from firsttoken.dialects.outputs import RunningReply, whole_tool_call
from firsttoken.dialects.requests import read_request
from firsttoken.dialects.server_account import note_tier
from firsttoken.facts import Reply, Request
from firsttoken.timing.output import (
    PROGRESS,
    TOOL_RUNNING,
    ChunkOutput,
    Output,
    is_output,
    merge_outputs,
    of_choice,
)

# A configuration that is a dictionary may spell its keys as the REST API does.
_SETTING_OF_KEY = {
    "topP": "top_p",
    "topK": "top_k",
    "maxOutputTokens": "max_output_tokens",
    "presencePenalty": "presence_penalty",
    "frequencyPenalty": "frequency_penalty",
    "candidateCount": "n",
    "candidate_count": "n",
}
_CAPITAL = re.compile("[A-Z]")


def read_gemini_request(provider: str, model: Any, config: Any, prompt: Any = None) -> Request:
    settings = {_SETTING_OF_KEY.get(key, key): value for key, value in fields(config).items()}
    settings["model"] = text(model).removeprefix("models/")
    request = read_request("generate_content", provider, settings)
    request.prompt = prompt
    return request


class GeminiReply(RunningReply):
    parse_seconds = 0.001
    #: The latest usage that had counts.
    usage: Fields | None = None

    def review(self) -> None:
        if (usage := self.usage) is None:
            return
        note_tier(self, usage.get("service_tier"))
        self.input_tokens = count(usage.get("prompt_token_count"))
        self.cache_read_tokens = count(usage.get("cached_content_token_count"))
        answer = count(usage.get("candidates_token_count"))
        if self.has_answer:
            answer = answer or None
        elif answer is None and self.input_tokens is not None:
            answer = 0  # Google leaves out a count of zero.
        if self.finished and answer is not None:
            self.reasoning_tokens = count(usage.get("thoughts_token_count"))
            self.output_tokens = answer + (self.reasoning_tokens or 0)
            self.hides_tokens = self.reasoning_summarised and not self.reasoning_tokens


def read_gemini_chunk(chunk: Any, reply: Reply) -> ChunkOutput:
    assert isinstance(reply, GeminiReply)
    top = fields(chunk)
    # The SDK may join several responses in one stream, and the last one names it.
    if top.get("response_id") != reply.id:
        reply.id = real_label(top.get("response_id")) or reply.id
    if top.get("model_version") != reply.model:
        reply.model = real_label(top.get("model_version")) or reply.model
    if blocked := real_label(fields(top.get("prompt_feedback")).get("block_reason")):
        reply.finish_reasons[0], reply.finished = blocked, True  # A filter, whatever its name
    output = merge_outputs(
        [_read_candidate(fields(c), reply) for c in items(top.get("candidates"))]
    )
    usage = fields(top.get("usage_metadata"))
    if usage.get("prompt_token_count") or usage.get("candidates_token_count"):
        if reply.usage and not usage.get("candidates_token_count") and not is_output(output):
            usage = {**reply.usage, **{name: value for name, value in usage.items() if value}}
        reply.usage = usage
    elif is_output(output):
        reply.usage = reply.usage and {**reply.usage, "candidates_token_count": None}
    if isinstance(output, Output) and output.kind == semconv.KIND_REASONING:
        return output
    return reply.counted(output, count(usage.get("candidates_token_count")))


def _read_candidate(candidate: Fields, reply: GeminiReply) -> ChunkOutput:
    index = count(candidate.get("index")) or 0
    if reason := label(candidate.get("finish_reason")):
        reply.finish(reason, index)
    parts = items(fields(candidate.get("content")).get("parts"))
    return of_choice(index, merge_outputs([_read_part(fields(part), reply) for part in parts]))


def _read_part(part: Fields, reply: GeminiReply) -> ChunkOutput:
    """Signatures, and the results of the tools that Google runs, are not the model's output."""
    words = text(part.get("text"))
    media = fields(part.get("inline_data") or part.get("file_data"))
    has_media = media.get("data") or media.get("file_uri")
    if part.get("thought") is True and (words or has_media):
        reply.reasoning_summarised = True  # What streams of a model's thoughts is a summary.
        return Output(semconv.KIND_REASONING, words)
    if words := words or text(fields(part.get("audio_transcription")).get("text")):
        return words
    if has_media:
        is_audio = text(media.get("mime_type")).startswith("audio/")
        return Output(semconv.KIND_AUDIO if is_audio else semconv.KIND_IMAGE)
    if function := fields(part.get("function_call")):
        return _read_function_call(function, reply)
    if code := text(fields(part.get("executable_code")).get("code")):
        return Output(semconv.KIND_TOOL_CALL, code, runs_tool=True)
    if tool := fields(part.get("tool_call")):
        call = whole_tool_call(label(tool.get("tool_type")), tool.get("args"), reply)
        return call._replace(runs_tool=True) if call else TOOL_RUNNING
    return PROGRESS if part.get("code_execution_result") or part.get("tool_response") else None


def _read_function_call(function: Fields, reply: GeminiReply) -> Output | None:
    """Vertex AI can stream a call's arguments, a value or a piece of a string at a time."""
    whole = whole_tool_call(function.get("name"), function.get("args"), reply)
    if not (pieces := items(function.get("partial_args"))):
        return whole
    strings = "".join(text(fields(piece).get("string_value")) for piece in pieces)
    return Output(semconv.KIND_TOOL_CALL, (whole.text if whole else "") + strings)


# On the wire, names are in camel case. The readers above have them as Google's SDK does.


@functools.lru_cache(maxsize=256)
def _snake_case(name: str) -> str:
    return _CAPITAL.sub(lambda capital: f"_{capital[0].lower()}", name)


def _as_the_sdk_names_it(value: Any) -> Any:
    if type(value) is list:
        return [_as_the_sdk_names_it(each) for each in value]
    if type(value) is not dict:
        return value
    return {
        # A tool's arguments are the model's own words.
        _snake_case(name): each if name == "args" else _as_the_sdk_names_it(each)
        for name, each in value.items()
    }


def _read_wire_event(event: Any, reply: Reply) -> ChunkOutput:
    if error := fields(event).get("error"):
        reply.fail(fields(error).get("status"), fields(error).get("code"))
    return read_gemini_chunk(_as_the_sdk_names_it(event), reply)


def read_gemini_body(operation: str, provider: str, body: Fields) -> Request:
    config = body.get("generationConfig") or body.get("generation_config")
    return read_gemini_request(provider, body.get("model"), config, body)


def _opens_stream(event: Fields) -> object:
    candidate = fields(next(iter(items(event.get("candidates"))), None))
    has_answer = "parts" in fields(candidate.get("content")) or "finishReason" in candidate
    return has_answer or event.keys() & {"usageMetadata", "promptFeedback"}


GEMINI = Dialect(
    name="gemini",
    operation="generate_content",
    provider="gcp.gemini",
    paths=(":streamGenerateContent",),
    read=_read_wire_event,
    opens_with=_opens_stream,
    telling_words=("candidates", "usageMetadata", "promptFeedback"),
    read_request=read_gemini_body,
    new_reply=GeminiReply,
    streams_by_default=True,
)
