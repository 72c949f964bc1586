"""The doctor says whether there are steps, and why not."""

import sys

from firsttoken.doctor import installed, turns


def test_it_says_why_there_are_no_steps(monkeypatch):
    monkeypatch.setattr(installed, "version_of", {"trio": "1"}.get)
    assert turns.describe_steps().startswith("on, but none under trio, where")

    monkeypatch.setattr(installed, "version_of", {}.get)
    assert turns.describe_steps() == "on"

    monkeypatch.setattr(sys, "_is_gil_enabled", lambda: False, raising=False)
    assert turns.describe_steps().startswith("none: without the GIL")

    monkeypatch.setenv("FIRSTTOKEN_STEPS", "false")
    assert turns.describe_steps() == "off, by FIRSTTOKEN_STEPS"
