"""Findings name what was planted, and nothing in healthy traffic.

FIRSTTOKEN_TEST_SEEDS raises the number of groups of each kind that are tried.
"""

import collections
import os
import random

import pytest

from firsttoken.cli.findings import findings_of_file
from tests.report import causes, spans
from tests.report.causes import OF_STREAMS, OF_TURNS
from tests.report.spans import openinference, ours, parted, turn

SEEDS = range(int(os.environ.get("FIRSTTOKEN_TEST_SEEDS", "8")))
SPLIT = ("--split", "2026-03-01T09:01:00Z")
INFERRED = ("prompt_length", "cache_miss")
HEAVY_TAILS = {
    "lognormal": lambda rng: 0.4 * rng.lognormvariate(0, 1.0),
    "pareto": lambda rng: 0.25 * rng.paretovariate(1.3),
}


def delay(cause):
    """The provider's tail is a finding only beyond three times the median."""
    return 1.5 if cause == "provider" else 0.6


def about(cause, seconds):
    """An inferred cause's time is read off a line through noisy waits."""
    return pytest.approx(seconds, rel=0.4 if cause in INFERRED else 0.3)


def traffic(count, seed, planted, **options):
    if set(planted) & set(OF_TURNS):
        return causes.turns(count, seed, planted, route=options.pop("model", "/chat"), **options)
    return causes.streams(count, seed, planted, **options)


@pytest.fixture
def over_seeds(cli, tmp_path):
    """The findings of each seed's traffic, which is a group of its own."""

    def run(count, planted, **options):
        found = {str(seed): [] for seed in SEEDS}
        for first in SEEDS[::100]:
            made = [
                span
                for seed in SEEDS[first : first + 100]
                for span in traffic(count, f"{seed} {count}", planted, model=str(seed), **options)
            ]
            path = spans.write(tmp_path / "t.jsonl", made)
            for finding in cli("report", path, "--json").json["findings"]:
                found[finding["group"]].append(finding)
        return list(found.values())

    return run


def named(findings):
    return tuple(finding["cause"] for finding in findings)


@pytest.mark.parametrize("cause", [*OF_STREAMS, *OF_TURNS])
def test_a_cause_that_slows_15_percent_is_the_first_finding(over_seeds, cause):
    found = over_seeds(120, {cause: delay(cause)})

    assert collections.Counter(map(named, found)) == {(cause,): len(SEEDS)}
    for (finding,) in found:
        assert finding["seconds"] == about(cause, delay(cause))
        assert finding["inferred"] == (cause in INFERRED)
        assert ("correlation" in finding["evidence"]) == finding["inferred"]
        assert 15 <= finding["affected"] <= 21


@pytest.mark.parametrize(
    "planted",
    [
        {"pool": 1.5, "retries": 0.6},
        {"connect": 0.7, "program": 0.55},
        {"provider": 3.0, "pool": 0.8},
        {"retries": 2.0, "prompt_length": 0.6},
        {"reasoning": 1.5, "delivery": 0.6},
    ],
    ids=" ".join,
)
def test_two_causes_give_both_in_order(over_seeds, planted):
    found = over_seeds(120, planted)

    assert collections.Counter(map(named, found)) == {tuple(planted): len(SEEDS)}
    for findings in found:
        seconds = [finding["seconds"] for finding in findings]
        assert seconds == [about(*each) for each in planted.items()]


@pytest.mark.parametrize("count", [10, 50, 200])
def test_healthy_traffic_has_no_finding(over_seeds, count):
    assert collections.Counter(map(named, over_seeds(count, {}))) == {(): len(SEEDS)}
    assert not any(over_seeds(count, {"delivery": 0.01}))


@pytest.mark.parametrize("count", [50, 200])
@pytest.mark.parametrize("tail", HEAVY_TAILS)
def test_a_heavy_tail_is_put_down_to_the_provider_or_to_nothing(over_seeds, tail, count):
    found = collections.Counter(map(named, over_seeds(count, {}, tail=HEAVY_TAILS[tail])))

    assert set(found) - {()} == {("provider",)}, found


