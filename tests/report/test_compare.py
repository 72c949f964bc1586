"""`firsttoken compare` finds what changed, and does not cry wolf."""

import collections
import random

import pytest

from firsttoken.report import model
from firsttoken.report.model import Group, Rate, Spread, Summary
from tests.report import spans
from tests.report.spans import ours


def verdicts(answer):
    return {(each["name"], each["figure"]): each["verdict"] for each in answer["changes"]}


def test_a_regression_is_told_from_noise(cli, store):
    rng = random.Random(1)

    def streams(name, median, at, count=150, **options):
        return [
            ours(median * rng.lognormvariate(0, 0.3), name, at=at, **options) for _ in range(count)
        ]

    faster = {"firsttoken.time_per_output_token": 0.01}
    before = [*streams("same", 0.5, 0), *streams("slower", 0.5, 0), *streams("rare", 0.5, 0, 3)]
    after = [*streams("same", 0.5, 120), *streams("slower", 0.8, 120, more=faster)]
    after += [*streams("rare", 5, 120, 3), *streams("new", 1, 120, 1)]
    after += [ours(None, "slower", outcome="error", at=120) for _ in range(30)]
    arguments = ("compare", store(before + after), "--split", "2026-03-01T09:01:00Z")
    done = cli(*arguments, "--json", "--fail-if-worse")

    found = verdicts(done.json)
    assert (done.code, done.json["only_after"]) == (1, ["new"])
    assert {key: verdict for key, verdict in found.items() if verdict in ("worse", "better")} == {
        ("slower", "ttft.p50"): "worse",
        ("slower", "ttft.p95"): "worse",
        ("slower", "answer.p95"): "worse",
        ("slower", "answer.p50"): "worse",
        ("slower", "tokens_per_second.p50"): "better",
        ("slower", "error_rate"): "worse",
        ("slower", "no_first_token_rate"): "worse",
    }
    assert (found["same", "ttft.p50"], found["rare", "ttft.p50"]) == ("unclear", "too few")
    change = next(x for x in done.json["changes"] if x["verdict"] == "worse")
    assert 0.15 < change["low"] < 0.3 < change["high"] < 0.45
    shown = cli(*arguments)
    assert shown.code == 0
    assert "6 figures got worse" in shown.out
    assert "Only after, so not compared: new." in shown.out


def test_one_source_can_be_split_and_compared_together(cli, store):
    streams = [ours(1 + n / 100, f"model {n}", at=n * 2) for n in range(60)]
    done = cli("compare", store(streams), "--split", "2026-03-01T09:01", "--together", "--json")

    median = done.json["changes"][0]
    assert (median["before"], median["after"]) == pytest.approx((1.145, 1.445))
    assert median["verdict"] == "worse"


def test_two_models_can_be_compared_together(cli, tmp_path):
    old = spans.write(tmp_path / "old.jsonl", [ours(1 + n / 100, "old") for n in range(30)])
    new = spans.write(tmp_path / "new.jsonl", [ours(0.5 + n / 100, "new") for n in range(30)])

    found = verdicts(cli("compare", old, new, "--together", "--json").json)
    assert found[None, "ttft.p50"] == "better"


SHAPES = {
    "normal": lambda rng, size: rng.normal(1, 0.1, size),
    "long tail": lambda rng, size: rng.lognormal(0, 1.5, size),
    "cache hits and misses": lambda rng, size: rng.normal(rng.choice([0.2, 2], size), 0.02),
    "whole milliseconds": lambda rng, size: rng.poisson(20, size) / 1000,
}


class Sample:
    """A source of drawn values: thousands of comparisons are too many to make through files."""

    def __init__(self, rng, shape, size, measures, rates):
        import numpy

        self.values = {measure: numpy.sort(SHAPES[shape](rng, size)) for measure in measures}
        spreads = collections.defaultdict(lambda: Spread(0, {}))
        for measure, values in self.values.items():
            levels = numpy.percentile(values, model.PERCENTILES)
            spreads[measure] = Spread(size, dict(zip(model.PERCENTILES, levels, strict=True)))
        drawn = collections.defaultdict(lambda: Rate(0, 0))
        drawn |= {rate: Rate(int(rng.binomial(size, 0.05)), size) for rate in rates}
        group = Group("m", size, 0, 0, spreads, drawn, {}, {}, {}, None, None, None)
        self.summary = Summary(group, [group], [])
        self.streams = self

    def ranked(self, ranks):
        return {"m": {key: [self.values[key][n - 1] for n in at] for key, at in ranks["m"].items()}}


def alarm_rate(trials, confidence, shape, sizes, measures, rates=()):
    import numpy

    from firsttoken.report.comparison import compare

    rng, alarms = numpy.random.default_rng(1), 0
    for _ in range(trials):
        sides = [Sample(rng, shape, size, measures, rates) for size in sizes]
        changes = compare(sides, [side.summary for side in sides], confidence)
        alarms += any(change.verdict in ("worse", "better") for change in changes)
    return alarms / trials


@pytest.mark.parametrize("sizes", [(20, 20), (30, 3000), (1500, 1500)], ids=str)
@pytest.mark.parametrize("shape", SHAPES)
def test_false_alarms_of_a_whole_comparison_stay_within_the_stated_rate(shape, sizes):
    assert alarm_rate(300, 0.95, shape, sizes, model.MEASURES[:3], model.RATES) <= 0.05


@pytest.mark.parametrize("confidence", [0.8, 0.95])
def test_the_intervals_are_not_needlessly_wide(confidence):
    rate = alarm_rate(2000, confidence, "normal", (2000, 2000), [model.PACE])

    assert rate == pytest.approx(1 - confidence, rel=0.3)


@pytest.mark.parametrize("figure", ["ttft.p50", "error_rate"])
def test_as_many_more_streams_as_it_says_settle_an_unclear_change(cli, tmp_path, figure):
    def compared(count, *options):
        """Each side has the same shape, whatever its size."""
        sides = [
            spans.write(
                tmp_path / f"{errors}.jsonl",
                [
                    ours(least + n / count, outcome="error" if n % 20 < errors else "complete")
                    for n in range(count)
                ],
            )
            for least, errors in ((1.0, 2), (1.15, 4))
        ]
        return cli("compare", *sides, *options)

    def changes(count):
        return {each["figure"]: each for each in compared(count, "--json").json["changes"]}

    found = changes(100)
    more = found[figure]["more_needed"]

    assert changes(100 + more)[figure]["verdict"] == "worse"
    assert changes((100 + more) // 3)[figure]["verdict"] == "unclear"
    assert f"{more:,} for {figure}" in " ".join(compared(100).out.split())
    assert (found["stall_rate"]["verdict"], found["stall_rate"]["more_needed"]) == ("unclear", None)
