"""For whom is it slow: `--where`, `--by` with two names, routes, and `--split` by two values."""

import pytest

from tests.report import spans
from tests.report.spans import HOSTILE, document, openinference, ours, turn


def medians(groups, measure="ttft"):
    return {group["name"]: group[measure]["p50"] for group in groups}


def shop():
    def of(tenant):
        return {"more": {"tenant": tenant}}

    other_model = {"tenant": "acme", "firsttoken.turn.model": "big"}
    old = [ours(1.0, **of("acme")), ours(2.0, "big", **of("acme")), ours(3.0, **of("bolt"))]
    old += [ours(4.0), turn(5.0, **of("acme")), turn(6.0, "/ask", more=other_model)]
    new = [ours(7.0, **of("bolt")), turn(8.0, **of("bolt"))]
    return [
        document(*old, resource={"service.version": "1.4"}),
        document(*new, resource={"service.version": "1.5", "service.name": "shop-2"}),
    ]


def test_where(cli, store):
    source = store(shop())

    def kept(*conditions):
        options = (word for each in conditions for word in ("--where", each))
        found = cli("report", source, "--json", *options).json
        turns = found["turns"]["slowest"] if found["turns"] else []
        return sorted([x["ttft"] for x in found["slowest"]] + [x["first_word"] for x in turns])

    assert kept("tenant=acme") == [1, 2, 5, 6]
    assert kept("model=big") == [2, 6]
    assert kept("tenant=bolt", "service.version=1.4") == [3]
    assert kept("tenant=bolt", "tenant=") == [3, 4, 7, 8]
    assert kept("service=shop-2") == [7, 8]
    assert kept("provider=openai", "server.port=443", "tenant=acme") == [1, 2]


def test_where_on_the_other_commands(cli, store):
    source, acme = store(shop()), ("--where", "tenant=acme")

    assert cli("check", source, *acme, "ttft.p50<2s", "--json").json["checks"][0]["value"] == 1.5
    compared = cli("compare", source, source, *acme, "--together", "--json").json
    assert compared["changes"][0]["before"] == 1.5
    slowest = cli("show", source, "--slowest", *acme, "--json").json
    assert slowest["waterfalls"][0]["first_word"] == 6
    assert cli("show", source, slowest["trace_id"], *acme, "--json").json == slowest
    refused = cli("show", source, slowest["trace_id"], "--where", "tenant=bolt")
    assert refused.code == 2
    assert "no streams in that trace of" in refused.err


def test_a_call_that_two_tools_traced_is_selected_by_our_span(report):
    mine = ours(1.0, more={"tenant": "acme"})
    made = [mine, openinference(0.5, parent=mine), ours(2.0)]

    assert medians(report(made, "--where", "tenant=")["groups"]) == {"m": 2}


def test_by_two_names(cli, store):
    source = store(shop())

    found = cli("report", source, "--json", "--by", "tenant,model").json

    assert found == cli("report", "--by", "tenant", source, "--by", "model", "--json").json
    assert medians(found["groups"]) == {
        "acme | m": 1,
        "acme | big": 2,
        "bolt | m": 5,
        "(none) | m": 4,
    }
    assert found["groups"][1]["values"] == {"tenant": None, "model": "m"}
    assert found["turns"]["by"] == "tenant,route"
    assert medians(found["turns"]["groups"], "first_word") == {
        "acme | /chat": 5,
        "acme | /ask": 6,
        "bolt | /chat": 8,
    }
    checked = cli("check", source, "ttft.p50<4.5s", "--by", "tenant,service.version", "--json")
    assert [each["name"] for each in checked.json["checks"] if not each["holds"]] == ["bolt | 1.5"]


def test_any_text_is_a_value_and_no_two_pairs_share_a_group(cli, store):
    pairs = [("a | b", "c"), ("a", "b | c"), ("a\\", "| c"), (None, None), ("x=y,z", '"')]
    pairs += [(name, name) for name in HOSTILE]
    name = HOSTILE[4]
    source = store([ours(n + 1.0, more={name: a, "b": b}) for n, (a, b) in enumerate(pairs)])

    groups = cli("report", source, "--json", "--by", f"{name},b").json["groups"]

    groups.sort(key=lambda group: group["ttft"]["p50"])
    assert [tuple(group["values"].values()) for group in groups] == pairs
    wanted = [word for value, _ in pairs[4:] for word in ("--where", f"{name}={value}")]
    assert cli("report", source, "--json", *wanted).json["total"]["streams"] == len(pairs[4:])
    assert "\x1b" not in cli("report", source, "--where", f"b={HOSTILE[-1]}!").err


