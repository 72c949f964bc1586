"""The figures that docs/reference/production.md plans a fleet with."""

import re

import pytest

from tests.benchmarks import footprint
from tests.support import manual
from tests.support.must_run import need_sdk

pytestmark = pytest.mark.also_in("docs")
need_sdk("openai")

PAGE = (manual.REFERENCE / "production.md").read_text()
# For about fifteen attributes that only some calls have.
ROOM = 750


def row(name):
    (line,) = [line for line in PAGE.splitlines() if line.startswith(f"| {name} |")]
    return [int(cell.replace(",", "")) for cell in line.split("|")[2:-1]]


@pytest.mark.parametrize("name", footprint.SETTINGS)
def test_bytes_per_span(name):
    plain, compressed = footprint.bytes_per_span(**footprint.SETTINGS[name])

    assert row(name)[0] * 0.94 < plain < row(name)[0] * 1.06 + ROOM
    # How well the timestamps compress depends on the machine's pace.
    assert row(name)[1] * 0.65 < compressed < row(name)[1] * 1.35 + ROOM / 5


def test_a_span_with_all_its_events_is_close_under_the_ceiling():
    ceiling = int(re.search(r"under ([\d,]+) bytes", PAGE)[1].replace(",", ""))
    plain, _ = footprint.bytes_per_span(batch=10, **footprint.FULLEST)

    assert ceiling * 0.9 < plain < ceiling


def test_series_per_model_when_lean():
    total = sum(footprint.series_per_model(metrics="lean").values())

    assert total <= 154
    assert f"costs {total} series" in PAGE


def test_series_per_model():
    series = footprint.series_per_model()
    total = sum(series.values())

    assert {name: row(f"`{name}`") for name in series} == {k: [n] for k, n in series.items()}
    assert row("all") == [total]
    assert f"adds {sum(footprint.series_per_model(failing=True).values()) - total} if" in PAGE
