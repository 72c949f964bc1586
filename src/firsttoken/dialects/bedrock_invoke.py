"""Bedrock's InvokeModel stream, in which each model family speaks its own format.

The family is told by the shape of a chunk, because a model's id can be an ARN that names none.
"""

import json
from collections.abc import Callable
from typing import Any

from firsttoken import semconv
from firsttoken.dialects.anthropic_messages import read_messages_event
from firsttoken.dialects.bedrock_converse import read_converse_event, read_input_usage
from firsttoken.dialects.dialect import END_MARKER
from firsttoken.dialects.fields import Fields, best_count, count, fields, items, label, text
from firsttoken.dialects.openai_chat import read_any_chunk
from firsttoken.dialects.server_account import MILLISECONDS, note_time
from firsttoken.facts import Reply
from firsttoken.timing.output import ChunkOutput, Output, merge_outputs, of_choice

_COHERE_END = "<EOS_TOKEN>"


class InvokeReply(Reply):
    _intervened = False

    def note_guardrail(self, chunk: Fields) -> None:
        if "amazon-bedrock-guardrailAction" in chunk:
            self._intervened = chunk["amazon-bedrock-guardrailAction"] == "INTERVENED"

    def ended_by_guardrail(self) -> bool:
        """A guardrail that blocks a request ends the stream without the model's finish."""
        return self._intervened


def read_invoke_event(event: Any, reply: Any) -> ChunkOutput:
    payload = fields(event.get("chunk")).get("bytes")
    if not payload or payload.strip(b'" \r\n') == END_MARKER:
        reply.finished = reply.finished or bool(payload)
        return None
    chunk = fields(json.loads(payload))
    read = next((read for key, read in _READER_OF_KEY if key in chunk), read_converse_event)
    output = read(chunk, reply)
    if error := chunk.get("error"):
        reply.fail(fields(error).get("code"), fields(error).get("type"))
    reply.note_guardrail(chunk)
    if metrics := chunk.get("amazon-bedrock-invocationMetrics"):
        _read_metrics(fields(metrics), reply)
    return output


def _read_metrics(metrics: Fields, reply: Reply) -> None:
    """Bedrock adds these to the last chunk. A model's own counts win, as its own SDK gives them."""
    reply.finished = True
    note_time(reply, semconv.SERVER_PROCESSING_TIME, metrics.get("firstByteLatency"), MILLISECONDS)
    # The model may be of a family that no reader knows.
    reply.has_unread_output = bool(metrics.get("outputTokenCount"))
    if not reply.input_tokens:
        read_input_usage(metrics, reply)
    reply.output_tokens = best_count(reply.output_tokens, _whole(metrics.get("outputTokenCount")))


def _whole(number: Any) -> int | None:
    """A chunk that has been through a guardrail has its integers as floats."""
    return count(int(number) if type(number) is float and number.is_integer() else number)


def _finish(reason: Any, reply: Reply, choice: Any = 0) -> None:
    if name := label(reason):
        reply.finish(name, _whole(choice) or 0)


def _read_titan(chunk: Fields, reply: Reply) -> ChunkOutput:
    _finish(chunk.get("completionReason"), reply)
    reply.input_tokens = best_count(_whole(chunk.get("inputTextTokenCount")), reply.input_tokens)
    if reply.finished:
        reply.output_tokens = _whole(chunk.get("totalOutputTextTokenCount"))
    return text(chunk["outputText"]) or None


def _read_llama(chunk: Fields, reply: Reply) -> ChunkOutput:
    _finish(chunk.get("stop_reason"), reply)
    reply.input_tokens = best_count(_whole(chunk.get("prompt_token_count")), reply.input_tokens)
    if reply.finished:  # Until then it is a running count.
        reply.output_tokens = _whole(chunk.get("generation_token_count"))
    return text(chunk["generation"]) or None


def _read_claude_completion(chunk: Fields, reply: Reply) -> ChunkOutput:
    _finish(chunk.get("stop_reason"), reply)
    return text(chunk["completion"]) or None


def _read_mistral_completion(chunk: Fields, reply: Reply) -> ChunkOutput:
    outputs = [fields(output) for output in items(chunk["outputs"])]
    for index, output in enumerate(outputs):
        _finish(output.get("stop_reason"), reply, index)
    return merge_outputs(of_choice(i, text(each.get("text"))) for i, each in enumerate(outputs))


def _read_choices(chunk: Fields, reply: Any) -> ChunkOutput:
    """OpenAI's format, in which Mistral and DeepSeek have their own names for two fields."""
    choices = [
        {
            **choice,
            "delta": choice.get("delta") or choice.get("message"),
            "finish_reason": choice.get("finish_reason") or choice.get("stop_reason"),
        }
        for choice in map(fields, items(chunk["choices"]))
    ]
    return read_any_chunk({**chunk, "choices": choices}, reply)


def _read_cohere(chunk: Fields, reply: Reply) -> ChunkOutput:
    _finish(chunk.get("finish_reason"), reply, chunk.get("index"))
    if text(chunk.get("event_type")).startswith("tool-calls"):
        return _read_cohere_tools(chunk, reply)
    content = text(chunk.get("text"))
    return of_choice(chunk.get("index"), content) if content and content != _COHERE_END else None


def _read_cohere_tools(chunk: Fields, reply: Reply) -> ChunkOutput:
    if chunk["event_type"] == "tool-calls-chunk":
        calls = [fields(chunk.get("tool_call_delta"))]
    elif reply.tool_calls:
        return None  # It repeats what the chunks held.
    else:
        calls = [fields(call) for call in items(chunk.get("tool_calls"))]
    reply.tool_calls += sum(bool(call.get("name")) for call in calls)
    if called := "".join(text(call.get("name")) + text(call.get("parameters")) for call in calls):
        return Output(semconv.KIND_TOOL_CALL, called)
    plan = text(chunk.get("text"))
    return Output(semconv.KIND_REASONING, plan) if plan else None


def _read_cohere_generations(chunk: Fields, reply: Reply) -> ChunkOutput:
    generations = map(fields, items(chunk["generations"]))
    return merge_outputs(
        [_read_cohere({"index": index, **each}, reply) for index, each in enumerate(generations)]
    )


# The first of these keys that a chunk has tells its family. Without any, it is Nova's.
_READER_OF_KEY: tuple[tuple[str, Callable[[Fields, Reply], ChunkOutput]], ...] = (
    ("completion", _read_claude_completion),
    ("choices", _read_choices),
    ("type", read_messages_event),
    ("generation", _read_llama),
    ("outputText", _read_titan),
    ("outputs", _read_mistral_completion),
    ("generations", _read_cohere_generations),
    ("is_finished", _read_cohere),
    ("event_type", _read_cohere),
)
