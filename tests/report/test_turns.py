"""Turns in `report`, `check` and `compare`, from files and from ClickHouse alike."""

import csv
import io
import random
import statistics

import pytest

from firsttoken.cli.stream_table import describe_streams
from tests.report import spans
from tests.report.spans import openinference, ours, turn

SPLIT = ("--split", "2026-03-01T09:01:00Z")
CACHED = {"firsttoken.cache_hit": True}


def service(count, search, seed, at=0):
    """A search and a guard call before a model that takes about 300 ms."""
    rng = random.Random(seed)
    for _ in range(count):
        ttft = 0.3 * rng.lognormvariate(0, 0.1)
        parts = {"program": search * rng.lognormvariate(0, 0.1), "earlier_calls": 0.8}
        yield (request := turn(ttft + sum(parts.values()), parts=parts, at=at))
        yield ours(ttft, parent=request, at=at + sum(parts.values()))


def test_the_users_wait_by_route(report):
    waits = [1 + n / 10 for n in range(21)]
    parts = {"program": 0.5, "earlier_calls": 0.25, "delivery": 0.125}
    answered = [turn(wait, parts=parts) for wait in waits]
    others = [turn(4.0, outcome="left"), turn(6.0, outcome="left"), turn(9.0, outcome="error")]
    others += [turn(3.0, outcome="unseen", parts={"reasoning": 2.0}), turn(0.5, None)]

    found = report([*answered, answered[0], *others, ours(0.3, parent=answered[0])])

    chat, unrouted = found["turns"]["groups"]
    assert (found["total"]["streams"], found["total"]["ttft"]["p99"]) == (1, 0.3)
    assert (chat["name"], chat["turns"], unrouted["name"]) == ("/chat", 25, None)
    cuts = statistics.quantiles(waits, n=100, method="inclusive")
    assert [chat["first_word"][p] for p in ("count", "p50", "p95")] == pytest.approx(
        [21, cuts[49], cuts[94]]
    )
    assert chat["mean_wait"] == pytest.approx(parts | {"first_token": 1.125, "reasoning": 0})
    assert chat["mean_wait_unseen"]["reasoning"] == 2
    assert (chat["left_rate"], chat["turn_error_rate"]) == (2 / 25, 1 / 25)
    assert chat["time_to_leave"]["p50"] == 5
    assert found["turns"]["total"]["turns"] == 26
    assert found["turns"]["slowest"][0]["trace_id"] == answered[-1]["traceId"]


def test_a_turn_is_no_stream_whatever_is_copied_onto_it(cli, store):
    copied = {"gen_ai.request.stream": True, "gen_ai.request.model": "m"}
    source = store([turn(1.0, more=copied), turn(2.0, outcome="left", more=copied)])

    found = cli("report", source, "--json").json
    assert (found["total"]["streams"], found["groups"], found["slowest"]) == (0, [], [])
    assert "2 turns and 0 streams" in cli("report", source).out
    assert cli("check", source, "ttft.p95<1s").code == 2


def test_turns_are_grouped_and_selected_as_streams_are(report):
    turns = [turn(1.0, more={"tenant": "a"}), turn(2.0, at=120), turn(3.0, at=120)]

    def sizes(*options):
        return {g["name"]: g["turns"] for g in report(turns, *options)["turns"]["groups"]}

    assert sizes("--by", "tenant") == {"a": 1, None: 2}
    assert sizes("--by", "service", "--since", SPLIT[1]) == {"shop": 2}


def test_damaged_figures_are_absent(report):
    word, part = "firsttoken.turn.time_to_first_word", "firsttoken.turn.wait.program"
    damaged = [turn(9.0, more={word: value}) for value in (-1.0, "soon", 1e300)]
    damaged += [turn(3.0, more={part: None}), turn(9.0, outcome="new")]

    total = report([turn(1.0), *damaged])["turns"]["total"]

    assert (total["first_word"]["count"], total["first_word"]["p50"]) == (2, 2)
    assert (sum(total["mean_wait"].values()), total["outcomes"]["unknown"]) == (1, 1)


@pytest.mark.parametrize("theirs_too", [False, True])
def test_a_call_traced_twice_counts_once_when_a_turn_takes_in_our_span(report, theirs_too):
    request = turn(1.0)
    theirs = openinference(0.4, parent=request if theirs_too else None)
    both = [request, ours(0.5, parent=request), theirs]

    found = report([spans.document(*both, resource={"service.instance.id": "one"})])

    assert (found["total"]["streams"], found["total"]["ttft"]["p50"]) == (1, 0.5)


def test_a_cache_hit_is_in_no_figure(cli, store):
    outer = openinference(0.001)
    source = store(
        [ours(2.0), ours(0.001, more=CACHED), outer, ours(0.001, more=CACHED, parent=outer)]
    )

    found = cli("report", source, "--json").json
    assert (found["cache_hits"], found["total"]["streams"], len(found["slowest"])) == (2, 1, 1)
    assert found["total"]["ttft"]["p5"] == 2
    checked = cli("check", source, "ttft.p50<1s")
    assert checked.code == 1
    assert "2 streams that an SDK's own cache answered" in checked.out
    assert "own cache" in cli("report", store([ours(0.001, more=CACHED)])).err


