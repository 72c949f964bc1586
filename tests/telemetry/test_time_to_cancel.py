"""The histogram that tells a call that was cancelled early from one that waited too long."""

import pytest

import firsttoken
from firsttoken.timing import clock


@pytest.mark.parametrize("metrics", ["full", "lean"])
def test_it_has_the_calls_that_were_cancelled_with_no_first_token(telemetry, monkeypatch, metrics):
    monkeypatch.setenv("FIRSTTOKEN_METRICS", metrics)
    now = 100.0
    monkeypatch.setattr(clock, "now", lambda: now)
    for seconds, text, outcome in [
        (0.25, None, "cancelled"),
        (3.0, None, "cancelled"),
        (5.0, "Hello", "cancelled"),
        (7.0, None, "closed"),
        (9.0, None, "error"),
    ]:
        generation = firsttoken.start_generation(model="m", **telemetry.providers)
        now += seconds
        if text:
            generation.record_chunk(text)
        generation.end(outcome)

    (cancelled,) = telemetry.points("firsttoken.time_to_cancel")
    (answered,) = telemetry.points("firsttoken.time_to_first_token")
    assert (cancelled.count, cancelled.min, cancelled.max) == (2, 0.25, 3.0)
    assert cancelled.explicit_bounds == answered.explicit_bounds
    assert cancelled.attributes == answered.attributes
