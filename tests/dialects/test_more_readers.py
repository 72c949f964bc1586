"""Gemini's, Cohere's, Ollama's, Groq's and watsonx.ai's chunks that the recordings lack."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firsttoken.dialects.chat_variants import read_groq_chunk, read_mistral_event
from firsttoken.dialects.cohere import read_cohere_request, read_v1_event, read_v2_event
from firsttoken.dialects.gemini import GeminiReply, read_gemini_chunk, read_gemini_request
from firsttoken.dialects.ollama import read_ollama_chunk, read_ollama_request
from firsttoken.dialects.watsonx import (
    GenerationReply,
    read_generation_chunk,
    read_watsonx_chat_chunk,
    read_watsonx_request,
)
from firsttoken.facts import Reply
from firsttoken.timing.output import Output, is_output

REPLY_OF = {read_gemini_chunk: GeminiReply, read_generation_chunk: GenerationReply}


def read_all(read, *chunks):
    reply = REPLY_OF.get(read, Reply)()
    outputs = [read(chunk, reply) for chunk in chunks]
    reply.review()
    return [Output("text", o) if isinstance(o, str) else o for o in outputs], reply


def gemini(*parts, reason=None, **usage):
    counts = {f"{name}_token_count": count for name, count in usage.items()}
    candidate = {"content": {"parts": list(parts)}, "finish_reason": reason}
    return {"candidates": [candidate], "usage_metadata": counts}


def cohere(kind, **message):
    return {"type": kind, "delta": {"message": message}}


def groq(**tool):
    return {"choices": [{"delta": {"executed_tools": [{"type": "search", **tool}]}}]}


def generation(text, total, reason="not_finished", prompt=0):
    counts = {"generated_token_count": total, "input_token_count": prompt}
    return {"results": [{"generated_text": text, "stop_reason": reason, **counts}]}


CALL = {"name": "f", "arguments": {"a": "å"}}
OUTPUTS = {
    read_gemini_chunk: [
        (gemini({"text": "", "thought_signature": b"x"}), None),
        (gemini({"code_execution_result": {"output": "2"}}, {"tool_response": {"id": "1"}}), None),
        (gemini({"executable_code": {"code": "1+1"}}), ("tool_call", "1+1")),
        (gemini({"tool_call": {"tool_type": "URL_CONTEXT"}}), ("tool_call", "URL_CONTEXT")),
        (gemini({"function_call": {"will_continue": False}}), None),
        (
            gemini({"function_call": {"partial_args": [{"string_value": "Os"}]}}),
            ("tool_call", "Os"),
        ),
        (gemini({"inline_data": {"data": b"x", "mime_type": "image/png"}}), ("image", "")),
        (gemini({"inline_data": {"data": b"x", "mime_type": "audio/L16"}}), ("audio", "")),
        (gemini({"inline_data": {"data": b"x"}, "thought": True}), ("reasoning", "")),
        (gemini({"text": "hm", "thought": True}, {"text": "so"}), ("text", "hmso")),
    ],
    read_v2_event: [
        (cohere("tool-plan-delta", tool_plan="I"), ("reasoning", "I")),
        (cohere("content-start", content={"type": "thinking", "thinking": ""}), None),
        (cohere("citation-start", citations={"text": "a"}), None),
        (cohere("tool-call-delta", tool_calls={"function": {"arguments": ""}}), None),
    ],
    read_v1_event: [
        ({"event_type": "search-results", "documents": [{"text": "a"}]}, None),
        (
            {"event_type": "search-queries-generation", "search_queries": [{"text": "a"}]},
            ("tool_call", "a"),
        ),
        ({"event_type": "tool-calls-generation", "tool_calls": [CALL]}, ("tool_call", "f")),
    ],
    read_ollama_chunk: [
        ({"message": {"tool_calls": [{"function": CALL}]}}, ("tool_call", 'f{"a": "å"}')),
        ({"completed": 1, "total": 4}, None),
        ({"image": "AAAA", "done": True}, ("image", "")),
        ({"response": "last", "done": True}, ("text", "last")),
    ],
    read_groq_chunk: [
        (groq(arguments="{}"), ("tool_call", "search{}")),
        (groq(arguments="{}", output="found"), None),
    ],
}


@pytest.mark.parametrize(
    ("read", "chunk", "expected"),
    [(read, *case) for read, cases in OUTPUTS.items() for case in cases],
)
def test_output(read, chunk, expected):
    (output,), _ = read_all(read, chunk)

    assert (output[:2] if is_output(output) else None) == expected


def test_geminis_running_totals_count_each_chunk_but_not_a_summary_of_thoughts():
    outputs, reply = read_all(
        read_gemini_chunk,
        gemini({"text": "hm", "thought": True}, prompt=9, thoughts=40),
        gemini({"text": "a"}, prompt=9, thoughts=50, candidates=4),
        gemini({"text": "b"}, prompt=9, thoughts=50, candidates=10, reason="STOP"),
    )

    assert [output.tokens for output in outputs] == [None, 4, 6]
    assert (reply.input_tokens, reply.output_tokens, reply.reasoning_tokens) == (9, 60, 50)


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [
        ([gemini({"text": "a"}, prompt=9, candidates=4)], None),
        (
            [gemini({"text": "a"}, prompt=9, candidates=4), gemini({"text": "b"}, reason="STOP")],
            None,
        ),
        ([gemini({"text": "a"}, prompt=9, reason="STOP")], None),
        ([gemini(prompt=9, thoughts=20, reason="MAX_TOKENS")], 20),
    ],
    ids=["unfinished", "count-before-the-last-output", "no-count", "thoughts-alone"],
)
def test_geminis_output_count_is_only_ever_a_total(chunks, expected):
    _, reply = read_all(read_gemini_chunk, *chunks)

    assert (reply.input_tokens, reply.output_tokens) == (9, expected)


def test_a_prompt_that_gemini_blocks_is_a_finish():
    _, reply = read_all(read_gemini_chunk, {"prompt_feedback": {"block_reason": "SAFETY"}})

    assert (reply.finished, reply.finish_reasons, reply.error) == (True, {0: "SAFETY"}, None)


def test_watsonx_counts_run_on_and_an_echoed_total_is_not_added():
    chunks = generation("", 0, prompt=9), generation("a", 1), generation("bc", 3, "eos_token")
    outputs, reply = read_all(read_generation_chunk, *chunks)

    assert [output and output.tokens for output in outputs] == [None, 1, 2]
    assert (reply.input_tokens, reply.output_tokens) == (9, 3)


def test_coheres_billed_units_stand_in_only_for_missing_tokens():
    end = {"finish_reason": "COMPLETE", "usage": {"billed_units": {"output_tokens": 5.0}}}
    _, reply = read_all(read_v2_event, {"type": "message-end", "delta": end})

    assert (reply.input_tokens, reply.output_tokens) == (None, 5)
    assert type(reply.output_tokens) is int


@pytest.mark.parametrize(
    ("read", "chunk", "error"),
    [
        (read_groq_chunk, {"x_groq": {"error": "over_capacity"}}, "over_capacity"),
        (read_groq_chunk, {"x_groq": {"error": "words that quote a prompt"}}, "_OTHER"),
        (read_v2_event, {"type": "message-end", "delta": {"finish_reason": "TIMEOUT"}}, "TIMEOUT"),
        (read_v1_event, {"event_type": "stream-error", "finish_reason": "ERROR"}, "ERROR"),
        (read_generation_chunk, generation("", 0, "error"), "error"),
        (read_watsonx_chat_chunk, {"errors": [{"code": "token_quota"}]}, "token_quota"),
    ],
)
def test_errors(read, chunk, error):
    assert read_all(read, chunk)[1].error == error


@pytest.mark.parametrize(
    "found",
    [
        read_gemini_request("gcp.gemini", "models/m", {"maxOutputTokens": 5, "top_k": 3.0}),
        read_cohere_request("chat", {"model": "m", "max_tokens": 5, "k": 3, "p": ...}),
        read_ollama_request(
            "chat", {"model": "m", "options": {"num_predict": 5, "top_k": 3}}, None
        ),
        read_watsonx_request("chat", "m", {"max_new_tokens": 5, "top_k": 3}),
    ],
)
def test_settings_take_their_standard_names(found):
    assert found.model == "m"
    assert found.parameters == {"gen_ai.request.max_tokens": 5, "gen_ai.request.top_k": 3}


def test_ollamas_no_limit_is_not_a_limit():
    assert read_ollama_request("chat", {"options": {"num_predict": -1}}, None).parameters == {}


WHOLE_CHUNKS = [
    *((read, chunk) for read, cases in OUTPUTS.items() for chunk, _ in cases),
    (read_gemini_chunk, gemini({"text": "a"}, prompt=1, candidates=1, thoughts=1, reason="STOP")),
    (read_generation_chunk, generation("a", 1, "eos_token", 1)),
    (read_watsonx_chat_chunk, {"model_id": "m", "errors": [{"code": "a"}]}),
    (read_mistral_event, {"data": {}}),
    (read_ollama_chunk, {"done": True, "done_reason": "a", "eval_count": 1, "thinking": "a"}),
    (
        read_v2_event,
        {
            "type": "message-end",
            "delta": {"finish_reason": "A", "usage": {"tokens": {"output_tokens": 1.0}}},
        },
    ),
]
JUNK = st.sampled_from([None, True, -1, 1.5, float("inf"), "", "x", b"x", [], [None], {}, {1: 2}])


def spoiled(value):
    if isinstance(value, dict):
        whole = st.fixed_dictionaries({key: spoiled(item) for key, item in value.items()})
    elif isinstance(value, list):
        whole = st.tuples(*map(spoiled, value)).map(list)
    else:
        whole = st.just(value)
    return st.integers(0, 5).flatmap(lambda roll: JUNK if roll == 5 else whole)


@pytest.mark.parametrize(("read", "chunk"), WHOLE_CHUNKS)
@settings(max_examples=25)
@given(data=st.data())
def test_a_wrong_value_anywhere_is_ignored(read, chunk, data):
    outputs, reply = read_all(read, data.draw(spoiled(chunk)), data.draw(spoiled(chunk)))

    assert all(type(output.text) is str for output in outputs if output)
    for count in (reply.input_tokens, reply.output_tokens, reply.reasoning_tokens):
        assert count is None or (type(count) is int and count >= 0)
    assert all(type(reason) is str for reason in reply.finish_reasons.values())
