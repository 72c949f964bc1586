"""The figures that docs/production.md plans a fleet with."""

import pytest

from tests.benchmarks import footprint
from tests.support.must_run import need_sdk
from tests.support.program import ROOT

need_sdk("openai")

PAGE = (ROOT / "docs" / "production.md").read_text()


def row(name):
    (line,) = [line for line in PAGE.splitlines() if line.startswith(f"| {name} |")]
    return [int(cell.replace(",", "")) for cell in line.split("|")[2:-1]]


@pytest.mark.parametrize("name", footprint.SETTINGS)
def test_bytes_per_span(name):
    plain, compressed = footprint.bytes_per_span(**footprint.SETTINGS[name])

    assert plain == pytest.approx(row(name)[0], rel=0.06)
    # How well the timestamps compress depends on the machine's pace.
    assert compressed == pytest.approx(row(name)[1], rel=0.35)


def test_series_per_model():
    series = footprint.series_per_model()
    total = sum(series.values())

    assert {name: row(f"`{name}`") for name in series} == {k: [n] for k, n in series.items()}
    assert row("all") == [total]
    assert f"adds {sum(footprint.series_per_model(failing=True).values()) - total} if" in PAGE
