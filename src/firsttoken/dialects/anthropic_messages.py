"""Anthropic's Messages API."""

from typing import Any

from firsttoken import semconv
from firsttoken.dialects.fields import Fields, count, fields, first_count, label, text
from firsttoken.facts import Reply
from firsttoken.timing.output import ChunkOutput, Output

# By the type of a delta or a block: the field that holds its output, and the kind of that.
_OUTPUT = {
    "text": ("text", semconv.KIND_TEXT),
    "thinking": ("thinking", semconv.KIND_REASONING),
    "input_json": ("partial_json", semconv.KIND_TOOL_CALL),
    "compaction": ("content", semconv.KIND_TEXT),
}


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
        output = _read_content(fields(found.get("delta")))
        reply.expects_text = type(output) is str and found is not event
        return output
    reply.expects_text = False
    if name == "content_block_start":
        return _read_block_start(fields(found.get("content_block")), reply)
    if name == "message_start":
        message = fields(found.get("message"))
        reply.id, reply.model = label(message.get("id")), label(message.get("model"))
        # Its output count is a placeholder, which must not stand if the stream stops early.
        _read_input_usage(fields(message.get("usage")), reply)
    elif name == "message_delta":
        _read_message_delta(found, reply)
    elif name == "message_stop":
        reply.finished = True
    elif name == "error":
        reply.fail(fields(found.get("error")).get("type"))
    return None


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
        return Output(semconv.KIND_TOOL_CALL, text(block.get("name")))
    if name == "redacted_thinking" and block.get("data"):
        reply.reasoning_summarised = True
        return Output(semconv.KIND_REASONING)
    return _read_content(block)


def _read_message_delta(event: Fields, reply: Reply) -> None:
    if reason := label(fields(event.get("delta")).get("stop_reason")):
        reply.finish(reason)
    usage = fields(event.get("usage"))
    _read_input_usage(usage, reply)
    reply.output_tokens = first_count(usage.get("output_tokens"), reply.output_tokens)
    thinking = count(fields(usage.get("output_tokens_details")).get("thinking_tokens"))
    reply.reasoning_tokens = first_count(thinking, reply.reasoning_tokens)


def _read_input_usage(usage: Fields, reply: Reply) -> None:
    """Each count is a running total, and `input_tokens` leaves the cached tokens out."""
    uncached = count(usage.get("input_tokens"))
    if uncached is None and reply.input_tokens is not None:
        uncached = reply.input_tokens - _cached(reply)
    reply.cache_read_tokens = first_count(
        usage.get("cache_read_input_tokens"), reply.cache_read_tokens
    )
    reply.cache_write_tokens = first_count(
        usage.get("cache_creation_input_tokens"), reply.cache_write_tokens
    )
    if uncached is not None:
        reply.input_tokens = uncached + _cached(reply)


def _cached(reply: Reply) -> int:
    return (reply.cache_read_tokens or 0) + (reply.cache_write_tokens or 0)
