"""OpenAI's Responses API."""

from typing import Any

from firsttoken import semconv
from firsttoken.dialects.fields import Fields, count, fields, items, label, text
from firsttoken.facts import Reply
from firsttoken.timing.output import ChunkOutput, Output

_FINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_FINISH_REASONS = {"max_output_tokens": "length"}


def read_responses_event(event: Any, reply: Reply) -> ChunkOutput:
    if reply.expects_text:
        try:
            if event.type == "response.output_text.delta":
                delta = event.delta
                if type(delta) is str:
                    return delta or None
        except AttributeError:
            pass
    reply.expects_text = not isinstance(event, dict)
    found = fields(event)
    name = label(found.get("type")) or ""
    if name.endswith(".delta"):
        return _read_delta(name, found.get("delta"), reply)
    if name.endswith(".partial_image"):
        return Output(semconv.KIND_IMAGE)
    if name == "response.output_item.added":
        item = fields(found.get("item"))
        if text(item.get("type")).endswith("_call"):
            reply.tool_calls += 1
            return Output(semconv.KIND_TOOL_CALL, text(item.get("name")))
    elif name == "error" or (not name and found.get("error")):
        nested = fields(found.get("error"))
        reply.fail(found.get("code"), nested.get("code"), nested.get("type"))
    elif response := found.get("response"):
        _read_response(name, fields(response), reply)
    elif name in _FINAL_EVENTS:
        _read_response(name, {}, reply)
    return None


def _read_delta(name: str, delta: Any, reply: Reply) -> ChunkOutput:
    if not delta:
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
    reply.id = label(response.get("id")) or reply.id
    reply.model = label(response.get("model")) or reply.model
    if name not in _FINAL_EVENTS:
        return
    if name == "response.failed" or response.get("status") == "failed":
        reply.fail(fields(response.get("error")).get("code"))
        reply.finish("error")
    elif name == "response.incomplete" or response.get("status") == "incomplete":
        reason = label(fields(response.get("incomplete_details")).get("reason")) or "incomplete"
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
