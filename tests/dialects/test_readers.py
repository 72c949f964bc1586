"""Chunks that the recordings lack, as the providers' references describe them."""

import pytest

from firsttoken.dialects.anthropic_messages import read_messages_event
from firsttoken.dialects.openai_chat import read_chat_chunk
from firsttoken.dialects.openai_responses import read_responses_event
from firsttoken.dialects.requests import provider_of_host, server_of
from firsttoken.facts import Reply
from firsttoken.timing.output import as_output, is_output


def told(read, chunk):
    output = read(chunk, Reply())
    return as_output(output)[:2] if is_output(output) else None


def after(read, *chunks):
    reply = Reply()
    for chunk in chunks:
        read(chunk, reply)
    return reply


@pytest.mark.parametrize(
    ("delta", "expected"),
    [
        ({"role": "assistant", "content": "", "refusal": None, "tool_calls": []}, None),
        (None, None),
        (
            {"content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]},
            ("text", "ab"),
        ),
        ({"content": [{"type": "text", "text": ""}]}, None),
        ({"content": [{"type": "thinking", "thinking": [{"text": "hm"}]}]}, ("reasoning", "hm")),
        ({"reasoning": "hm", "reasoning_details": [{"text": "hm"}]}, ("reasoning", "hm")),
        (
            {"reasoning_details": [{"type": "reasoning.summary", "summary": "s"}]},
            ("reasoning", "s"),
        ),
        ({"reasoning_details": [{"type": "reasoning.encrypted", "data": "x"}]}, None),
        ({"reasoning_content": "hm", "content": "so"}, ("text", "hmso")),
        ({"refusal": "no"}, ("refusal", "no")),
        ({"function_call": {"name": "f", "arguments": ""}}, ("tool_call", "f")),
        ({"audio": {"data": "AAAA"}}, ("audio", "")),
        ({"audio": {"id": "a", "expires_at": 1}}, None),
        ({"images": [{"image_url": {}}]}, ("image", "")),
    ],
)
def test_chat_output(delta, expected):
    assert told(read_chat_chunk, {"choices": [{"index": 0, "delta": delta}]}) == expected


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ({"type": "response.output_text.delta", "delta": ""}, None),
        ({"type": "response.output_text.done", "text": "a"}, None),
        ({"type": "response.refusal.delta", "delta": "no"}, ("refusal", "no")),
        ({"type": "response.audio.delta", "delta": "AAAA"}, ("audio", "")),
        ({"type": "response.image_generation_call.partial_image"}, ("image", "")),
        ({"type": "response.output_item.added", "item": {"type": "reasoning"}}, None),
        (
            {"type": "response.output_item.added", "item": {"type": "web_search_call"}},
            ("tool_call", ""),
        ),
    ],
)
def test_responses_output(event, expected):
    assert told(read_responses_event, event) == expected


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        ({"content_block": {"type": "text", "text": "a"}}, ("text", "a")),
        ({"content_block": {"type": "redacted_thinking", "data": "x"}}, ("reasoning", "")),
        ({"content_block": {"type": "mcp_tool_use", "name": "f"}}, ("tool_call", "f")),
        ({"content_block": {"type": "web_search_tool_result", "content": "found"}}, None),
        ({"delta": {"type": "compaction_delta", "content": "so far"}}, ("text", "so far")),
        ({"delta": {"type": "signature_delta", "signature": "x"}}, None),
        ({"delta": {"type": "input_json_delta", "partial_json": ""}}, None),
    ],
)
def test_messages_output(part, expected):
    kind = "content_block_delta" if "delta" in part else "content_block_start"
    assert told(read_messages_event, {"type": kind, **part}) == expected


def test_anthropics_counts_are_running_totals_without_the_cache():
    usage = {"input_tokens": 5, "cache_read_input_tokens": 10, "cache_creation_input_tokens": 20}
    reply = after(
        read_messages_event,
        {"type": "message_start", "message": {"usage": {**usage, "output_tokens": 1}}},
        {"type": "message_delta", "usage": {"output_tokens": 4}},
        {"type": "message_delta", "usage": {"output_tokens": 9, "input_tokens": 7}},
    )
    assert (reply.input_tokens, reply.output_tokens, reply.cache_write_tokens) == (37, 9, 20)


def test_reasoning_that_is_counted_apart_is_added_to_the_output():
    usage = {
        "prompt_tokens": 5,
        "completion_tokens": 3,
        "completion_tokens_details": {"reasoning_tokens": 40},
    }
    assert after(read_chat_chunk, {"usage": {**usage, "total_tokens": 48}}).output_tokens == 43


def test_openrouters_error_comes_as_a_finish_reason():
    choice = {"finish_reason": "error", "error": {"code": 502, "message": "upstream"}}
    assert after(read_chat_chunk, {"choices": [choice]}).error == "502"


def test_an_error_code_that_is_free_text_is_not_kept():
    assert after(read_responses_event, {"type": "error", "code": "you said: hi"}).error == "_OTHER"


@pytest.mark.parametrize(
    ("url", "server", "provider"),
    [
        ("https://user:secret@api.groq.com/openai/v1?key=k", ("api.groq.com", 443), "groq"),
        ("https://mine.openai.azure.com", ("mine.openai.azure.com", 443), "azure.ai.openai"),
        (
            "https://bedrock-runtime.eu-west-1.amazonaws.com",
            ("bedrock-runtime.eu-west-1.amazonaws.com", 443),
            "aws.bedrock",
        ),
        ("http://notgroq.com:81", ("notgroq.com", 81), None),
        ("http://[broken", (None, None), None),
    ],
)
def test_servers_and_their_providers(url, server, provider):
    assert server_of(url) == server
    assert provider_of_host(server[0]) == provider
