"""Bedrock's Converse API, which is also the native format of Amazon's Nova models."""

from typing import Any

from firsttoken import semconv
from firsttoken.dialects.fields import Fields, best_count, count, fields, label, text
from firsttoken.dialects.server_account import note_tier
from firsttoken.facts import Reply
from firsttoken.timing.output import PROGRESS, TOOL_RUNNING, ChunkOutput, Output


def read_converse_event(event: Any, reply: Reply) -> ChunkOutput:
    if block := event.get("contentBlockDelta"):
        delta = fields(fields(block).get("delta"))
        return text(delta.get("text")) or _read_other_delta(delta, reply)
    if block := event.get("contentBlockStart"):
        return _read_block_start(fields(fields(block).get("start")), reply)
    if "contentBlockStop" in event:
        return TOOL_RUNNING if reply.running_tools else None
    if "messageStop" in event:
        reply.finished = True
        if reason := label(fields(event["messageStop"]).get("stopReason")):
            reply.finish(reason)
    elif usage := fields(fields(event.get("metadata")).get("usage")):
        note_tier(reply, fields(event["metadata"].get("serviceTier")).get("type"))
        read_input_usage(usage, reply)
        reply.output_tokens = count(usage.get("outputTokens"))
    return None


def _read_block_start(start: Fields, reply: Reply) -> ChunkOutput:
    if tool := fields(start.get("toolUse")):
        reply.tool_calls += 1
        reply.running_tools += tool.get("type") == "server_tool_use"
        return Output(semconv.KIND_TOOL_CALL, text(tool.get("name")))
    if "toolResult" in start:
        reply.running_tools = max(reply.running_tools - 1, 0)
        return TOOL_RUNNING if reply.running_tools else PROGRESS
    return None


def read_input_usage(usage: Fields, reply: Reply) -> None:
    """Bedrock spells each count in two ways, and leaves the cached tokens out of the input."""
    uncached, read, written = (
        best_count(usage.get(f"{name}Tokens"), usage.get(f"{name}TokenCount"))
        for name in ("input", "cacheReadInput", "cacheWriteInput")
    )
    reply.cache_read_tokens, reply.cache_write_tokens = read, written
    if uncached is not None:
        reply.input_tokens = uncached + (read or 0) + (written or 0)


def _read_other_delta(delta: Fields, reply: Reply) -> Output | None:
    if arguments := text(fields(delta.get("toolUse")).get("input")):
        return Output(semconv.KIND_TOOL_CALL, arguments)
    reasoning = fields(delta.get("reasoningContent"))
    if reasoning.get("redactedContent"):
        reply.reasoning_withheld = True
        return Output(semconv.KIND_REASONING)
    if thought := text(reasoning.get("text")):
        reply.reasoning_summarised |= thought == "[REDACTED]"  # Nova's
        return Output(semconv.KIND_REASONING, thought)
    if reasoning.get("signature"):
        reply.reasoning_summarised = True
    if delta.get("toolResult"):
        return TOOL_RUNNING if reply.running_tools else PROGRESS
    if fields(delta.get("image")).get("source"):
        return Output(semconv.KIND_IMAGE)
    return None
