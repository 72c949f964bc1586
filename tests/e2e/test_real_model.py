"""An unchanged program, under `opentelemetry-instrument`, against a real model."""

import json
import statistics
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from tests.support.ollama import MODEL
from tests.support.program import FIRSTTOKEN, run, spans_in

pytestmark = pytest.mark.only_in("real-model")


def test_first_tokens_agree_with_the_programs_own_stopwatch(ollama_url, tmp_path):
    program = [sys.executable, str(Path(__file__).with_name("stopwatch_program.py"))]
    done = run([*FIRSTTOKEN, "run", "--out", "t.jsonl", *program, ollama_url, MODEL], tmp_path)

    assert done.returncode == 0, done.stderr
    timed = [json.loads(line) for line in done.stdout.splitlines()]
    spans = sorted(spans_in(tmp_path / "t.jsonl"), key=lambda span: span["startTimeUnixNano"])
    pairs = defaultdict(list)
    for own, span in zip(timed, spans, strict=True):
        end = span["events"]["gen_ai.stream_complete"]
        assert (end["outcome"], end["total_chunks"]) == ("complete", own["chunks"])
        pairs[own["name"]].append((span["events"]["gen_ai.first_token"]["ttfb_ms"], own["ttfb_ms"]))
    assert len(pairs) == 8
    for name, times in pairs.items():
        short_by = statistics.median(own - ours for ours, own in times)
        stopwatch = statistics.median(own for _, own in times)
        print(f"{name}: {short_by:.2f} ms under a stopwatch of {stopwatch:.0f} ms")
        # The program starts its stopwatch before our clock starts, and stops it after.
        assert all(ours <= own for ours, own in times)
        assert max(ours / own for ours, own in times) > 0.9


def test_the_demo_can_be_pointed_at_it(ollama_url, tmp_path):
    done = run([*FIRSTTOKEN, "demo", "--base-url", f"{ollama_url}/v1", "--model", MODEL], tmp_path)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "simulated" not in done.stdout
    assert len(spans_in(tmp_path / "firsttoken-demo.jsonl")) == 3
