"""OpenAI's Responses API."""

from typing import Any

from firsttoken import semconv
from firsttoken.dialects.dialect import Dialect
from firsttoken.dialects.fields import (
    Fields,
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
from firsttoken.timing.output import PROGRESS, TOOL_RUNNING, ChunkOutput, Output

_FINAL_EVENTS = (
    "response.completed",
    "response.incomplete",
    "response.failed",
    "response.done",
    "response.cancelled",
)
_FINISH_REASONS = {"max_output_tokens": "length"}
# The items that stay open while the provider does their work, and the events that tell of it
_HOSTED_ITEMS = (
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
    "mcp_list_tools",
    "compaction",
)
_HOSTED_EVENTS = tuple(f"response.{item}" for item in _HOSTED_ITEMS)
# The provider runs these once they are whole. If it leaves one to the program, the response ends.
_CALLS_WITH_OUTPUT_ITEM = (
    "shell_call",
    "tool_search_call",
    "clock_call",
    "video_metadata_call",
    "video_read_call",
    "multi_agent_call",
    "program",
)


def read_responses_event(event: Any, reply: Reply) -> ChunkOutput:
    if reply.expects_text:
        try:
            # By its dictionary, which is quicker than asking pydantic for each field.
            top = event.__dict__
            if top["type"] == "response.output_text.delta" and type(delta := top["delta"]) is str:
                return delta or None
        except (AttributeError, KeyError):
            pass
    reply.expects_text = not isinstance(event, dict)
    found = fields(event)
    name = label(found.get("type")) or ""
    if name == "response.shell_call_output_content.delta":  # What the command printed
        return TOOL_RUNNING
    if name.endswith(".delta"):
        return _read_delta(name, found.get("delta"), reply)
    if name.endswith(".partial_image"):
        return Output(semconv.KIND_IMAGE, runs_tool=True)
    if name == "response.output_item.added":
        return _read_item_start(fields(found.get("item")), reply)
    if name == "response.output_item.done":
        return _read_item_end(text(fields(found.get("item")).get("type")), reply)
    if name == "response.shell_call_command.added" and (command := text(found.get("command"))):
        return Output(semconv.KIND_TOOL_CALL, command)
    if name.startswith(_HOSTED_EVENTS):
        is_over = name.endswith((".completed", ".failed")) and reply.running_tools < 2
        return PROGRESS if is_over else TOOL_RUNNING
    if name in ("error", "response.error") or (not name and found.get("error")):
        nested = fields(found.get("error"))
        reply.fail(found.get("code"), nested.get("code"), nested.get("type"))
    elif response := found.get("response"):
        _read_response(name, fields(response), reply)
    elif name in _FINAL_EVENTS:
        _read_response(name, {}, reply)
    return None


def _read_item_start(item: Fields, reply: Reply) -> ChunkOutput:
    kind = text(item.get("type"))
    is_hosted = kind in _HOSTED_ITEMS
    reply.running_tools = 0 if kind == "message" else reply.running_tools + is_hosted
    if kind.endswith("_call") or kind in ("mcp_approval_request", "program"):
        reply.tool_calls += 1
        written = text(item.get("name")) + text(item.get("code"))
        if kind == "mcp_approval_request":
            written += text(item.get("arguments"))
        return Output(semconv.KIND_TOOL_CALL, written, runs_tool=is_hosted)
    if is_hosted:
        return TOOL_RUNNING
    return PROGRESS if kind in ("reasoning", "agent_message") or kind.endswith("_output") else None


def _read_item_end(kind: str, reply: Reply) -> ChunkOutput:
    if kind in _HOSTED_ITEMS or kind.endswith("_output"):
        reply.running_tools = max(reply.running_tools - (kind in _HOSTED_ITEMS), 0)
        return TOOL_RUNNING if reply.running_tools else PROGRESS
    return TOOL_RUNNING if kind in _CALLS_WITH_OUTPUT_ITEM else None


def _read_delta(name: str, delta: Any, reply: Reply) -> ChunkOutput:
    if not (delta or text(delta)):
        return None
    if "reasoning" in name:
        reply.reasoning_summarised |= "summary" in name
        return Output(semconv.KIND_REASONING, text(delta))
    if "call" in name:
        return Output(semconv.KIND_TOOL_CALL, text(delta))
    if "refusal" in name:
        return Output(semconv.KIND_REFUSAL, text(delta))
    if "audio" in name:
        return Output(semconv.KIND_AUDIO, text(delta) if "transcript" in name else "")
    return text(delta) or None


def _read_response(name: str, response: Fields, reply: Reply) -> None:
    note_names(reply, response)
    note_tier(reply, response.get("service_tier"))
    if diagnostics := response.get("prompt_cache_diagnostics"):
        note_name(reply, semconv.PROMPT_MISS_REASON, fields(diagnostics).get("reason"))
    if name not in _FINAL_EVENTS:
        return
    error = fields(response.get("error"))
    has_error = error.get("code") or error.get("message")
    if name == "response.failed" or response.get("status") == "failed" or has_error:
        reply.fail(error.get("code"))
        reply.finish("error")
    elif name == "response.cancelled" or response.get("status") == "cancelled":
        reply.finish("cancelled")
    elif name == "response.incomplete" or response.get("status") == "incomplete":
        reason = (
            real_label(fields(response.get("incomplete_details")).get("reason")) or "incomplete"
        )
        reply.finish(_FINISH_REASONS.get(reason, reason))
    else:
        output = (fields(item).get("type") for item in items(response.get("output")))
        calls_tool = any(kind in ("function_call", "custom_tool_call") for kind in output)
        reply.finish("tool_calls" if calls_tool else "stop")
    usage = fields(response.get("usage"))
    prompt = fields(usage.get("input_tokens_details"))
    reply.input_tokens = count(usage.get("input_tokens"))
    reply.output_tokens = count(usage.get("output_tokens"))
    reply.cache_read_tokens = count(prompt.get("cached_tokens"))
    reply.cache_write_tokens = count(prompt.get("cache_write_tokens"))
    reply.reasoning_tokens = count(
        fields(usage.get("output_tokens_details")).get("reasoning_tokens")
    )


def _opens_stream(event: Fields) -> object:
    is_named = text(event.get("type")).startswith("response.")
    return is_named and event.keys() & {"response", "output_index", "item_id"}


RESPONSES = Dialect(
    name="responses",
    operation="chat",
    provider="openai",
    paths=("/responses",),
    read=read_responses_event,
    opens_with=_opens_stream,
    telling_words=("response.",),
    is_resumable=True,
    allows_bare_json=False,
)
