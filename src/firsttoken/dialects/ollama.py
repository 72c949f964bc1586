"""Ollama's own API: chat and generate."""

import dataclasses
from typing import Any

from firsttoken import semconv
from firsttoken.dialects.dialect import Dialect
from firsttoken.dialects.fields import (
    Fields,
    count,
    fields,
    is_text,
    items,
    label,
    real_label,
    text,
)
from firsttoken.dialects.outputs import whole_tool_call
from firsttoken.dialects.requests import read_request
from firsttoken.dialects.server_account import NANOSECONDS, note_time
from firsttoken.facts import Reply, Request
from firsttoken.timing.output import PROGRESS, ChunkOutput, Output, merge_outputs


def read_ollama_request(operation: str, body: Fields, url: Any) -> Request:
    options = fields(body.get("options"))
    # A negative `num_predict` means that there is no limit.
    settings = {
        **options,
        "max_tokens": count(options.get("num_predict")),
        "think": body.get("think"),
    }
    request = read_request(operation, "ollama", {**settings, "model": body.get("model")}, url)
    request.prompt = body
    return request


def read_ollama_chunk(chunk: Any, reply: Reply) -> ChunkOutput:
    top = fields(chunk)
    if reply.model is None:
        reply.model = real_label(top.get("model"))
    if top.get("done") is True:
        _read_end(top, reply)
    part = fields(top.get("message")) or top
    content = text(part.get("content")) or text(top.get("response"))
    thought, calls = text(part.get("thinking")), part.get("tool_calls")
    image = top.get("image") or part.get("images")
    if not (thought or calls or image):
        # An image is drawn in steps, and the chunks before it count them.
        return content or (PROGRESS if top.get("completed") else None)
    functions = (fields(fields(call).get("function")) for call in items(calls))
    return merge_outputs(
        [
            Output(semconv.KIND_REASONING, thought) if thought else None,
            content,
            *(whole_tool_call(f.get("name"), f.get("arguments"), reply) for f in functions),
            Output(semconv.KIND_IMAGE) if image else None,
        ]
    )


def _read_end(top: Fields, reply: Reply) -> None:
    if reason := label(top.get("done_reason")):
        reply.finish(reason)
    reply.finished = True
    reply.input_tokens = count(top.get("prompt_eval_count"))
    reply.output_tokens = count(top.get("eval_count"))
    note_time(reply, semconv.SERVER_LOAD_TIME, top.get("load_duration"), NANOSECONDS)
    note_time(reply, semconv.SERVER_PREFILL_TIME, top.get("prompt_eval_duration"), NANOSECONDS)


def _read_wire_event(event: Any, reply: Reply) -> ChunkOutput:
    """The SDK raises an error that comes in the stream, so only the wire has it as an event."""
    if fields(event).get("error"):
        reply.fail()
    return read_ollama_chunk(event, reply)


def _is_chunk(event: Fields) -> bool:
    return isinstance(event.get("done"), bool) and "model" in event


CHAT = Dialect(
    name="ollama-chat",
    operation="chat",
    provider="ollama",
    paths=("/api/chat",),
    read=_read_wire_event,
    opens_with=lambda event: _is_chunk(event) and isinstance(event.get("message"), dict),
    telling_words=("done",),
    read_request=lambda operation, _, body: read_ollama_request(operation, body, None),
    streams_by_default=True,
    needs_model=True,
)
GENERATE = dataclasses.replace(
    CHAT,
    name="ollama-generate",
    operation="text_completion",
    paths=("/api/generate",),
    opens_with=lambda event: _is_chunk(event) and is_text(event.get("response")),
)
