"""Anthropic's Messages API."""

import re
from typing import Any

from firsttoken import semconv
from firsttoken.dialects.dialect import Dialect
from firsttoken.dialects.fields import (
    Fields,
    best_count,
    count,
    fields,
    items,
    label,
    note_names,
    real_label,
    text,
)
from firsttoken.dialects.server_account import note_name, note_tier
from firsttoken.facts import Reply
from firsttoken.timing.output import PROGRESS, TOOL_RUNNING, ChunkOutput, Output, merge_outputs

# By the type of a delta or a block: the field that holds its output, and the kind of that.
_OUTPUT = {
    "text": ("text", semconv.KIND_TEXT),
    "thinking": ("thinking", semconv.KIND_REASONING),
    "input_json": ("partial_json", semconv.KIND_TOOL_CALL),
    "compaction": ("content", semconv.KIND_TEXT),
}
_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
)


def read_messages_event(event: Any, reply: Reply) -> ChunkOutput:
    # After a piece of text, the next event is nearly always another.
    if reply.expects_text:
        try:
            # By its dictionary: pydantic takes as long as ten chunks to say that a field is absent.
            if type(content := event.__dict__["delta"].text) is str:
                return content or None
        except (AttributeError, KeyError):
            reply.expects_text = False
    found = fields(event)
    name = found.get("type")
    if name == "content_block_delta":
        delta = fields(found.get("delta"))
        output = _read_content(delta) or _read_silent_delta(delta, reply)
        reply.expects_text = type(output) is str and found is not event
        if type(output) is Output and output.kind == semconv.KIND_REASONING:
            reply.reasoning_withheld = False
        return output
    reply.expects_text = False
    if name == "content_block_start":
        return _read_block_start(fields(found.get("content_block")), reply)
    if name == "content_block_stop":
        return TOOL_RUNNING if reply.running_tools else None
    if name == "message_start":
        return _read_message_start(fields(found.get("message")), reply)
    if name == "message_delta":
        _read_message_delta(found, reply)
    elif name == "message_stop":
        reply.finished = True
    elif name == "error" or (name is None and found.get("error")):
        reply.fail(fields(found.get("error")).get("type"))
    return None


def _read_message_start(message: Fields, reply: Reply) -> ChunkOutput:
    note_names(reply, message)
    usage = fields(message.get("usage"))
    note_tier(reply, usage.get("service_tier"))
    note_name(reply, semconv.SERVER_REGION, usage.get("inference_geo"))
    if diagnostics := message.get("diagnostics"):
        miss = fields(fields(diagnostics).get("cache_miss_reason"))
        note_name(reply, semconv.PROMPT_MISS_REASON, miss.get("type"))
    if message.get("stop_reason") and message.get("content"):  # The whole message is in it.
        _read_message_delta({"delta": message, "usage": usage}, reply)
    else:
        # Its output count is a placeholder, which must not stand if the stream stops early.
        _read_input_usage(usage, reply)
    blocks = items(message.get("content"))
    return merge_outputs([_read_block_start(fields(b), reply) for b in blocks]) if blocks else None


def _read_silent_delta(delta: Fields, reply: Reply) -> ChunkOutput:
    if delta.get("signature"):
        reply.reasoning_summarised = True  # All but the earliest models sum their thinking up.
    return None if delta.get("estimated_tokens") is None else PROGRESS


def _read_content(content: Fields) -> ChunkOutput:
    field, kind = _OUTPUT.get(text(content.get("type")).removesuffix("_delta"), ("", ""))
    if not (output := text(content.get(field))) or not kind:
        return None
    if field == "content":  # A summary of the conversation so far, which nobody is shown
        return Output(kind, output, answer="")
    return output if kind == semconv.KIND_TEXT else Output(kind, output)


def _read_block_start(block: Fields, reply: Reply) -> ChunkOutput:
    name = text(block.get("type"))
    if name.endswith("tool_use"):
        reply.tool_calls += 1
        reply.running_tools += name != "tool_use"
        return Output(semconv.KIND_TOOL_CALL, text(block.get("name")))
    if name.endswith("tool_result"):
        reply.running_tools = max(reply.running_tools - 1, 0)
        return TOOL_RUNNING if reply.running_tools else PROGRESS
    if name == "redacted_thinking" and block.get("data"):
        reply.reasoning_summarised = reply.reasoning_withheld = True
        return Output(semconv.KIND_REASONING)
    if name == "fallback":
        _hand_over_to(fields(block.get("to")).get("model"), reply)
        return PROGRESS
    output = _read_content(block)
    if name == "compaction":
        reply.hides_tokens = True  # The usage leaves its tokens out.
        return output or TOOL_RUNNING
    if name == "thinking" and not output:
        reply.reasoning_withheld = True  # Until some of it shows
        return PROGRESS
    if name == "text":
        reply.running_tools = 0
    return output


def _hand_over_to(model: Any, reply: Reply) -> None:
    """The SDK's middleware names a model as the program did, which may be by an alias."""
    if (name := real_label(model)) and not re.fullmatch(
        rf"{re.escape(name)}-\d{{8}}", reply.model or ""
    ):
        reply.model = name


def _read_message_delta(event: Fields, reply: Reply) -> None:
    if reason := label(fields(event.get("delta")).get("stop_reason")):
        reply.finish(reason)
    usage = fields(event.get("usage"))
    _read_input_usage(usage, reply)
    reply.output_tokens = best_count(usage.get("output_tokens"), reply.output_tokens)
    thinking = fields(usage.get("output_tokens_details")).get("thinking_tokens")
    reply.reasoning_tokens = best_count(thinking, reply.reasoning_tokens)
    if iterations := items(usage.get("iterations")):
        _read_iterations([fields(each) for each in iterations], reply)


def _read_iterations(iterations: list[Fields], reply: Reply) -> None:
    """Where several models have answered, the usage itself covers only the last one."""
    turns = [each for each in iterations if each.get("type") in ("message", "fallback_message")]
    if len(turns) < 2:
        return
    reply.hides_tokens = True
    _hand_over_to(turns[-1].get("model"), reply)
    sums = {name: sum(count(turn.get(name)) or 0 for turn in turns) for name in _COUNTS}
    _read_input_usage(sums, reply)
    if sums["output_tokens"] > (reply.output_tokens or 0):
        reply.output_tokens, reply.reasoning_tokens = sums["output_tokens"], None


def _read_input_usage(usage: Fields, reply: Reply) -> None:
    """Each count is a running total, and `input_tokens` leaves the cached tokens out."""
    uncached = count(usage.get("input_tokens"))
    read = count(usage.get("cache_read_input_tokens"))
    written = count(usage.get("cache_creation_input_tokens"))
    if reply.input_tokens is not None and (uncached is None or not (uncached or read or written)):
        uncached = reply.input_tokens - _cached(reply)
    reply.cache_read_tokens = best_count(read, reply.cache_read_tokens)
    reply.cache_write_tokens = best_count(written, reply.cache_write_tokens)
    if uncached is not None:
        reply.input_tokens = uncached + _cached(reply)


def _cached(reply: Reply) -> int:
    return (reply.cache_read_tokens or 0) + (reply.cache_write_tokens or 0)


def _opens_stream(event: Fields) -> bool:
    return event.get("type") == "message_start" and "content" in fields(event.get("message"))


MESSAGES = Dialect(
    name="messages",
    operation="chat",
    provider="anthropic",
    paths=("/v1/messages", ":streamRawPredict"),
    read=read_messages_event,
    opens_with=_opens_stream,
    telling_words=("message_start",),
)