@pytest.mark.parametrize(
    ("outcome", "wait", "expected"),
    [
        ("answered", 1.0, (True, 1.0, 0, 0, 0)),
        ("answered", 3.0, (False, 3.0, 0, 0, 0)),
        ("error", 0.1, (False, None, 2, 0, 0)),
        ("left", 2.5, (False, None, 0, 2, 0)),
        # Its span outlasts the limit, and its user did not.
        ("left", 1.5, (True, 1.0, 0, 0, 2)),
        ("unseen", 9.0, (True, 1.0, 0, 0, 2)),
        ("no_text", 9.0, (True, 1.0, 0, 0, 2)),
    ],
)
def test_what_counts_as_over_the_limit(cli, store, outcome, wait, expected):
    turns = [*(turn(1.0) for _ in range(18)), *(turn(wait, outcome=outcome) for _ in range(2))]

    done = cli("check", store(turns), "first_word.p95<2s", "--json")

    (check,) = done.json["checks"]
    assert (
        tuple(check[k] for k in ("holds", "value", "failed", "left_late", "left_out")) == expected
    )
    assert done.code == (not expected[0])


def test_check_judges_each_route_and_shows_what_it_left_out(cli, store):
    turns = [turn(float(n), "/a") for n in (1, 2, 3, 4)] + [turn(0.1, "/a", outcome="error")]
    source = store([*turns, turn(1.0, None), turn(0.5, None, outcome="left"), ours(0.3)])
    conditions = ("first_word.p50<2.6s", "left_rate<1%", "ttft.p50<1s")

    found = cli("check", source, *conditions, "--by", "model", "--json").json["checks"]

    assert [(each["name"], each["value"], each["holds"]) for each in found] == [
        *(("/a", 3, False), ("/a", 0, True), (None, 1, True), (None, 0.5, False)),
        ("m", 0.3, True),
    ]
    shown = " ".join(cli("check", source, *conditions).out.split())
    assert "of 7 turns, 1 failed and 0 left late (counted as over), 1 left out" in shown
    rows = list(csv.DictReader(io.StringIO(cli("check", source, *conditions, "--csv").out)))
    assert [row["left_out"] for row in rows] == ["1", "", ""]


def test_no_turns_do_not_pass_for_quick_ones(cli, store):
    done = cli("check", store([ours(0.3)]), "first_word.p95<2s")

    assert done.code == 1
    assert "no turn has this figure" in done.out


def test_a_quick_model_in_a_slow_service(cli, store):
    source = store([*service(120, 1.2, seed=1), *service(120, 0.6, seed=2, at=120)])
    before = ("--until", SPLIT[1])

    assert cli("check", source, "ttft.p95<500ms", *before).code == 0
    assert cli("check", source, "first_word.p95<2s", *before).code == 1
    found = cli("compare", source, *SPLIT, "--json").json
    median = found["turns"]["changes"][0]
    assert (median["figure"], median["verdict"]) == ("first_word.p50", "better")
    assert median["low"] < -0.6 < median["high"] < -0.5
    assert {change["verdict"] for change in found["changes"]} <= {"unclear", "too few"}
    assert "/chat: 120 turns before, 120 after" in cli("compare", source, *SPLIT).out


def test_users_who_give_up_are_no_improvement(cli, store):
    before = [turn(1 + n / 100) for n in range(300)]
    after = [turn(1 + n / 100, at=120) for n in range(200)]
    after += [turn(8.0, outcome="left", at=120) for _ in range(100)]
    source = store(before + after)

    done = cli("compare", source, *SPLIT, "--json", "--fail-if-worse")

    changes = {change["figure"]: change for change in done.json["turns"]["changes"]}
    assert (done.code, changes["left_rate"]["verdict"]) == (1, "worse")
    assert (changes["first_word.p50"]["change"], changes["first_word.p95"]["after"]) == (0, None)
    assert changes["first_word.p95"]["verdict"] == "worse"
    assert "never" in cli("compare", source, *SPLIT).out


def test_routes_stay_text(cli, store, tmp_path):
    source = store([turn(1.0, route) for route in spans.HOSTILE])
    page = tmp_path / "page.html"

    shown = cli("report", source, "--html", page).out
    shown += cli("check", source, "first_word.p50<2s", "--by", "model").out

    assert shown.count("is 1.00 s") == len(spans.HOSTILE)
    assert "\x1b" not in shown
    text = page.read_text()
    assert 'id="turn-parts"' in text
    assert "<script>window.hacked" not in text
    assert "<img src=x" not in text


def test_the_table_after_a_run(tmp_path):
    answered = turn(1.5, parts={"program": 1.0, "delivery": 0.1})
    made = [answered, turn(3.0, None, outcome="left"), ours(0.4), ours(0.001, more=CACHED)]

    lines = describe_streams(spans.write(tmp_path / "t.jsonl", made), 0).splitlines()

    assert [" ".join(line.split()) for line in lines[1:3]] == [
        "/chat 1.50 s 400 ms answered program 1.00 s, first token 400 ms",
        "- - - left after 3.00 s -",
    ]
    assert lines[-1].startswith("2 turns and 1 stream and 1 cache hit added")