def test_streams_have_their_turns_route_also_where_they_do_not_say_it(cli, store):
    chat, ask, linked = turn(9.0), turn(9.0, "/ask"), ours(3.0)
    ask["links"] = [{"traceId": linked["traceId"], "spanId": linked["spanId"]}]
    told = ours(1.0, more={"firsttoken.route": "/told"})
    source = store([told, ours(2.0, parent=chat), linked, ours(4.0), chat, ask, chat])

    def by(*options):
        return medians(cli("report", source, "--json", *options).json["groups"])

    assert by("--by", "http.route") == {"/told": 1, "/chat": 2, "/ask": 3, None: 4}
    assert by("--where", "http.route=/ask") == {"m": 3}
    assert by("--by", "model,http.route", "--where", "http.route=/chat") == {"m | /chat": 2}


def test_the_chunks_of_the_selected_streams_are_drawn(cli, tmp_path):
    made = [ours(9.0 + n, chunks=[20.0], lasts=30) for n in range(6)]
    made.append(ours(1.0, chunks=[1.234567], more={"tenant": "acme"}))
    path, page = spans.write(tmp_path / "t.jsonl", made), tmp_path / "r.html"

    cli("report", path, "--where", "tenant=acme", "--html", page)

    assert '"x":[1.234567]' in page.read_text()


def test_compare_splits_by_two_values(cli, store):
    def version(number, slower):
        made = [ours(slower + n / 100, more={"arm": number}) for n in range(41)]
        made += [turn(slower + n / 100) for n in range(41)]
        return document(*made, resource={"service.version": number})

    source = store([version("1.4", 1), version("1.5", 2), version("1.6", 9)])

    found = cli("compare", source, "--split", "service.version=1.4,1.5", "--json").json

    for median in (found["changes"][0], found["turns"]["changes"][0]):
        assert (median["before"], median["after"], median["verdict"]) == (1.2, 2.2, "worse")
    shown = cli("compare", source, "--split", "arm=1.6,1.4").out
    assert "Before is arm=1.6, and after is arm=1.4." in shown
    assert "ttft.p50 9.20 s 1.20 s" in " ".join(shown.split())


def test_a_split_by_model_is_not_grouped_by_model(cli, store):
    source = store([ours(1.0, "a"), ours(3.0, "b")])

    found = cli("compare", source, "--split", "model=a,b", "--json").json

    assert (found["by"], found["changes"][0]["change"]) == (None, 2)


def test_a_split_by_route_compares_the_turns_too(cli, store):
    turns = [turn(2.0, "/old"), turn(5.0, "/new")]
    source = store([*turns, *(ours(1.0, parent=each) for each in turns)])

    found = cli("compare", source, "--split", "http.route=/old,/new", "--json").json

    assert (found["turns"]["by"], found["turns"]["changes"][0]["change"]) == (None, 3)
    assert (found["changes"][0]["name"], found["changes"][0]["change"]) == ("m", 0)


def test_what_selects_nothing_is_refused_with_the_cause(cli, store):
    source = store(shop())

    for line, words in {
        "report --where tennant=acme": "The nearest name is tenant.",
        "report --where tennant=": "The nearest name is tenant.",
        "report --where route=/chat": "The nearest name is http.route.",
        "report --where tenant=Acme": "where tenant=Acme. `firsttoken report --by tenant` shows",
        "report --where tenant": "write one NAME=VALUE",
        "report --where tenant!=acme": "write one NAME=VALUE",
        "report --where tenant=\udcff": "not valid UTF-8",
        "report --by model,tennant": "--by tennant: no span has this attribute",
        "report --by model,tenant,service": "give one name or two",
        "compare --split service.version=1.4,2": "where service.version=2.",
        "compare --split service.version=1.4": "give two different values",
        "compare --split service.version": "For two values, write NAME=A,B.",
    }.items():
        done = cli(*line.split(), source)
        assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
        assert words in done.err


@pytest.mark.parametrize("with_turns", [True, False])
def test_the_slowest_of_requests_that_got_no_answer_waited_longest(cli, store, with_turns):
    made = [ours(None, outcome="error", lasts=seconds) for seconds in (5, 30, 1)]
    turns = [turn(3.0, outcome="left", lasts=60), turn(0, outcome="error", lasts=20)]

    found = cli("show", store(made + turns * with_turns), "--slowest", "--json").json

    assert found["trace_id"] == (turns[1] if with_turns else made[1])["traceId"]
