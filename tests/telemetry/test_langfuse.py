"""The attribute from which Langfuse shows the time to first token."""

import json
from datetime import datetime, timedelta, timezone

import pytest

import firsttoken
from firsttoken.timing import clock

NAME = "langfuse.observation.completion_start_time"
FIRST_TOKEN = datetime(2026, 1, 2, 3, 4, 5, 250_000, timezone.utc)


@pytest.fixture
def generate(telemetry, monkeypatch):
    def run(text):
        start = FIRST_TOKEN - timedelta(seconds=0.25)
        monkeypatch.setattr(clock, "wall_ns", lambda: int(start.timestamp()) * 10**9)
        monkeypatch.setattr(clock, "now", iter([0, 0.25, 1]).__next__)
        with firsttoken.start_generation(**telemetry.providers) as generation:
            generation.record_chunk(text)
        return telemetry.spans[-1].attributes

    return run


def test_it_is_set_only_when_asked_for_and_only_with_a_first_token(generate, monkeypatch):
    assert NAME not in generate("a")
    monkeypatch.setenv("FIRSTTOKEN_LANGFUSE", "true")
    assert json.loads(generate("a")[NAME]) == "2026-01-02T03:04:05.250000Z"
    assert NAME not in generate("")


@pytest.mark.only_in("peer-wrappers")
def test_it_is_what_the_langfuse_sdk_would_set(generate, monkeypatch):
    theirs = pytest.importorskip("langfuse._client.attributes")
    monkeypatch.setenv("FIRSTTOKEN_LANGFUSE", "true")
    expected = theirs.create_generation_attributes(completion_start_time=FIRST_TOKEN)

    assert generate("a")[NAME] == expected[NAME]
