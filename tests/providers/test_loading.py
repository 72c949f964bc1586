"""An instrumentor imports nothing of its SDK's, and still patches it when the program does."""

import sys
from pathlib import Path

import pytest

from tests.support.program import FIRSTTOKEN, run, spans_in
from tests.support.script import answer

pytestmark = pytest.mark.also_in("each-sdk")
PROGRAM = """
import sys

name, package, url, root = sys.argv[1:]
assert package not in sys.modules
sys.path.insert(0, root)
from tests.contract.drivers import all_drivers

(driver,) = [d for d in all_drivers() if d.name == name and not d.is_async]
list(driver.call(url))
"""
NAMES = ("cohere-v2", "google-gemini", "groq", "mistral-chat", "ollama-chat", "watsonx-generate")


@pytest.mark.drivers(only=lambda driver: driver.name in NAMES and not driver.is_async)
def test_an_unchanged_program(driver, server, tmp_path):
    server.queue(driver.wire.response(*answer()))
    arguments = driver.name, driver.sdk, server.url, str(Path(__file__).parents[2])
    command = [*FIRSTTOKEN, "run", "--out", "t.jsonl", sys.executable, "-c", PROGRAM, *arguments]
    done = run(command, tmp_path)

    assert done.returncode == 0, done.stderr
    assert "firsttoken failed" not in done.stderr
    (span,) = spans_in(tmp_path / "t.jsonl")
    assert span["events"]["gen_ai.stream_complete"]["total_tokens"] == 7
