"""OpenAI's chat and legacy completions, with the additions of the servers that imitate them."""

from collections.abc import Iterator
from itertools import compress
from typing import Any

from firsttoken import semconv
from firsttoken.dialects.dialect import Dialect
from firsttoken.dialects.fields import (
    Fields,
    best_count,
    count,
    fields,
    is_text,
    items,
    label,
    note_names,
    text,
)
from firsttoken.dialects.requests import count_prompts, read_request
from firsttoken.dialects.server_account import ACCOUNT_FIELDS, note_tier, read_chat_account
from firsttoken.facts import Reply, Request, is_giving_up
from firsttoken.timing.output import (
    PROGRESS,
    ChunkOutput,
    Output,
    as_output,
    merge_outputs,
    of_choice,
)

# The fields of a delta that can hold output other than text.
_OTHER_OUTPUT = {
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "reasoning_text",
    "thinking",
    "thinking_blocks",
    "tool_call_id",
    "tool_calls",
    "function_call",
    "refusal",
    "audio",
    "images",
}
#: The fields of a chunk that only some servers send.
_ADDITIONS = ACCOUNT_FIELDS | {"error", "base_resp"}


def read_chat_chunk(chunk: Any, reply: Reply) -> ChunkOutput:
    # Nearly every chunk is a piece of text and nothing else.
    if reply.expects_text:
        try:
            # By their dictionaries, which is quicker than asking pydantic for each field.
            top = chunk.__dict__
            (only,) = top["choices"]
            choice = only.__dict__
            delta = choice["delta"].__dict__
            if not (choice["finish_reason"] or delta["tool_calls"] or top["usage"]):
                content = delta["content"]
                if content and type(content) is str:
                    return content
        except (AttributeError, KeyError, TypeError, ValueError):
            pass
    return read_any_chunk(chunk, reply)


def read_any_chunk(chunk: Any, reply: Reply) -> ChunkOutput:
    """Reads a chat or a legacy completion chunk in full, whatever its shape."""
    top = fields(chunk)
    output = None
    if choices := top.get("choices"):
        for choice in items(choices):
            part = _read_choice(fields(choice), reply)
            output = merge_outputs((output, part)) if output else part
    elif not top.get("usage"):
        _read_bare_error(top, reply)
    if tier := top.get("service_tier"):
        note_tier(reply, tier)
    if not _ADDITIONS.isdisjoint(top):
        _read_additions(top, reply)
    if not reply.is_named and (output or not (reply.id and reply.model)):
        note_names(reply, top)
        reply.is_named = bool(output and reply.id and reply.model)
    if usage := top.get("usage"):
        return _with_running_usage(output, fields(usage), reply)
    # A chunk that follows reasoning can hold the last of it beside the first text.
    reply.expects_text = type(output) is str and top is not chunk and reply.choices == 1
    if output and not reply.finish_reasons:
        reply.output_tokens = None  # A count from before this output is not the total.
    return output


def _read_additions(top: Fields, reply: Reply) -> None:
    read_chat_account(top, reply)
    if error := top.get("error"):
        _read_error(error, reply)
    elif code := fields(top.get("base_resp")).get("status_code"):
        reply.fail(code)  # MiniMax
    if usage := fields(top.get("x_groq")).get("usage"):
        read_usage(fields(usage), reply)


def read_usage(usage: Fields, reply: Reply) -> None:
    """A count that is not there, or is zero, leaves an earlier one as it was."""
    reply.input_tokens = best_count(usage.get("prompt_tokens"), reply.input_tokens)
    reply.output_tokens = best_count(usage.get("completion_tokens"), reply.output_tokens)
    prompt = fields(usage.get("prompt_tokens_details"))
    reply.cache_read_tokens = best_count(
        prompt.get("cached_tokens"),
        usage.get("prompt_cache_hit_tokens"),
        usage.get("cache_read_input_tokens"),
        usage.get("cached_tokens"),
        reply.cache_read_tokens,
    )
    if "cache_write_tokens" in prompt or "cache_creation_input_tokens" in usage:
        reply.cache_write_tokens = best_count(
            prompt.get("cache_write_tokens"),
            usage.get("cache_creation_input_tokens"),
            reply.cache_write_tokens,
        )
    if (details := usage.get("completion_tokens_details")) or "reasoning_tokens" in usage:
        details = fields(details)
        reply.reasoning_tokens = best_count(
            details.get("reasoning_tokens"), usage.get("reasoning_tokens"), reply.reasoning_tokens
        )
        if rejected := details.get("rejected_prediction_tokens"):
            reply.discarded_tokens = count(rejected) or 0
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
    if not ACCOUNT_FIELDS.isdisjoint(usage):
        read_chat_account(usage, reply)
    reply.expects_text = False
    if output and not usage.get("completion_tokens") and not reply.finish_reasons:
        reply.output_tokens = 0  # A count from before this output is not the total.
    if not output or before is None or reply.output_tokens is None or reply.output_tokens <= before:
        return output
    return as_output(output)._replace(tokens=reply.output_tokens - before)


def _read_error(error: Any, reply: Reply) -> None:
    details = fields(error)
    reply.fail(details.get("code"), details.get("type"))


def _read_bare_error(top: Fields, reply: Reply) -> None:
    """Some servers send an error's fields in place of a chunk's, where no SDK looks for them."""
    is_error = "error" in (top.get("object"), top.get("type")) or top.get("error_type")
    if is_error or (top.get("code") and top.get("message")) or top.get("detail"):
        reply.fail(top.get("code"), top.get("error_type"), top.get("type"))


