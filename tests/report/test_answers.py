"""Each source gives the right answers, and so the same ones."""

import collections
import contextlib
import csv
import io
import math
import statistics

import pytest
from pytest import approx

from firsttoken.report.model import Selection
from firsttoken.report.sources import open_source
from tests.report import spans
from tests.report.spans import HOSTILE, attribute_only, document, openinference, ours, span
from tests.support.program import attributes_of


def percentile(values, level):
    return statistics.quantiles(values, n=100, method="inclusive")[level - 1]


def markers(answer):
    return {marker: count for marker, count in answer["total"]["markers"].items() if count}


def counts(answer):
    return {group["name"]: group["streams"] for group in answer["groups"]}


def test_the_figures_agree_with_an_independent_count(report):
    traffic = list(spans.traffic(900))
    answer = report(traffic)

    assert len(answer["groups"]) == 3
    for group in [answer["total"], *answer["groups"]]:
        every = [attributes_of(each) for each in traffic]
        mine = [x for x in every if group.get("name") in (None, x["gen_ai.request.model"])]
        timed = [x for x in mine if "firsttoken.time_to_first_token" in x]

        def values(name, timed=timed):
            return [each[f"firsttoken.{name}"] for each in timed]

        for measure, expected in {
            "ttft": values("time_to_first_token"),
            "answer": values("time_to_first_answer"),
            "longest_gap": values("longest_gap"),
            "tokens_per_second": [1 / each for each in values("time_per_output_token")],
        }.items():
            assert group[measure]["count"] == len(timed)
            for level in (5, 50, 90, 95, 99):
                assert group[measure][f"p{level}"] == approx(percentile(expected, level))
        headers = statistics.mean(values("time_to_headers"))
        rest = statistics.mean(values("time_to_first_token")) - headers - 0.0004
        assert group["mean_wait"] == approx(
            {"headers": headers, "first_token": rest, "program": 0.0004}
        )
        outcomes = collections.Counter(each["firsttoken.outcome"] for each in mine)
        assert {name: n for name, n in group["outcomes"].items() if n} == outcomes
        assert group["error_rate"] == approx(outcomes["error"] / len(mine))
        assert group["markers"]["no_first_token"] == len(mine) - len(timed)
        assert (group["stalls"], group["retried"]) == (
            sum(values("stalls")),
            sum(values("retries")),
        )
        assert group["output_tokens"] == 51 * len(timed)
    traffic.sort(key=lambda x: -attributes_of(x).get("firsttoken.time_to_first_token", 0))
    assert [x["trace_id"] for x in answer["slowest"]] == [x["traceId"] for x in traffic[:5]]


EARLY = ("First Token Stream Event", 0.1, {})
CHUNK = "gen_ai.response.time_to_first_chunk"


@pytest.mark.parametrize(
    ("stream", "marker", "ttft"),
    [
        (ours(0.5, events=[EARLY], more={CHUNK: 0.2}), "firsttoken", 0.5),
        (span({}, [EARLY, ("first_token", 0.7, {}), ("first_token", 0.4, {})]), "firsttoken", 0.4),
        (openinference(0.3, more={CHUNK: 0.2}), "openinference", 0.3),
        (attribute_only(0.2), "time_to_first_chunk", 0.2),
        (attribute_only(2), "time_to_first_chunk", 2),
        (attribute_only("0.2"), "time_to_first_chunk", 0.2),
        # An empty chunk came, and then a timeout.
        (ours(None, outcome="error", events=[EARLY], more={CHUNK: 0.1}), "no_first_token", None),
        (span({}, [("stream_complete", 1, {"outcome": "closed"})]), "no_first_token", None),
        (openinference(None, failed=True), "no_first_token", None),
        (openinference(None), "untimed", None),
        (openinference(-0.5), "untimed", None),
        (attribute_only("NaN"), "untimed", None),
    ],
)
def test_the_best_marker_is_taken(report, stream, marker, ttft):
    answer = report([stream])

    assert markers(answer) == {marker: 1}
    assert answer["total"]["ttft"]["p50"] == approx(ttft)


def test_what_is_not_a_streamed_call_is_left_out(report):
    others = [
        span({"http.request.method": "GET"}, failed=True),
        openinference(None, stream=False),
        openinference(0.1, more={"openinference.span.kind": "CHAIN"}),
        span({"gen_ai.operation.name": "invoke_agent", CHUNK: 0.1}),
    ]

    assert counts(report([ours(0.5), *others])) == {"m": 1}


def test_openinferences_names_are_read(report):
    answered = openinference(0.5, "asked", lasts=2.5)
    unasked = openinference(0.5, more={"llm.invocation_parameters": '{"cut sh'})
    answer = report([answered, openinference(None, "asked", failed=True), unasked])

    assert counts(answer) == {"asked": 2, "m-0613": 1}
    asked = answer["groups"][0]
    assert (asked["input_tokens"], asked["output_tokens"], asked["error_rate"]) == (30, 11, 0.5)
    assert asked["tokens_per_second"]["p50"] == approx(5)
    assert (asked["stall_rate"], asked["mean_wait"]["headers"]) == (None, None)


