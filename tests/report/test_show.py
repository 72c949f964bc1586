"""`firsttoken show` draws one request, from files and from ClickHouse alike."""

import io
import json
import sys

import pytest

from tests.report import spans
from tests.report.spans import openinference, ours, parted, span, turn


def call(at, lasts, operation, model, of=None):
    told = {"gen_ai.operation.name": operation, "gen_ai.request.model": model}
    told |= {"streamed": bool(of), "duration": lasts, "span_id": of and of["spanId"]}
    return "firsttoken.turn.call", at, told


def request():
    """An embedding, a search, and an answer that is retried and stalls."""
    server = span({}, lasts=8.0) | {"name": "POST /chat"}
    search = span({}, at=0.25, lasts=0.75, parent=server) | {"name": "search"}
    more = {
        "firsttoken.retries": 1,
        "firsttoken.retry_reasons": ["429"],
        "firsttoken.stalls": 1,
        "firsttoken.longest_gap": 3.0,
        "firsttoken.time_to_first_answer": 2.5,
        "firsttoken.server.request_id": "req_0123-abcd",
        "firsttoken.server.queue_time": 0.125,
    }
    parts = {"retries": 1.0, "connect": 0.25, "provider": 0.75}
    stream = parted(parts, at=1, lasts=7.0, parent=server, more=more, chunks=[3, 3.5, 6.5])
    stream["name"] = "chat m"
    calls = [call(0, 0.25, "embeddings", "small"), call(1, 7.0, "chat", "m", stream)]
    waits = {"earlier_calls": 0.25, "program": 0.75, "reasoning": 0.5, "delivery": 0.5}
    return [stream, search, turn(4.0, parts=waits, events=calls, parent=server, lasts=7.9), server]


def rows(answer, *keys):
    keys = keys or ("name",)
    found = [[tuple(row[k] for k in keys) for row in each["rows"]] for each in answer["waterfalls"]]
    return [[row if len(keys) > 1 else row[0] for row in each] for each in found]


def test_a_request_as_a_waterfall(cli, store):
    made = request()
    source, trace_id = store([*made, made[0], ours(9.0), turn(1.0)]), made[0]["traceId"]

    found = cli("show", source, trace_id[:8].upper(), "--json").json

    assert found == cli("show", source, "--slowest", "--json").json
    assert found["trace_id"] == trace_id
    assert rows(found, "depth", "kind", "name", "start", "duration") == [
        [
            (0, "span", "POST /chat", 0, 8),
            (1, "turn", "turn /chat", 0, 7.9),
            (2, "call", "embeddings small", 0, 0.25),
            (1, "span", "search", 0.25, 0.75),
            (1, "stream", "chat m", 1, 7),
            (2, "part", "retries", 1, 1),
            (2, "part", "connect", 2, 0.25),
            (2, "part", "provider", 2.25, 0.75),
            (2, "output", "reasoning", 3, 0.5),
            (2, "output", "output", 3.5, 4.5),
            (2, "stall", "stall", 4.5, 3),
            (1, "first_word", "first word", 4, 0),
        ]
    ]
    stream = found["waterfalls"][0]["rows"][4]
    assert (stream["request_id"], stream["retry_reasons"]) == ("req_0123-abcd", ["429"])


def test_the_drawing(cli, tmp_path):
    path = spans.write(tmp_path / "t.jsonl", request())

    lines = cli("show", path, "--slowest").out.splitlines()

    assert max(map(len, lines)) == 80
    bars = {line[:23].strip(): line[43:] for line in lines}
    # 37 columns stand for 8 s.
    assert bars["retries"] == " " * 5 + "#" * 4 + " " * 9 + "|"
    assert bars["stall"] == " " * 18 + "|  " + "!" * 14
    for note in (
        "first word after 4.00 s: earlier calls 250 ms, program 750 ms, first token 2.00 s",
        "1 failed attempt: 429",
        "1 stall, the longest 3.00 s",
        "request id req_0123-abcd",
        "by the provider's account: queue 125 ms",
    ):
        assert note in " ".join(" ".join(lines).split())


def test_a_turn_and_a_call_in_another_trace_are_drawn_together(cli, store):
    own = span({}, at=0.1) | {"name": "agent"}
    stream = ours(0.5, at=0.2, parent=own)
    asked = turn(0.8, events=[call(0.2, 1.5, "chat", "m", stream)])
    asked["links"] = [{"traceId": stream["traceId"], "spanId": stream["spanId"]}]
    source = store([own, stream, asked, span({}) | {"links": asked["links"]}])

    for each in (asked, stream):
        assert rows(cli("show", source, each["traceId"], "--json").json) == [
            ["turn /chat", "agent", "chat", "until first token", "output", "first word"]
        ]


