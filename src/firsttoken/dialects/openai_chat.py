"""OpenAI's chat and legacy completions, with the additions of the servers that imitate them."""

from collections.abc import Iterator
from typing import Any

from firsttoken import semconv
from firsttoken.dialects.fields import Fields, count, fields, first_count, items, label, text
from firsttoken.facts import Reply
from firsttoken.timing.output import ChunkOutput, Output, as_output, merge_outputs

# The fields of a delta that can hold output other than plain text.
_OTHER_OUTPUT = (
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "thinking_blocks",
    "tool_calls",
    "function_call",
    "refusal",
    "audio",
    "images",
)


def read_chat_chunk(chunk: Any, reply: Reply) -> ChunkOutput:
    # Nearly every chunk is a piece of text and nothing else.
    if reply.expects_text:
        try:
            (choice,) = chunk.choices
            delta = choice.delta
            content = delta.content
            more = choice.finish_reason or delta.tool_calls or chunk.usage
            if content and not more and type(content) is str:
                return content
        except (AttributeError, TypeError, ValueError):
            pass
    return read_any_chunk(chunk, reply)


def read_any_chunk(chunk: Any, reply: Reply) -> ChunkOutput:
    """Reads a chat or a legacy completion chunk in full, whatever its shape."""
    top = fields(chunk)
    if not (reply.id and reply.model):
        reply.id = reply.id or label(top.get("id"))
        reply.model = reply.model or label(top.get("model"))
    if error := top.get("error"):
        _read_error(error, reply)
    output = None
    if choices := top.get("choices"):
        for choice in items(choices):
            part = _read_choice(fields(choice), reply)
            output = merge_outputs((output, part)) if output else part
    if usage := top.get("usage") or ("x_groq" in top and fields(top["x_groq"]).get("usage")):
        return _with_running_usage(output, fields(usage), reply)
    # A chunk that follows reasoning can hold the last of it beside the first text.
    reply.expects_text = type(output) is str and top is not chunk
    if output and not reply.finish_reasons:
        reply.output_tokens = None  # A count from before this output is not the total.
    return output


def read_usage(usage: Fields, reply: Reply) -> None:
    """A count that is not there stays as it was."""
    if (tokens := count(usage.get("prompt_tokens"))) is not None:
        reply.input_tokens = tokens
    if (tokens := count(usage.get("completion_tokens"))) is not None:
        reply.output_tokens = tokens
    prompt = fields(usage.get("prompt_tokens_details"))
    reply.cache_read_tokens = first_count(
        prompt.get("cached_tokens"), usage.get("prompt_cache_hit_tokens"), reply.cache_read_tokens
    )
    if "cache_write_tokens" in prompt or "cache_creation_input_tokens" in usage:
        reply.cache_write_tokens = first_count(
            prompt.get("cache_write_tokens"),
            usage.get("cache_creation_input_tokens"),
            reply.cache_write_tokens,
        )
    if details := usage.get("completion_tokens_details"):
        reasoning = fields(details).get("reasoning_tokens")
        reply.reasoning_tokens = first_count(reasoning, reply.reasoning_tokens)
    if reply.reasoning_tokens:
        _include_reasoning(count(usage.get("total_tokens")), reply)


def _include_reasoning(total: int | None, reply: Reply) -> None:
    """xAI counts reasoning beside the completion and not in it, as its total shows."""
    prompt, output, reasoning = reply.input_tokens, reply.output_tokens, reply.reasoning_tokens
    if prompt and output is not None and reasoning and total == prompt + output + reasoning:
        reply.output_tokens = output + reasoning


def _with_running_usage(output: ChunkOutput, usage: Fields, reply: Reply) -> ChunkOutput:
    """Where every chunk carries the running total, the difference is this chunk's tokens."""
    before = reply.output_tokens
    read_usage(usage, reply)
    reply.expects_text = False
    if not output or before is None or reply.output_tokens is None or reply.output_tokens <= before:
        return output
    return as_output(output)._replace(tokens=reply.output_tokens - before)


def _read_error(error: Any, reply: Reply) -> None:
    details = fields(error)
    reply.fail(details.get("code"), details.get("type"))


def _read_choice(choice: Fields, reply: Reply) -> ChunkOutput:
    if (reason := choice.get("finish_reason")) and (reason := label(reason)):
        reply.finish(reason, count(choice.get("index")) or 0)
        if reason == "error" and reply.error is None:
            _read_error(choice.get("error"), reply)
    delta = fields(choice.get("delta")) or choice
    content = delta.get("content") or choice.get("text") or delta.get("text")
    if not isinstance(content, list) and not any(map(delta.get, _OTHER_OUTPUT)):
        return (content or None) if isinstance(content, str) else None
    parts = _read_parts(content) if isinstance(content, list) else [text(content)]
    return merge_outputs([_read_reasoning(delta, reply), *parts, *_read_rest(delta, reply)])


def _read_parts(parts: list[Any]) -> Iterator[ChunkOutput]:
    """Mistral sends `content` as a list, with its reasoning in it."""
    for part in parts:
        found = fields(part)
        thinking = found.get("thinking")
        pieces = (text(fields(piece).get("text")) for piece in items(thinking))
        if thought := text(thinking) or "".join(pieces):
            yield Output(semconv.KIND_REASONING, thought)
        yield text(part) or text(found.get("text"))


def _read_reasoning(delta: Fields, reply: Reply) -> Output | None:
    """Servers that send reasoning under several names send the same words under each."""
    details = [fields(detail) for detail in items(delta.get("reasoning_details"))]
    if any(detail.get("summary") for detail in details):
        reply.reasoning_summarised = True
    thought = (
        text(delta.get("reasoning_content"))
        or text(delta.get("reasoning"))
        or "".join(text(detail.get("text")) or text(detail.get("summary")) for detail in details)
    )
    blocks = (fields(block) for block in items(delta.get("thinking_blocks")))
    if thought or any(block.get("thinking") or block.get("data") for block in blocks):
        return Output(semconv.KIND_REASONING, thought)
    return None


def _read_rest(delta: Fields, reply: Reply) -> Iterator[Output]:
    if refusal := text(delta.get("refusal")):
        yield Output(semconv.KIND_REFUSAL, refusal)
    calls = [fields(call) for call in items(delta.get("tool_calls"))]
    if function := delta.get("function_call"):
        calls.append({"function": function})
    for call in calls:
        tool = fields(call.get("function") or call.get("custom"))
        name, arguments = text(tool.get("name")), tool.get("arguments") or tool.get("input")
        reply.tool_calls += bool(name)
        if name or arguments or call.get("id"):
            yield Output(semconv.KIND_TOOL_CALL, name + text(arguments))
    audio = fields(delta.get("audio"))
    if audio.get("data") or audio.get("transcript"):
        yield Output(semconv.KIND_AUDIO, text(audio.get("transcript")))
    if items(delta.get("images")):
        yield Output(semconv.KIND_IMAGE)
