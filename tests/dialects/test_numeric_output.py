"""A token that looks like a number may come as a JSON number. It is output like any other."""

import json

import pytest

from firsttoken.dialects.bedrock_converse import read_converse_event
from firsttoken.dialects.bedrock_invoke import InvokeReply, read_invoke_event
from firsttoken.dialects.openai_realtime import read_realtime_event
from firsttoken.dialects.recognition import DIALECTS, dialect_of_event
from firsttoken.dialects.watsonx import GenerationReply, read_generation_chunk
from firsttoken.facts import Reply
from firsttoken.timing.output import as_output, is_output

TOKEN = "the token"


def chat(**delta):
    return "chat", {"choices": [{"index": 0, "delta": delta}]}


def block(kind, field):
    return "messages", {"type": "content_block_delta", "delta": {"type": kind, field: TOKEN}}


def cohere(kind, **message):
    return "cohere-v2", {"type": kind, "delta": {"message": message}}


def gemini(**part):
    return "gemini", {"candidates": [{"content": {"parts": [part]}}]}


LEGACY = "completions", {"choices": [{"index": 0, "text": TOKEN}]}
GENERATE = "ollama-generate", {"model": "m", "done": False, "response": TOKEN}
EVENTS = [
    (*chat(content=TOKEN), "text"),
    (*chat(content=[{"type": "text", "text": TOKEN}]), "text"),
    (*chat(content=[{"type": "thinking", "thinking": TOKEN}]), "reasoning"),
    (*chat(content="", reasoning_content=TOKEN), "reasoning"),
    (*chat(refusal=TOKEN), "refusal"),
    (*chat(tool_calls=[{"function": {"arguments": TOKEN}}]), "tool_call"),
    (*chat(audio={"transcript": TOKEN}), "audio"),
    (*LEGACY, "text"),
    ("responses", {"type": "response.output_text.delta", "delta": TOKEN}, "text"),
    ("responses", {"type": "response.reasoning_text.delta", "delta": TOKEN}, "reasoning"),
    ("realtime", {"type": "response.output_text.delta", "delta": TOKEN}, "text"),
    (*block("text_delta", "text"), "text"),
    (*block("thinking_delta", "thinking"), "reasoning"),
    (*block("input_json_delta", "partial_json"), "tool_call"),
    (*gemini(text=TOKEN), "text"),
    (*gemini(text=TOKEN, thought=True), "reasoning"),
    (*GENERATE, "text"),
    ("ollama-chat", {"message": {"content": TOKEN}}, "text"),
    ("ollama-chat", {"message": {"content": "", "thinking": TOKEN}}, "reasoning"),
    (*cohere("content-delta", content={"text": TOKEN}), "text"),
    (*cohere("content-delta", content={"thinking": TOKEN}), "reasoning"),
    (*cohere("tool-plan-delta", tool_plan=TOKEN), "reasoning"),
    ("cohere-chat", {"event_type": "text-generation", "text": TOKEN}, "text"),
    ("converse", {"contentBlockDelta": {"delta": {"text": TOKEN}}}, "text"),
    ("invoke", {"generation": TOKEN}, "text"),
    ("invoke", {"outputText": TOKEN}, "text"),
    ("watsonx", {"results": [{"generated_text": TOKEN}]}, "text"),
    ("watsonx", TOKEN, "text"),
]


def with_token(event, value):
    return json.loads(json.dumps(event).replace(json.dumps(TOKEN), json.dumps(value)))


def read(dialect, event):
    if dialect == "invoke":
        return read_invoke_event({"chunk": {"bytes": json.dumps(event).encode()}}, InvokeReply())
    if dialect == "converse":
        return read_converse_event(event, Reply())
    if dialect == "realtime":
        return read_realtime_event(event, Reply())
    if dialect == "watsonx":
        return read_generation_chunk(event, GenerationReply())
    (found,) = (each for each in DIALECTS if each.name == dialect)
    return found.read(event, found.new_reply(1))


@pytest.mark.parametrize(("dialect", "event", "kind"), EVENTS)
def test_a_number_is_output_and_null_or_false_is_not(dialect, event, kind):
    for number, spelling in ((42, "42"), (0, "0"), (-2.5, "-2.5")):
        assert as_output(read(dialect, with_token(event, number)))[:2] == (kind, spelling)
    for nothing in (None, False):
        assert not is_output(read(dialect, with_token(event, nothing)))


@pytest.mark.parametrize(("dialect", "event"), [LEGACY, GENERATE])
def test_a_stream_that_opens_with_a_number_is_recognised(dialect, event):
    assert dialect_of_event(with_token(event, 0)).name == dialect