def test_a_pace_is_never_a_guess(report):
    def by_hand(model, **told):
        events = [("first_token", 1, {}), ("stream_complete", 3, {"total_tokens": 21, **told})]
        return span({"gen_ai.request.model": model}, events, lasts=3)

    reasoned = {"llm.token_count.completion_details.reasoning": 5}
    answer = report(
        [
            by_hand("counted"),
            by_hand("estimated", tokens_estimated=True),
            ours(0.5, "withheld", more={"firsttoken.time_per_output_token": None}),
            openinference(0.5, "reasoned", more=reasoned),
        ]
    )

    paces = {group["name"]: group["tokens_per_second"]["p50"] for group in answer["groups"]}
    assert paces == {"counted": approx(10), "estimated": None, "withheld": None, "reasoned": None}


@pytest.mark.parametrize("span_start", [-0.5, 0.25, 1.5])
def test_an_adopted_span_has_the_figures_of_the_call_whenever_it_starts(cli, store, span_start):
    adopted = ours(1.0, more={"firsttoken.time_to_first_answer": 1.2})
    adopted["startTimeUnixNano"] = str(int(adopted["startTimeUnixNano"]) + int(span_start * 1e9))
    source = store([adopted])
    total = cli("report", source, "--json").json["total"]

    assert (total["ttft"]["p50"], total["answer"]["p50"]) == approx((1.0, 1.2))
    assert total["mean_wait"] == approx({"headers": 0.25, "first_token": 0.7, "program": 0.05})
    assert total["markers"]["firsttoken"] == 1
    assert cli("check", source, "ttft.p50>0.99s", "ttft.p50<1.01s").code == 0
    assert "first token after 1.00 s" in cli("show", source, "--slowest").out


def nested(*makers):
    """Each inside the one before, and far enough apart that only the nesting ties them."""
    made = []
    for index, (make, ttft) in enumerate(makers):
        made.append(make(ttft, at=index, parent=made[-1] if made else None))
    return made


@pytest.mark.parametrize(
    ("makers", "expected"),
    [
        ([(ours, 0.5), (attribute_only, 0.1)], {"firsttoken": 1}),
        ([(ours, 0.5), (attribute_only, None)], {"firsttoken": 1}),
        ([(openinference, 0.1), (ours, 0.5)], {"firsttoken": 1}),
        ([(openinference, 0.1), (ours, None)], {"no_first_token": 1}),
        ([(openinference, None), (attribute_only, 0.1)], {"time_to_first_chunk": 1}),
        ([(openinference, 0.2), (openinference, 0.1)], {"openinference": 1}),
        ([(openinference, 0.1)] * 3 + [(ours, 0.5)], {"firsttoken": 1}),
        # firsttoken tells of each stream once, so two of its spans are two calls.
        ([(ours, 0.5), (ours, 0.6)], {"firsttoken": 2}),
    ],
)
def test_nested_spans_of_one_call_count_once(report, makers, expected):
    assert markers(report(nested(*makers))) == expected


def test_spans_side_by_side_count_once_only_if_they_are_one_call(report):
    request, other_request = span({}), span({})
    twice = ours(0.5, "exported twice")

    def process(name, *found):
        return document(*found, resource={"service.instance.id": name})

    answer = report(
        [
            *(twice, twice, request),
            ours(0.5, "siblings", parent=request, at=0.099),
            openinference(0.1, "siblings", parent=request, at=0.101),
            process("a", ours(0.5, "roots"), openinference(0.1, "roots")),
            process("a", ours(0.5, "two processes")),
            process("b", openinference(0.1, "two processes")),
            *(ours(0.5, "unknown process"), openinference(0.1, "unknown process")),
            ours(0.5, "two requests", parent=request),
            openinference(0.1, "two requests", parent=other_request),
            ours(0.5, "later", parent=request),
            openinference(0.1, "later", parent=request, at=1),
            *(openinference(0.1, "at once", parent=request) for _ in range(2)),
        ]
    )

    assert counts(answer) == {
        **dict.fromkeys(("exported twice", "siblings", "roots"), 1),
        **dict.fromkeys(("two processes", "unknown process", "two requests"), 2),
        **dict.fromkeys(("later", "at once"), 2),
    }


LIKE_SQL = "'; DROP TABLE otel_traces; --"


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("provider", {"openai": 2, None: 1}),
        ("service", {"shop": 2, "search": 1}),
        ("server.port", {"443": 1, None: 2}),
        ("gen_ai.request.stream", {"true": 2, None: 1}),
        ("gen_ai.response.finish_reasons", {'["stop"]': 1, None: 2}),
        ("region", {"span's": 1, "resource's": 1, None: 1}),
        (LIKE_SQL, {"text": 1, None: 2}),
    ],
)
def test_grouping(report, by, expected):
    more = {"region": "span's", LIKE_SQL: "text"}
    search = document(ours(1, more=more), resource={"service.name": "search"})
    regional = document(openinference(1), resource={"region": "resource's"})

    assert counts(report([search, regional, attribute_only(1)], "--by", by)) == expected


