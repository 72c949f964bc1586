"""Real streams of Gemini, Cohere, Ollama, Mistral and Groq, replayed through their own SDKs.

What each should give is worked out here from its plain JSON, apart from our readers.
"""

import contextlib
import functools
import json
import os
from pathlib import Path
from typing import NamedTuple

import pytest
from opentelemetry.sdk.trace import SpanLimits

from tests.contract.drivers import all_drivers
from tests.dialects import oracle
from tests.support.must_run import does_not_apply, needs_sdk
from tests.support.recordings import VARIABLE, recordings
from tests.support.sdks import older_than
from tests.support.server import Response
from tests.support.telemetry import CHUNK, COMPLETE, FIRST_TOKEN, Telemetry, event, events, outcome

pytestmark = pytest.mark.also_in("each-sdk")


class Expected(NamedTuple):
    has_output: list
    usage: tuple
    finish_reason: str | None


def gemini(body):
    sent = oracle.events_in(body)
    kinds = ("text", "functionCall", "executableCode", "toolCall", "inlineData")
    candidates = [chunk.get("candidates", [{}])[0] for chunk in sent]
    parts = [candidate.get("content", {}).get("parts", []) for candidate in candidates]
    usage = sent[-1]["usageMetadata"]
    # By subtraction, where the reader adds the answer to the thoughts.
    read = usage["promptTokenCount"] + usage.get("toolUsePromptTokenCount", 0)
    return Expected(
        [any(part.get(kind) for part in some for kind in kinds) for some in parts],
        (usage["promptTokenCount"], usage["totalTokenCount"] - read),
        candidates[-1].get("finishReason"),
    )


def cohere(body):
    sent = oracle.events_in(body)
    generating = ("content-delta", "tool-plan-delta", "tool-call-start", "tool-call-delta")
    end = sent[-1]["delta"]
    return Expected(
        [chunk["type"] in generating for chunk in sent],
        (end["usage"]["tokens"]["input_tokens"], end["usage"]["tokens"]["output_tokens"]),
        end["finish_reason"],
    )


def ollama(body):
    sent = [json.loads(line) for line in body.splitlines()]
    return Expected(
        [bool(chunk["response"] or chunk.get("thinking")) for chunk in sent],
        (sent[-1].get("prompt_eval_count"), sent[-1]["eval_count"]),
        sent[-1].get("done_reason"),
    )


def chat(body):
    sent = oracle.events_in(body)
    choices = [(chunk.get("choices") or [{}])[0] for chunk in sent]

    def has_output(chunk, delta):
        if isinstance(parts := delta.get("content"), list):
            thoughts = [thought for part in parts for thought in part.get("thinking", [])]
            return any(part.get("text") for part in parts + thoughts)
        calls = [tool for tool in delta.get("executed_tools", []) if "output" not in tool]
        return oracle.has_output(chunk) or bool(calls)

    return Expected(
        [has_output(c, choice.get("delta", {})) for c, choice in zip(sent, choices, strict=True)],
        oracle.usage_of(sent),
        next((c["finish_reason"] for c in choices if c.get("finish_reason")), None),
    )


# By dialect and host: the drivers that replay it, and its oracle.
REPLAYS = {
    ("gemini", "googleapis.com"): (("google-gemini", "google-vertex-chat"), gemini),
    ("cohere-v2", "cohere.com"): (("cohere-v2",), cohere),
    ("openai-chat", "mistral.ai"): (("mistral-chat",), chat),
    ("openai-chat", "groq.com"): (("groq",), chat),
    ("ollama-generate", None): (("ollama-generate",), ollama),
}

# What an old SDK refuses or drops, because it was added to the dialect later
LATER_ADDITIONS = ((b'"toolCall"', "google-genai", "2"), (b'"thinking"', "mistralai", "1.9"))


@functools.cache
def hosts():
    lines = Path(os.environ[VARIABLE], "index.jsonl").read_text().splitlines()
    return {Path(entry["file"]).name: entry["host"] for entry in map(json.loads, lines)}


def cases():
    for (dialect, host), (names, expect) in REPLAYS.items():
        for found in recordings(dialect):
            (path,) = found.values
            if path is None:
                yield pytest.param(None, None, None, marks=found.marks)
                return
            if host not in (None, hosts()[path.name]):
                continue
            for sdk in (driver for driver in all_drivers() if driver.name in names):
                name = f"{sdk.name}-{'async' if sdk.is_async else 'sync'}-{path.stem}"
                absent = needs_sdk(sdk.sdk)
                yield pytest.param(sdk, path, expect, id=name, marks=absent)


@pytest.mark.parametrize(("sdk", "path", "expect"), list(cases()))
async def test_every_chunk_the_usage_and_the_ending(sdk, path, expect, server, instrument):
    body = path.read_bytes()
    expected, failed = expect(body), b"event: error" in body
    server.queue(Response([body], content_type=sdk.wire.content_type))
    for word, distribution, version in LATER_ADDITIONS:
        if (
            word in body
            and distribution == sdk.sdk.replace(".", "-")
            and older_than(distribution, version)
        ):
            pytest.skip(
                does_not_apply(f"this release of {distribution} cannot read {word.decode()}")
            )
    telemetry = Telemetry(span_limits=SpanLimits(max_events=100_000))
    instrument(sdk.instrumentor, **telemetry.providers, trace_chunks=True, sample_rate=1)
    with pytest.raises(Exception) if failed else contextlib.nullcontext():
        await sdk.run(server)

    span = telemetry.span
    chunks = events(span, CHUNK)
    has_output = expected.has_output[:-1] if failed else expected.has_output
    assert outcome(span) == ("error" if failed else "complete")
    assert [bool(chunk.attributes["tokens"]) for chunk in chunks] == has_output
    firsts = [chunk.timestamp for chunk, has in zip(chunks, has_output, strict=True) if has][:1]
    assert [first.timestamp for first in events(span, FIRST_TOKEN)] == firsts
    usage = [span.attributes.get(f"gen_ai.usage.{side}_tokens") for side in ("input", "output")]
    assert tuple(usage) == expected.usage
    assert event(span, COMPLETE).attributes.get("tokens_estimated", False) == (usage[1] is None)
    reasons = span.attributes.get("gen_ai.response.finish_reasons", (None,))
    assert reasons == (expected.finish_reason,)
