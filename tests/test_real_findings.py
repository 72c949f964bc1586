"""From real clients to the report: each planted cause is its group's first finding."""

import json
import sys

import pytest

from firsttoken.cli.reading import has_extra
from tests.support.pauses import tolerance
from tests.support.program import FIRSTTOKEN, ROOT, run

traffic = pytest.importorskip("tests.support.slow_traffic", reason="needs openai and ollama")
pytestmark = [
    pytest.mark.only_in("report-findings"),
    pytest.mark.skipif(not has_extra(), reason="needs the report extra"),
]


def test_each_planted_cause_is_found_and_its_example_opens(tmp_path):
    """One test, so that the traffic is made once however the suite is divided."""
    made = run([sys.executable, "-m", traffic.__name__], ROOT)
    assert made.returncode == 0, made.stderr
    (tmp_path / "t.jsonl").write_text(made.stdout)

    def ask(command, *arguments):
        done = run([*FIRSTTOKEN, command, "t.jsonl", *arguments, "--json"], tmp_path)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    found = {}
    for finding in ask("report")["findings"]:
        found.setdefault(finding["group"], []).append(finding)

    causes = (*traffic.OF_STREAMS, *traffic.OF_TURNS)
    first = {cause: found[cause][0] for cause in causes if cause in found}
    assert {group: each["cause"] for group, each in first.items()} == {x: x for x in causes}
    for each in first.values():
        with tolerance():
            assert each["seconds"] == pytest.approx(traffic.DELAY, abs=0.5), each
        assert each["affected"] == traffic.SLOWED, each
    assert [each["cause"] for each in found[traffic.TWO_CAUSES][:2]] == ["pool", "retries"]
    assert found["buffered"][-1]["cause"] == "buffered"
    assert "healthy" not in found
    assert f"{traffic.SLOWED} with 429" in first["retries"]["evidence"]
    (drawn,) = ask("show", first["earlier_calls"]["example"]["trace_id"])["waterfalls"]
    turn, earlier, answering = (row for row in drawn["rows"] if row["span_id"])
    assert turn["wait"]["earlier_calls"] == pytest.approx(earlier["duration"], abs=0.05)
    with tolerance():
        assert earlier["wait"]["provider"] == pytest.approx(traffic.DELAY, abs=0.5)
    assert answering["start"] < drawn["first_word"]
