"""From real SDK calls to the findings about the provider's cache, and the cached share."""

import csv
import json
import random

import pytest

from firsttoken.distro.otlp_json import encode_line
from firsttoken.prompts.comparison import forget_prompts
from tests.prompts import habits
from tests.prompts.apis import APIS, OPENAI
from tests.report import spans
from tests.support.script import Finish, Opening, Usage, words
from tests.support.server import ScriptedServer

OF_THE_CACHE = ("prompt_changes", "cache_unused")


class Provider(ScriptedServer):
    """It caches the start of each request's body, and counts four bytes as a token."""

    def __init__(self, wire, caches=True):
        super().__init__()
        self.wire, self.caches, self.bodies = wire, caches, []

    def answer(self, request):
        # From Z to A, a body's fields are about in the order in which a cache reads them.
        fields = sorted(json.loads(request.body).items(), reverse=True)
        body = json.dumps([value for _, value in fields if isinstance(value, (list, dict, str))])
        shared = max((len(habits.common_start(body, each)) for each in self.bodies), default=0)
        self.bodies.append(body)
        usage = Usage(input=len(body) // 4, cached=shared // 4 * self.caches)
        return self.wire.response(Opening(), *words(), Finish(usage))


@pytest.fixture
def traffic(instrument, telemetry):
    """Sends each habit's prompts to a model of the habit's name, and gives the spans."""

    def send(*ways, api=OPENAI, caches=True):
        forget_prompts()
        instrument(api.instrumentor)
        with Provider(api.wire, caches) as provider:
            ask = api.sender(provider.url)
            for habit in ways:
                provider.bodies.clear()
                for call in range(habits.CALLS):
                    ask(habit.__name__, habit(call))
        return [json.loads(encode_line(span)) for span in telemetry.spans]

    return send


def of_the_cache(record):
    return [each for each in record["findings"] if each["cause"] in OF_THE_CACHE]


def place_of(finding):
    return tuple(finding["prompt"][f"changed_{name}"] for name in ("part", "index", "line"))


def test_each_wasteful_habit_is_found_in_its_place_and_no_harmless_one(traffic, report):
    found = of_the_cache(report(traffic(*habits.WASTEFUL, *habits.HARMLESS)))

    assert sorted((each["group"], each["cause"], place_of(each)) for each in found) == sorted(
        (habit.__name__, "prompt_changes", (part, OPENAI.index_of(part, index), line))
        for habit, (part, index, line) in habits.WASTEFUL.items()
    )


@pytest.mark.only_in("prompt-cache")
@pytest.mark.parametrize("name", [name for name in APIS if APIS[name] is not OPENAI])
def test_each_api_gets_the_finding_for_a_clock_and_none_for_growth(name, traffic, cli, tmp_path):
    documents = traffic(habits.clock_at_the_top, habits.growing_conversations, api=APIS[name])
    (tmp_path / "t.jsonl").write_text(spans.lines(documents))

    findings = cli("report", tmp_path / "t.jsonl", "--json").json["findings"]

    assert [(f["group"], place_of(f)) for f in findings if f["cause"] == "prompt_changes"] == [
        ("clock_at_the_top", ("system", 0, 1))
    ]


def test_a_clock_is_told_in_words_with_no_seconds_where_every_call_is_alike(traffic, report):
    (finding,) = of_the_cache(report(traffic(habits.clock_at_the_top)))

    assert finding["evidence"] == (
        "98% of each prompt to clock_at_the_top has been sent before, but none of it can be "
        "cached: line 1 of the system prompt changes in 11 of 12 calls."
    )
    assert finding["advice"] == "Move what varies to the end."
    assert (finding["seconds"], finding["affected"], finding["examined"]) == (None, 11, 12)


def test_steady_prompts_that_the_provider_does_not_cache_are_a_finding(traffic, report):
    documents = traffic(habits.steady_tools, habits.nothing_in_common, caches=False)

    (finding,) = of_the_cache(report(documents))

    assert (finding["cause"], finding["group"]) == ("cache_unused", "steady_tools")
    assert finding["evidence"].endswith("the provider says that it cached 0%, in 11 of 12 calls.")
    assert "`cache_control`" in finding["advice"]


def stream(ttft=1.0, tokens=2000, cached=0, *, prefill=None, model="m", **prompt):
    told = {
        "gen_ai.usage.input_tokens": tokens,
        "gen_ai.usage.cache_read.input_tokens": cached,
        "firsttoken.server.prefill_time": prefill,
        "firsttoken.app_time_before_first_token": 0.0,
    }
    return spans.ours(
        ttft, model, more=told | {f"firsttoken.prompt.{k}": v for k, v in prompt.items()}
    )


def changed(*arguments, **prompt):
    usual = {"characters": 8000, "repeated": 0.9, "reusable": 0.1}
    place = {"changed_part": "system", "changed_index": 0, "changed_line": 3}
    return stream(*arguments, **usual | place | prompt)


@pytest.mark.parametrize(
    ("affected", "others", "prompt", "is_found"),
    [
        (3, 8, {}, True),
        (3, 9, {}, False),
        (9, 0, {}, False),
        (10, 0, {"characters": 4000, "repeated": 0.7, "reusable": 0.4}, True),
        (10, 0, {"characters": 3999}, False),
        (10, 0, {"repeated": 0.69, "reusable": 0.4}, False),
        (10, 0, {"cached": 1800}, False),
        (10, 0, {"cached": None, "tokens": None}, True),
        (10, 0, {"repeated": 7.0}, False),
        (10, 0, {"changed_part": "<script>"}, False),
    ],
)
def test_when_a_changing_prompt_is_a_finding(affected, others, prompt, is_found, report):
    streams = [changed(**prompt) for _ in range(affected)] + [stream() for _ in range(others)]

    assert [each["cause"] for each in of_the_cache(report(streams))] == [
        "prompt_changes"
    ] * is_found


def test_a_provider_that_tells_no_cached_count_is_not_said_to_cache_nothing(report):
    streams = [stream(cached=None, characters=8000, repeated=1, reusable=1) for _ in range(20)]

    assert of_the_cache(report(streams)) == []


def test_a_change_with_no_usual_place_is_told_from_the_first(report):
    streams = [changed(changed_line=4 + n % 5, miss_reason="system_changed") for n in range(20)]

    (finding,) = of_the_cache(report(streams))

    assert finding["evidence"].endswith(
        "only 10% can be cached: line 4 of the system prompt, or a later place, changes in 20 of "
        "20 calls. The provider's own diagnosis is system_changed."
    )


def test_the_seconds_follow_from_the_providers_time_for_the_uncached_part(report):
    (finding,) = of_the_cache(report([changed(2.0, 2000, 200, prefill=1.8) for _ in range(10)]))

    assert (finding["seconds"], finding["share"], finding["inferred"]) == (1.6, 0.8, False)
    assert finding["evidence"].endswith("That costs about 1.60 s a call.")


def noisy_traffic(seconds_a_token, others_cached):
    dice = random.Random(7)

    def wait(uncached):
        return 0.3 + seconds_a_token * uncached + dice.lognormvariate(-2.5, 0.8)

    return [
        *(changed(wait(1800), 2000, 200) for _ in range(90)),
        *(stream(wait(2000 - others_cached), 2000, others_cached) for _ in range(10)),
    ]


def test_the_seconds_follow_from_the_few_calls_that_hit_the_cache(report):
    (finding,) = of_the_cache(report(noisy_traffic(0.0005, others_cached=1900)))

    assert finding["seconds"] == pytest.approx(0.0005 * 1600, rel=0.1)
    assert finding["inferred"]


@pytest.mark.parametrize(("seconds_a_token", "others_cached"), [(0, 1900), (0.0005, 230)])
def test_there_are_no_seconds_unless_the_traffic_shows_them(seconds_a_token, others_cached, report):
    (finding,) = of_the_cache(report(noisy_traffic(seconds_a_token, others_cached)))

    assert finding["seconds"] is None


def test_long_prompts_are_not_blamed_on_a_cache_that_most_streams_miss(report):
    sizes = [1000 + 20 * n + 4000 * (n >= 90) for n in range(100)]
    streams = [stream(0.2 + size / 2000, size) for size in sizes]
    streams += [stream(0.4, 9000, 8900) for _ in range(10)]

    findings = report(streams)["findings"]

    assert [each["cause"] for each in findings] == ["prompt_length"]
    assert "against 0" not in findings[0]["evidence"]


def mixed():
    """3,000 of 4,000 tokens are cached, in the streams whose two counts are known and can be so."""
    told = [(1000, 0), (3000, 3000), (5000, None), (None, 700), (10, 900)]
    return [*(stream(1.0, *counts) for counts in told), stream(cached=None, model="silent")]


def test_the_cached_share_is_of_tokens_among_the_streams_that_tell_it(cli, store):
    source = store(mixed())

    record = cli("report", source, "--json").json
    rows = csv.DictReader(cli("report", source, "--csv").out.splitlines())
    table = cli("report", source).out.partition("Time to first token\n")[2].splitlines()

    assert [each["cached_share"] for each in (record["total"], *record["groups"])] == [
        0.75,
        0.75,
        None,
    ]
    assert [row["cached_share"] for row in rows] == ["0.75", ""]
    assert [line.split()[-1] for line in table[:4]] == ["cached", "75%", "-", "75%"]


@pytest.mark.parametrize(("condition", "code"), [(">50%", 0), (">=75%", 0), (">75%", 1)])
def test_check_takes_the_cached_share(condition, code, cli, store):
    done = cli("check", store(mixed()), f"cached_share{condition}")

    assert (done.code, "is 75%" in done.out) == (code, True)


def test_a_failed_check_of_the_cached_share_says_where_the_prompt_changes(cli, store):
    done = cli("check", store([changed() for _ in range(10)]), "cached_share>50%", "--json")

    assert [each["cause"] for each in done.json["findings"]] == ["prompt_changes"]


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ([1900] * 30, [0] * 30, "worse"),
        ([0] * 30, [1900] * 30, "better"),
        # That is thousands of tokens, and only two streams.
        ([1900] * 16 + [0] * 14, [1900] * 14 + [0] * 16, "unclear"),
    ],
)
def test_compare_judges_the_cached_share_by_streams(before, after, verdict, cli, store):
    old, new = ([stream(cached=cached) for cached in side] for side in (before, after))
    for span in new:
        for key in ("startTimeUnixNano", "endTimeUnixNano"):
            span[key] = str(int(span[key]) + 3600 * 10**9)

    done = cli("compare", store(old + new), "--split", "2026-03-01T09:30Z", "--json")

    (change,) = (each for each in done.json["changes"] if each["figure"] == "cached_share")
    assert change["verdict"] == verdict
    assert change["change"] == pytest.approx((sum(after) - sum(before)) / 60_000)


def test_show_gives_the_cached_share_and_the_place(cli, store):
    span = changed(1.0, 2000, 200, miss_reason="system_changed")
    source = store([span])

    text = " ".join(cli("show", source, span["traceId"]).out.split())

    assert "2,000 input tokens, 10% cached" in text
    assert "90% was sent before, 10% can be cached, changes at line 3 of the system prompt" in text
    assert '"cached_share": 0.1,' in cli("show", source, span["traceId"], "--json").out
