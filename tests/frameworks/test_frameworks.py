"""Unchanged programs of five frameworks, under `opentelemetry-instrument`, against a real model."""

import importlib.util
import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.ollama import MODEL
from tests.support.program import FIRSTTOKEN, INSTRUMENT, run, spans_in
from tests.support.telemetry import COMPLETE, FIRST_TOKEN


class Framework(NamedTuple):
    #: The modules that its program needs.
    modules: tuple
    requests: int
    #: The scope of its own LLM spans, and the variables that switch those on and off.
    scope: str
    traced: dict
    untraced: dict


def without(instrumentor):
    return {"OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": instrumentor}


FRAMEWORKS = {
    "langchain": Framework(
        (
            "langchain",
            "langchain_ollama",
            "langchain_openai",
            "openinference.instrumentation.langchain",
        ),
        10,
        "openinference.instrumentation.langchain",
        {},
        without("langchain"),
    ),
    "llama_index": Framework(
        (
            "llama_index.llms.ollama",
            "llama_index.llms.openai_like",
            "openinference.instrumentation.llama_index",
        ),
        12,
        "openinference.instrumentation.llama_index",
        {**without("llama_index"), "OWN_SPANS": "1"},
        without("llama_index"),
    ),
    "pydantic_ai": Framework(("pydantic_ai",), 4, "pydantic-ai", {"OWN_SPANS": "1"}, {}),
    # OpenInference takes the place of the SDK's own uploader, which is otherwise switched off.
    "openai_agents": Framework(
        ("agents", "openinference.instrumentation.openai_agents"),
        4,
        "openinference.instrumentation.openai_agents",
        {},
        {**without("openai_agents"), "OPENAI_AGENTS_DISABLE_TRACING": "1"},
    ),
    "mellea": Framework(
        ("mellea", "litellm"), 6, "mellea.backend", {"MELLEA_TRACES_ENABLED": "true"}, {}
    ),
}


def installed(module):
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def frameworks():
    """One that FIRSTTOKEN_TEST_FRAMEWORK names is the only one, and may not be skipped."""
    if wanted := os.environ.get("FIRSTTOKEN_TEST_FRAMEWORK"):
        return [wanted]
    return [
        pytest.param(
            name,
            marks=pytest.mark.skipif(
                not all(map(installed, framework.modules)),
                reason=f"run `tox -e framework-{name.replace('_', '-')}`",
            ),
        )
        for name, framework in FRAMEWORKS.items()
    ]


@pytest.mark.parametrize("traced", [False, True], ids=["alone", "with-its-own-spans"])
@pytest.mark.parametrize("name", frameworks())
def test_one_true_first_token_for_each_call(name, traced, ollama_url, tmp_path):
    framework = FRAMEWORKS[name]
    program = Path(__file__).with_name("programs") / f"with_{name}.py"
    command = sys.executable, program, ollama_url, MODEL
    done = run(
        [*FIRSTTOKEN, "run", "--out", "t.jsonl", *INSTRUMENT, *command],
        tmp_path,
        framework.traced if traced else framework.untraced,
    )

    assert done.returncode == 0, done.stderr
    assert "firsttoken failed" not in done.stderr
    lines = (line.partition("timed ") for line in done.stdout.splitlines())
    requests = [json.loads(rest) for before, timed, rest in lines if timed and not before]
    spans = spans_in(tmp_path / "t.jsonl")
    streams = [span for span in spans if COMPLETE in span["events"]]
    assert len(streams) == len(requests) == framework.requests
    shares = []
    for request in requests:
        (span,) = [span for span in streams if span["traceId"] == request["trace"]]
        assert span["scope"] == (framework.scope if traced else "firsttoken"), request["name"]
        assert span["parentSpanId"] in {span["spanId"] for span in spans}
        # No two requests have the same limit, so this is that request's own stream.
        assert span["attributes"]["gen_ai.request.max_tokens"] == request["limit"]
        assert span["events"][COMPLETE]["outcome"] == "complete"
        ours = span["events"][FIRST_TOKEN]["ttfb_ms"]
        stopwatch = (request["first_text_ns"] - int(span["startTimeUnixNano"])) / 1e6
        print(f"{request['name']}: {ours:.1f} ms; the program saw text at {stopwatch:.1f} ms")
        assert 0 < ours <= stopwatch + 1  # The two clocks can drift a little.
        shares.append(ours / stopwatch)
    assert sorted(shares)[len(shares) // 2] > 0.7
    assert not traced or "firsttoken" not in {span["scope"] for span in spans}