def _read_finish(reason: Any, choice: Fields, reply: Reply) -> None:
    if (error := choice.get("error")) or (reason == "error" and reply.error is None):
        _read_error(error, reply)
    # SGLang can send its own record of the finish, and OpenRouter sends the upstream's word too.
    if name := label(reason) or label(fields(reason).get("type")):
        reply.finish(name, count(choice.get("index")) or 0)
    # LiteLLM keeps that word one level down.
    native = (fields(choice.get("provider_specific_fields")) or choice).get("native_finish_reason")
    if native and name != "content_filter" and is_giving_up(label(native) or ""):
        reply.fail(reply.error, native)


def _read_choice(choice: Fields, reply: Reply) -> ChunkOutput:
    if (reason := choice.get("finish_reason")) or "error" in choice:
        _read_finish(reason, choice, reply)
    delta = fields(choice.get("delta")) or choice
    content = delta.get("content")
    if not (content and isinstance(content, (str, list))):
        content = text(content) or text(choice.get("text")) or text(delta.get("text"))
    # With no text, any field may hold the number 0 as its output.
    filled_fields = compress(delta, delta.values() if content else map(_is_filled, delta.values()))
    if not isinstance(content, list) and _OTHER_OUTPUT.isdisjoint(filled_fields):
        output: ChunkOutput = content or None
    elif delta.get("role") == "tool":  # The result of a tool that the provider has run
        return PROGRESS
    else:
        reasoning = _read_reasoning(delta, reply)
        if reasoning and content == reasoning.text:  # A gateway has copied it into the text.
            content = None
        parts = _read_parts(content) if isinstance(content, list) else [text(content)]
        output = merge_outputs([reasoning, *parts, *_read_rest(delta, reply)])
    return of_choice(count(choice["index"]), output) if choice.get("index") else output


def _is_filled(value: Any) -> bool:
    return bool(value or (value is not None and text(value)))


def _read_parts(parts: list[Any]) -> Iterator[ChunkOutput]:
    """Mistral and Databricks send `content` as a list, with the reasoning in it."""
    for part in parts:
        found = fields(part)
        thinking = found.get("thinking") or found.get("summary")
        pieces = (text(fields(piece).get("text")) for piece in items(thinking))
        if thought := text(found.get("thinking")) or text(thinking) or "".join(pieces):
            yield Output(semconv.KIND_REASONING, thought)
        elif found.get("type") == "image_url":
            yield Output(semconv.KIND_IMAGE)
        elif (words := text(found.get("text"))) and found.get("type") in ("thinking", "reasoning"):
            yield Output(semconv.KIND_REASONING, words)
        else:
            yield words or text(part)


def _read_reasoning(delta: Fields, reply: Reply) -> Output | None:
    """Servers that send reasoning under several names send the same words under each."""
    details = [fields(detail) for detail in items(delta.get("reasoning_details"))]
    blocks = [fields(block) for block in items(delta.get("thinking_blocks"))]
    if any(each.get("summary") or each.get("signature") for each in (*details, *blocks)):
        reply.reasoning_summarised = True
    if any(each.get("data") for each in (*details, *blocks)):
        reply.reasoning_withheld = True
    thought = (
        text(delta.get("reasoning_content"))
        or text(delta.get("reasoning"))
        or text(delta.get("reasoning_text"))
        or text(delta.get("thinking"))
        or "".join(text(detail.get("text")) or text(detail.get("summary")) for detail in details)
    )
    if thought or any(text(block.get("thinking")) or block.get("data") for block in blocks):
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
        name = text(tool.get("name"))
        arguments = text(tool.get("arguments")) or text(tool.get("input"))
        reply.tool_calls += bool(name)
        if name or arguments or tool.get("arguments") or tool.get("input") or call.get("id"):
            yield Output(semconv.KIND_TOOL_CALL, name + arguments)
    audio = fields(delta.get("audio"))
    if audio.get("data") or text(audio.get("transcript")):
        yield Output(semconv.KIND_AUDIO, text(audio.get("transcript")))
    if items(delta.get("images")):
        yield Output(semconv.KIND_IMAGE)


def _opens_chat(event: Fields) -> object:
    choices, kind = items(event.get("choices")), event.get("object")
    if choices and isinstance(fields(choices[0]).get("delta"), dict) and kind != "text_completion":
        return True
    # Azure opens both APIs alike, with an event that has no choice and no kind.
    is_chunk = kind == "chat.completion.chunk" or "prompt_filter_results" in event
    return is_chunk and (choices or kind) and not _opens_completion(event)


def _opens_completion(event: Fields) -> bool:
    first = fields(next(iter(items(event.get("choices"))), None))
    return is_text(first.get("text")) and ("index" in first or "finish_reason" in first)


def _read_completion_request(operation: str, provider: str, body: Fields) -> Request:
    request = read_request(operation, provider, body)
    request.choices *= count_prompts(body)
    return request


CHAT = Dialect(
    name="chat",
    operation="chat",
    provider="openai",
    paths=("/chat/completions",),
    read=read_chat_chunk,
    opens_with=_opens_chat,
    telling_words=("choices", "chat.completion", "prompt_filter_results"),
    has_end_marker=True,
    allows_bare_json=False,
)
COMPLETIONS = Dialect(
    name="completions",
    operation="text_completion",
    provider="openai",
    paths=("/completions",),
    read=read_any_chunk,
    opens_with=_opens_completion,
    telling_words=("choices",),
    read_request=_read_completion_request,
    has_end_marker=True,
    allows_bare_json=False,
)
