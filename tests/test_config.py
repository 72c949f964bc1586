from dataclasses import astuple

import pytest

from firsttoken.config import Settings, load_settings

DEFAULTS = Settings(False, 10, "gen_ai", 2.0, False, True, False, "full", (), True, True)


def test_defaults():
    assert load_settings({}) == DEFAULTS


def test_an_argument_beats_the_variable_which_beats_its_alias(monkeypatch):
    monkeypatch.setenv("MELLEA_TRACE_STREAM_SAMPLE_RATE", "3")
    monkeypatch.setenv("MELLEA_TRACE_STREAM_CHUNKS", " TRUE ")
    assert astuple(load_settings({}))[:2] == (True, 3)
    monkeypatch.setenv("FIRSTTOKEN_TRACE_STREAM_SAMPLE_RATE", "4")
    assert load_settings({}).sample_rate == 4
    assert astuple(load_settings({"sample_rate": 5, "trace_chunks": False}))[:2] == (False, 5)


@pytest.mark.faults
@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("FIRSTTOKEN_TRACE_STREAM_SAMPLE_RATE", "0"),
        ("FIRSTTOKEN_TRACE_STREAM_SAMPLE_RATE", "2.5"),
        ("FIRSTTOKEN_STALL_SECONDS", "nan"),
        ("FIRSTTOKEN_EVENT_NAMES", "fancy"),
        ("FIRSTTOKEN_ADOPT_SPANS", "maybe"),
        ("FIRSTTOKEN_METRICS", "thin"),
        ("FIRSTTOKEN_BAGGAGE_LABELS", "tenant,outcome"),
    ],
)
def test_a_bad_value_gives_one_warning_and_the_default(
    monkeypatch, warnings_logged, variable, value
):
    monkeypatch.setenv(variable, value)

    assert load_settings({}) == load_settings({}) == DEFAULTS
    (warning,) = warnings_logged
    assert f"{variable}={value!r}" in warning
