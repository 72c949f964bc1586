"""Cohere's streams: chat in version 2 of its API, and chat and generate in version 1."""

import dataclasses
from typing import Any

from firsttoken import semconv
from firsttoken.dialects.dialect import Dialect
from firsttoken.dialects.fields import Fields, count, fields, items, label, real_label, text
from firsttoken.dialects.outputs import whole_tool_call
from firsttoken.dialects.requests import read_request
from firsttoken.facts import Reply, Request
from firsttoken.timing.output import PROGRESS, ChunkOutput, Output, merge_outputs, of_choice

_PARSE_SECONDS = 0.001


def read_cohere_request(operation: str, arguments: Fields) -> Request:
    renamed = {"top_p": "p", "top_k": "k", "n": "num_generations"}
    settings = {ours: arguments.get(theirs) for ours, theirs in renamed.items()}
    return read_request(operation, "cohere", {**arguments, **settings})


def read_v2_event(event: Any, reply: Reply) -> ChunkOutput:
    top = fields(event)
    kind, delta = top.get("type"), fields(top.get("delta"))
    message = fields(delta.get("message"))
    if kind in ("content-delta", "content-start"):
        content = fields(message.get("content"))
        return text(content.get("text")) or _reasoning(content.get("thinking"))
    if kind == "tool-plan-delta":
        return _reasoning(message.get("tool_plan")) or _reasoning(delta.get("tool_plan"))
    if kind in ("tool-call-start", "tool-call-delta"):
        function = fields(
            fields(message.get("tool_calls") or delta.get("tool_call")).get("function")
        )
        return whole_tool_call(function.get("name"), function.get("arguments"), reply)
    if kind == "message-start":
        reply.parse_seconds = _PARSE_SECONDS
        reply.id = real_label(top.get("id"))
    elif kind == "message-end":
        _read_end(delta.get("finish_reason"), fields(delta.get("usage")), reply)
        if delta.get("error") and reply.error is None:
            reply.fail()
    return None


def read_v1_event(event: Any, reply: Reply) -> ChunkOutput:
    top = fields(event)
    kind = top.get("event_type")
    if kind == "text-generation":
        return of_choice(top.get("index"), text(top.get("text")) or None)
    if kind == "tool-calls-chunk":
        call = fields(top.get("tool_call_delta"))
        plan = _reasoning(top.get("text")) or _reasoning(call.get("text"))
        return whole_tool_call(call.get("name"), call.get("parameters"), reply) or plan
    if kind == "tool-calls-generation" and not reply.tool_calls:  # Otherwise it repeats the chunks.
        calls = [fields(call) for call in items(top.get("tool_calls"))]
        return merge_outputs(
            whole_tool_call(c.get("name"), c.get("parameters"), reply) for c in calls
        )
    if kind == "search-queries-generation":
        queries = "".join(text(fields(q).get("text")) for q in items(top.get("search_queries")))
        return Output(semconv.KIND_TOOL_CALL, queries, runs_tool=True) if queries else None
    if kind == "search-results":
        return PROGRESS
    if kind == "stream-start":
        reply.id = real_label(top.get("generation_id"))
    elif kind == "stream-end":
        _read_end(top.get("finish_reason"), fields(fields(top.get("response")).get("meta")), reply)
    elif kind == "stream-error":
        reply.fail(top.get("finish_reason"))
    return None


def _reasoning(thought: Any) -> Output | None:
    return Output(semconv.KIND_REASONING, text(thought)) if text(thought) else None


def _read_end(reason: Any, usage: Fields, reply: Reply) -> None:
    if reason := label(reason):
        reply.finish(reason)
    reply.finished = True
    # The billed units leave out tokens that the model did read or write, cached ones among them.
    used = fields(usage.get("tokens"))
    if not (used.get("input_tokens") or used.get("output_tokens")):
        used = fields(usage.get("billed_units")) or used
    reply.input_tokens = _whole(used.get("input_tokens"))
    reply.output_tokens = _whole(used.get("output_tokens"))
    reply.cache_read_tokens = _whole(usage.get("cached_tokens"))
    reply.reasoning_tokens = _whole(used.get("reasoning_tokens"))


def _whole(value: Any) -> int | None:
    """The SDK gives counts as floats."""
    return count(int(value) if type(value) is float and value.is_integer() else value)


def _opens_v1(event: Fields) -> bool:
    return "is_finished" in event and event.get("event_type") in ("stream-start", "text-generation")


CHAT_V2 = Dialect(
    name="cohere-v2",
    operation="chat",
    provider="cohere",
    paths=("/v2/chat",),
    read=read_v2_event,
    opens_with=lambda event: event.get("type") == "message-start" and "delta" in event,
    telling_words=("message-start",),
    read_request=lambda operation, _, body: read_cohere_request(operation, body),
)
CHAT_V1 = dataclasses.replace(
    CHAT_V2,
    name="cohere-chat",
    paths=("/v1/chat",),
    read=read_v1_event,
    opens_with=lambda event: _opens_v1(event) and "generation_id" in event,
    telling_words=("is_finished",),
)
GENERATE = dataclasses.replace(
    CHAT_V1,
    name="cohere-generate",
    operation="text_completion",
    paths=("/v1/generate",),
    opens_with=lambda event: _opens_v1(event) and "generation_id" not in event,
)