def test_the_figures_and_the_words(cli, store):
    made = [parted({"provider": 0.3}, "gpt-4o") for _ in range(51)]
    made += [parted({"provider": 0.5, "pool": 1.1}, "gpt-4o") for _ in range(9)]
    source = store(made)

    found = cli("report", source, "--json").json

    (finding,) = found["findings"]
    assert (finding["seconds"], finding["share"]) == (1.1, round(1.1 / 1.3, 6))
    assert finding["evidence"] == (
        "The slowest tenth of the streams of gpt-4o wait 1.30 s longer than the median. "
        "1.10 s of that is waiting for a free connection, in 9 of 60 streams."
    )
    assert "`max_connections`" in finding["advice"]
    assert finding["example"]["trace_id"] in [each["traceId"] for each in made[51:]]
    assert found["total"]["mean_parts"]["pool"] == pytest.approx(1.1 * 9 / 60)
    assert sum(found["total"]["mean_parts"].values()) == pytest.approx(0.3 + 1.3 * 9 / 60)
    opening = cli("report", source).out.split("Time to first token")[0]
    assert finding["evidence"] in " ".join(opening.split())
    assert finding["example"]["trace_id"] in opening


@pytest.mark.parametrize(
    ("count", "slowed", "usual", "slow", "expected"),
    [
        (50, 5, {}, {"pool": 0.1}, ("pool",)),
        (50, 5, {}, {"pool": 0.099}, ()),
        (49, 5, {}, {"pool": 5.0}, ()),
        (50, 5, {}, {"pool": 0.2, "provider": 1.8}, ("pool",)),
        (50, 5, {}, {"pool": 0.19, "provider": 1.8}, ()),
        (50, 5, {}, {"provider": 3.0}, ()),
        (50, 5, {}, {"provider": 3.1}, ("provider",)),
        (50, 1, {}, {"sdk": 2.0}, ()),
        (50, 1, {}, {"retries": 2.0}, ("retries",)),
        (10, 0, {"connect": 0.25}, {}, ("connect",)),
        (10, 0, {"connect": 0.24}, {}, ()),
        (9, 0, {"connect": 5.0}, {}, ()),
        (10, 0, {"provider": 30.0}, {}, ()),
    ],
)
def test_the_thresholds(cli, tmp_path, count, slowed, usual, slow, expected):
    made = [parted({"provider": 1.0} | (slow if n < slowed else usual)) for n in range(count)]

    found = cli("report", spans.write(tmp_path / "t.jsonl", made), "--json").json

    assert named(found["findings"]) == expected


@pytest.mark.parametrize(("loads", "expected"), [(1, ()), (2, ("model_load",))])
def test_a_model_that_loads_once_is_healthy(cli, tmp_path, loads, expected):
    cold = {"firsttoken.server.load_time": 3.0}
    made = [parted({"provider": 3.2}, more=cold) for _ in range(loads)]
    path = spans.write(
        tmp_path / "t.jsonl", [*made, *(parted({"provider": 0.2}) for _ in range(50))]
    )

    assert named(cli("report", path, "--json").json["findings"]) == expected


def test_turns_come_first_and_clickhouse_agrees_with_files(cli, warehouse, tmp_path, monkeypatch):
    monkeypatch.setattr("firsttoken.report.sampling._ROWS_OF_A_GROUP", 300)
    made = [*causes.streams(900, 1, {"retries": 2.0, "cache_miss": 0.9, "connect": 1.4})]
    made += [parted({"provider": 1.0}, "b", more={"firsttoken.buffered": n < 2}) for n in range(10)]
    made += causes.turns(20, 1, {"earlier_calls": 0.3}, share=1)
    made += causes.turns(20, 1, {"reasoning": 0.5}, share=1, route=None, outcome="unseen")
    made[:300] = [each | {"spanId": f"{n + 1:X}"} for n, each in enumerate(made[:300])]
    url = warehouse.load([spans.document(*made)])

    found = cli("report", spans.write(tmp_path / "t.jsonl", made), "--json").json["findings"]

    assert found == cli("report", url, "--json").json["findings"]
    assert named(found) == (
        "reasoning",
        "earlier_calls",
        "retries",
        "connect",
        "cache_miss",
        "buffered",
    )
    unseen, _, retries, *_, buffered = found
    assert "for the model's first text" in unseen["evidence"]
    assert 250 < retries["examined"] < 350
    assert f"of {retries['examined']} sampled streams" in retries["evidence"]
    assert f"{retries['affected']} with 429" in retries["evidence"]
    assert "rate limit" in retries["advice"]
    assert (buffered["seconds"], buffered["share"], buffered["group"]) == (None, 0.2, "b")