def test_a_period_includes_its_start_but_not_its_end(report):
    streams = [ours(1, f"minute {n}", at=n * 60) for n in range(4)]
    period = ("--since", "2026-03-01T09:01:00Z", "--until", "2026-03-01 10:03+01:00")

    assert counts(report(streams, *period)) == {"minute 1": 1, "minute 2": 1}


def test_the_terminal_report_fits_and_says_what_it_rests_on(cli, store):
    streams = [ours(0.2, "many") for _ in range(100)]
    streams += [ours(None, "many", outcome="error"), openinference(1.5, "a-long-name-" * 9)]
    streams += [ours(0.3, "模型" * 30, outcome=x) for x in ("closed", "abandoned", "cancelled")]
    shown = cli("report", store(streams), "--all").out

    assert max(len(line) + line.count("模") + line.count("型") for line in shown.split("\n")) <= 80
    words = " ".join(shown.split())
    assert "many 101 200 ms 200 ms 200 ms* 1 (1%)" in words
    assert "103 by firsttoken's event, 1 by OpenInference's event" in words
    assert "may time an empty chunk" in words
    assert "1 stream ended with no first token" in words
    assert streams[101]["traceId"] in shown


def test_names_stay_text(cli, store):
    location = store([ours(0.5, name, at=at) for name in HOSTILE for at in (0, 120)])

    assert set(counts(cli("report", location, "--json").json)) == set(HOSTILE)
    split = ("--split", "2026-03-01T09:01")
    assert {x["name"] for x in cli("compare", location, *split, "--json").json["changes"]} == {
        *HOSTILE
    }
    for command in (["report"], ["compare", *split], ["check", "--by", "model"]):
        for form in ([], ["--json"], ["--csv"]):
            done = cli(*command, *form, location, *["streams>0"] * ("check" in command))
            assert done.code == 0
            assert all(line.isprintable() for line in done.out.split("\n"))
    rows = list(csv.DictReader(io.StringIO(cli("report", location, "--csv").out)))
    assert {"'=1+1", HOSTILE[4]} <= {row["name"] for row in rows}
    assert [float(row["ttft.p95"]) for row in rows] == [0.5] * len(HOSTILE)


def test_what_the_page_and_compare_ask_for(store, monkeypatch):
    monkeypatch.setattr("firsttoken.report.files.pieces._BATCH", 4)
    times = [0.013 * n + 0.1 for n in range(40)]
    gap = {"firsttoken.stalls": 1, "firsttoken.longest_gap": 3.0}
    streams = [ours(x, at=n * 3, chunks=[x + 0.2, x + 0.1]) for n, x in enumerate(times)]
    streams.insert(7, ours(0.05, "stalled", chunks=[0.5, 3.5], more=gap))

    with contextlib.closing(open_source([store(streams)], Selection(), timelines=2)) as source:
        second = source.summarize(2).slowest[1]
        assert source.chunks(second) == approx([times[-2] + 0.1, times[-2] + 0.2])
        assert source.chunks(source.most_stalled()) == approx([0.5, 3.5])
        bins = collections.Counter(math.floor(math.log10(x) * 20) for x in times)
        assert source.streams.histogram("ttft", ["m"]) == [
            ("m", *each) for each in sorted(bins.items())
        ]
        assert source.streams.over_time("ttft", ["m"], 60 * 10**9) == [
            ("m", spans.START + n * 3 * 10**9, 20, *(approx(percentile(x, p)) for p in (50, 95)))
            for n in (0, 20)
            for x in [times[n : n + 20]]
        ]
        assert source.streams.ranked(
            {"m": {"ttft": [40, 1, 7], "answer": []}, "stalled": {"ttft": [1]}}
        ) == {
            "m": {"ttft": approx([times[39], times[0], times[6]]), "answer": []},
            "stalled": {"ttft": approx([0.05])},
        }


def test_the_timeline_of_an_adopted_span_is_drawn_from_the_start_of_the_call(store):
    from firsttoken.report import charts

    adopted = ours(1.0, chunks=[1.5], lasts=2.0)
    adopted["startTimeUnixNano"] = str(int(adopted["startTimeUnixNano"]) - 500_000_000)
    with contextlib.closing(open_source([store([adopted])], Selection(), timelines=1)) as source:
        (stream,) = source.summarize(1).slowest
        chart = charts.timelines([("m", stream, source.chunks(stream))])

    drawn = {trace["name"]: trace for trace in chart["data"]}
    assert drawn["answer"]["base"] + drawn["answer"]["x"] == approx([1.0, 1.0])
    assert drawn["recorded chunk"]["x"] == approx([1.5])