def test_each_turn_of_a_socket_is_drawn_alone(cli, store):
    socket = span({}, lasts=600.0)
    turns = [turn(wait, parent=socket, at=100 * wait) for wait in (1.0, 2.0)]
    source = store([socket, *turns, *(ours(1.0, parent=socket, at=at) for at in (100, 200))])

    def first_words(*arguments):
        found = cli("show", source, *arguments, "--json").json
        assert all(kinds.count("stream") == 1 for kinds in rows(found, "kind"))
        return [each["first_word"] for each in found["waterfalls"]]

    assert first_words(socket["traceId"]) == [1, 2]
    assert first_words("--slowest") == [2]


def test_what_went_wrong_is_said(cli, store):
    asked = turn(3.0, outcome="left")
    more = {"error.type": "PoolTimeout", "firsttoken.wait.pool": 2.0}
    failed = ours(None, outcome="error", parent=asked, lasts=2.0, more=more)
    source = store([asked, failed, openinference(0.25, parent=asked)])

    shown = cli("show", source, asked["traceId"]).out

    for words in ("left after 3.00 s", "failed: PoolTimeout", "pool", "first token after 250 ms"):
        assert words in shown


def test_an_id_that_finds_none_or_several(cli, store, monkeypatch):
    made = [ours(None) | {"traceId": f"ab{n:030x}"} for n in (1, 2, 2, 2)]
    source = store(made)
    # First, because the readers copy the limit when they are imported, and would keep the low one.
    assert cli("show", source, made[1]["traceId"]).code == 0
    monkeypatch.setattr("firsttoken.report.traces.MOST_SPANS", 2)

    for arguments, words in (
        (["cd"], "has an id that starts with cd"),
        (["ab"], f"several traces start with ab ({made[0]['traceId']}, "),
        (["' OR 1=1"], "is not a trace id"),
        ([""], "is not a trace id"),
        ([made[1]["traceId"]], "has over 2 spans"),
        ([made[0]["traceId"], "--since", "2026-03-02"], "no trace in"),
        ([], "a trace id or --slowest"),
        (["ab", "--slowest"], "not both"),
    ):
        done = cli("show", source, *arguments)
        assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
        assert words in done.err


def test_damaged_spans_are_still_drawn(cli, tmp_path):
    first = span({})
    second = ours(0.5, parent=first, more={"firsttoken.wait.pool": "nan", "firsttoken.stalls": -1})
    first |= {"parentSpanId": second["spanId"], "endTimeUnixNano": "0"}
    deep = [second]
    for _ in range(1500):
        deep.append(span({}, parent=deep[-1]))
    path = spans.write(tmp_path / "t.jsonl", [first, *deep])
    path.write_text(path.read_text() + '{"resourceSpans":[{"scopeSp\n')

    done = cli("show", path, first["traceId"])

    assert (done.code, done.out.count("chat ")) == (0, 1502)
    assert "skipped 1 line" in done.err


@pytest.mark.parametrize("form", ["otlp", "console"])
def test_standard_input(cli, monkeypatch, form):
    text = spans.lines([spans.document(ours(0.5) | {"name": "mine"})])
    if form == "console":
        moment = "2026-03-01T09:00:00.000000Z"
        printed = {"name": "mine", "context": {"trace_id": "0x" + "a" * 32, "span_id": "0x1"}}
        printed |= {"start_time": moment, "events": [{"name": "first_token", "timestamp": moment}]}
        text = json.dumps(printed, indent=4)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))

    assert rows(cli("show", "-", "--slowest", "--json").json)[0][0] == "mine"


def test_names_stay_text(cli, store, tmp_path):
    root = turn(1.0)
    made = [
        ours(0.5, parent=root, more={"firsttoken.server.request_id": name}) | {"name": name}
        for name in spans.HOSTILE
    ]

    shown = cli("show", store([root, *made]), "--slowest", "--html", tmp_path / "t.html").out

    assert all(line.isprintable() for line in shown.split("\n"))
    page = (tmp_path / "t.html").read_text()
    assert page.count("&lt;script&gt;window.hacked=1") == 2
    assert "<img" not in page