def test_spans_without_parts_get_what_can_be_said(report):
    rng = random.Random(1)
    retried = {"firsttoken.retries": 1, "firsttoken.time_to_headers": 2.1}
    made = [ours(0.4, "older") for _ in range(51)] + [
        ours(2.4, "older", more=retried) for _ in range(9)
    ]
    made += [openinference(rng.uniform(0.3, 0.5) + 3 * (n < 9), "theirs") for n in range(60)]

    found = report(made)

    provider, retries = found["findings"]
    assert named(found["findings"]) == ("provider", "retries")
    assert (retries["seconds"], retries["inferred"]) == (2, True)
    assert "cannot tell that from waiting for a connection" in provider["evidence"]
    assert found["limits"][0].startswith("120 of 120 streams lack the parts")


def test_the_terminal_says_so_in_one_line_and_keeps_other_tables_behind_a_flag(cli, tmp_path):
    path = spans.write(tmp_path / "t.jsonl", causes.streams(100, 1))

    shown = cli("report", path).out

    assert shown.split("\n\n")[1] == findings_of_file(path)
    assert findings_of_file(path) == "No finding: no cause stands out in the waits."
    assert len(shown.splitlines()) <= 24
    for title in ("Slowest streams", "The parts of the wait", "Flow", "Outcomes"):
        assert title not in shown
        assert title in cli("report", path, "--all").out
    assert "Slowest streams" in cli("report", path, "--slowest", "2").out


def test_a_failed_check_says_why(cli, store):
    made = [turn(2.5, parts={"program": 2.0}) for _ in range(10)] + [turn(1.0), turn(1.0, "/quick")]
    made += [ours(0.5, "up"), ours(None, "down", outcome="truncated")]
    source = store(made)
    conditions = ("first_word.p95<2s", "error_rate<1%", "ttft.p50<1s")

    found = cli("check", source, *conditions, "--json").json

    assert [check["why"] for check in found["checks"]] == [
        "10 of 11 turns of /chat are over, at 2.50 s on average: "
        "program 2.00 s, first token 500 ms.",
        "Streams that did not complete: 1 truncated. It is worst in down, at 100%.",
        None,
    ]
    assert named(found["findings"]) == ("turn_program",)
    shown = " ".join(cli("check", source, *conditions).out.split())
    assert f"Why first_word.p95<2s fails: {found['checks'][0]['why']}" in shown
    assert found["findings"][0]["advice"] in shown
    assert cli("check", source, "first_word.p95<3s", "--json").json["findings"] == []


def test_compare_says_which_part_changed(cli, store):
    made = [*causes.streams(200, 1), *causes.streams(200, 2, {"pool": 1.0}, at=120)]
    made += causes.turns(60, 1, {"turn_program": 0.6}, share=1)
    source = store([*made, *causes.turns(60, 2, at=120)])

    found = cli("compare", source, *SPLIT, "--json").json

    changes = {each["figure"]: each for each in found["changes"] + found["turns"]["changes"]}
    assert [changes[x]["part"] for x in ("ttft.p50", "ttft.p95")] == [None, "pool"]
    assert changes["ttft.p95"]["parts"]["pool"] == pytest.approx(1, abs=0.05)
    median = changes["first_word.p50"]
    assert (median["part"], median["parts"]["program"]) == (
        "program",
        pytest.approx(-0.6, abs=0.02),
    )
    assert sum(median["parts"].values()) == pytest.approx(median["change"])
    assert "What changed in first_word.p50: program -" in cli("compare", source, *SPLIT).out


def test_names_and_ids_in_a_finding_stay_text(cli, store, tmp_path):
    made = [
        parted({"retries": 1.0}, name, more={"firsttoken.retry_reasons": [name]})
        | {"traceId": "$(reboot) <img src=x>"}
        for name in spans.HOSTILE
        for _ in range(10)
    ]

    shown = cli("report", store(made), "--all", "--html", tmp_path / "r.html").out

    opening = " ".join(shown.split("Time to first token")[0].split())
    assert opening.count("(1.00 s)") + opening.count("The median stream of") == len(spans.HOSTILE)
    assert "reboot" not in opening
    assert all(line.isprintable() for line in shown.split("\n"))
    assert "<img src=x" not in (tmp_path / "r.html").read_text()
