"""The code behind the wait, in findings, tables, `compare` and `show`, from made-up turns."""

import re

import pytest
from pytest import approx

from firsttoken.cli.stream_table import describe_streams
from tests.report import spans
from tests.report.spans import HOSTILE, parted, span, turn


def step(function, seconds, state="waiting", library=None, *, blocks=False, line=7):
    return {
        "duration": seconds,
        "code.function.name": function,
        "code.file.path": f"{function.partition('.')[0]}.py",
        "code.line.number": line,
        "library": library,
        "state": state,
        "blocks_loop": blocks,
    }


def stepped(before, after=(), *, unnamed=0.0, route="/chat", **options):
    """A turn with these steps, then the unnamed time and a model's 0.5 s, then those `after`."""
    events, at = [], 0.0
    for steps, gap in ((before, unnamed + 0.5), (after, 0)):
        for each in steps:
            events.append(("firsttoken.turn.step", at, each))
            at += each["duration"]
        at += gap
    delivery = sum(each["duration"] for each in after)
    parts = {"program": at - 0.5 - delivery, "delivery": float(delivery)}
    return turn(at, route, parts=parts, events=events, **options)


RERANK = step("rag.rerank", 0.75, "running", blocks=True, line=55)
HISTORY = step("store.load_history", 0.25, library="sqlalchemy", line=18)
TOOLS = step("agent.list_tools", 0.2, library="mcp", line=31)
GUARD = step("guard.check", 0.5, library="httpx")


def named(steps):
    return [(each["function"], each["seconds"]) for each in steps]


def flat(text):
    return " ".join(text.split())


def test_each_line_of_a_script_is_a_place_of_its_own(cli, store):
    lines = [step("app.<module>", 0.75, line=12), step("app.<module>", 0.5, line=15)]
    source = store([stepped(lines) for _ in range(10)])

    (finding,) = cli("report", source, "--json").json["findings"]
    text = flat(cli("report", source).out)

    assert [(each["function"], each["line"], each["seconds"]) for each in finding["steps"]] == [
        ("app.<module>", 12, 0.75),
        ("app.<module>", 15, 0.5),
    ]
    assert "750 ms app.py:12, waiting 500 ms app.py:15, waiting Start app.py:12 and" in text
    assert "<module>" not in text


def test_findings_and_tables_name_the_functions_of_each_part(cli, store, tmp_path):
    turns = [stepped([HISTORY, TOOLS, RERANK], [GUARD], unnamed=0.1) for _ in range(10)]
    source = store([*turns, turn(0.5, "/plain")])

    found = cli("report", source, "--json", "--html", tmp_path / "page.html").json

    program, delivery = found["findings"]
    assert (program["cause"], program["seconds"]) == ("turn_program", 1.3)
    assert named(program["steps"]) == [
        ("rag.rerank", 0.75),
        ("store.load_history", 0.25),
        ("agent.list_tools", 0.2),
    ]
    assert program["steps"][0] == {
        "function": "rag.rerank",
        "file": "rag.py",
        "line": 55,
        "library": None,
        "state": "running",
        "blocks_loop": True,
        "part": "program",
        "seconds": 0.75,
        "turns": 10,
    }
    assert "250 ms: store.load_history (store.py:18), waiting in sqlalchemy." in program["evidence"]
    assert (delivery["cause"], named(delivery["steps"])) == ("delivery", [("guard.check", 0.5)])
    chat, plain = found["turns"]["groups"]
    assert [seconds for _, seconds in named(chat["steps"])] == [0.75, 0.5, 0.25, 0.2]
    assert (chat["unnamed"], plain["steps"], plain["unnamed"]) == (0.1, [], None)
    text = cli("report", source).out
    assert "\n     250 ms  store.load_history (store.py:18), waiting in sqlalchemy\n" in text
    assert "running. It holds the event loop, so other users wait too" in flat(text)
    assert "guard.check waiting in httpx 500 ms 100%" in flat(text)
    assert "(smaller or unnamed) 100 ms" in flat(text)
    page = (tmp_path / "page.html").read_text()
    assert "store.load_history (store.py:18), waiting in sqlalchemy" in page
    assert "The code that users of /chat waited for" in page


@pytest.mark.parametrize("usual", [[], [RERANK]], ids=["tail alone", "median too"])
def test_the_slowest_tenth_has_functions_of_its_own(report, usual):
    slow = step("store.load_history", 0.6, library="sqlalchemy")
    turns = [stepped([*usual, *[slow] * (n % 10 == 0)]) for n in range(60)]

    (finding,) = report(turns)["findings"]

    of_tail = [("store.load_history", 0.6)]
    expected = ([("rag.rerank", 0.75)], of_tail) if usual else (of_tail, [])
    assert (named(finding["steps"]), named(finding["tail_steps"])) == expected
    assert "queries of store.load_history" in finding["advice"]


@pytest.fixture
def findings_of(cli, tmp_path):
    return lambda made: cli("report", spans.write(tmp_path / "t.jsonl", made), "--json").json[
        "findings"
    ]


@pytest.mark.parametrize(
    ("steps", "advice"),
    [
        ([RERANK], "Move rag.rerank to a thread."),
        ([step("a.f", 0.5, "held_up"), RERANK], "Move rag.rerank and a.f to a thread."),
        ([step("a.f", 0.5, "running")], "Give a.f less to compute, or cache the result."),
        (
            [step("a.f", 0.5, library="requests", blocks=True)],
            "Make the call in a.f asynchronous, or move it to a thread.",
        ),
        (
            [step("a.f", 0.5, "queued")],
            "Allow more workers at once, so that the work in a.f starts sooner.",
        ),
        ([step("a.f", 0.25)] * 2, "Start a.f earlier, or cache the result."),
        (
            [HISTORY, TOOLS],
            "Look at the queries of store.load_history, and at the size of their pool. In "
            "agent.list_tools, keep the MCP session open, or cache the reply. If "
            "store.load_history and agent.list_tools do not depend on each other, start them "
            "together.",
        ),
    ],
)
def test_advice_follows_from_the_state_and_the_library(findings_of, steps, advice):
    (finding,) = findings_of([stepped(steps) for _ in range(10)])

    assert finding["advice"] == advice


def test_without_steps_the_advice_guesses_at_no_code(findings_of):
    (finding,) = findings_of([stepped([], unnamed=1.0) for _ in range(10)])

    assert finding["steps"] == []
    assert finding["advice"].startswith("No step names the code")


def test_a_function_is_one_step_at_its_slowest_line_and_damaged_steps_are_passed_over(report):
    steps = [step("a.f", 0.2, line=1), step("a.f", 0.3, line=2)]
    turns = [stepped(steps) for _ in range(10)]
    for each in turns:
        damaged = [step("b.g", "soon"), step("b.g", -1.0), {"duration": 1.0}]
        each["events"] += span({}, [("firsttoken.turn.step", 0, d) for d in damaged])["events"]

    (only,) = report(turns)["findings"][0]["steps"]

    assert (only["function"], only["line"], only["seconds"]) == ("a.f", 2, 0.5)


def test_routes_that_wait_for_different_code_are_told_apart(cli, tmp_path):
    turns = [stepped([RERANK], route="/a") for _ in range(10)]
    turns += [stepped([GUARD], route="/b") for _ in range(10)]

    text = flat(cli("report", spans.write(tmp_path / "t.jsonl", turns)).out)

    assert "Move rag.rerank to a thread." in text
    assert "In guard.check, reuse the connection" in text


def test_a_blocked_loop_is_told_with_the_code_that_blocked_it(report):
    def blocked(by):
        told = {"firsttoken.loop_blocked": 0.5, "firsttoken.loop_blocked_by": by}
        return parted({"provider": 0.3, "program": 0.5}, more=told)

    (finding,) = report([blocked("rag.rerank") for _ in range(9)] + [blocked(None)])["findings"]

    assert (finding["cause"], finding["loop_blocked_by"]) == ("program", {"rag.rerank": 9})
    assert "The event loop was held by rag.rerank in 9 streams." in finding["evidence"]
    assert finding["advice"] == "Move rag.rerank off the event loop, to a thread."


@pytest.mark.parametrize(
    ("before", "after", "function", "seconds"),
    [
        ({"before": [HISTORY, RERANK]}, {"before": [HISTORY]}, "rag.rerank", -0.75),
        ({"before": [RERANK]}, {"before": []}, "rag.rerank", -0.75),
        ({"before": [RERANK]}, {"before": [RERANK], "after": [GUARD]}, "guard.check", 0.5),
        ({"before": [], "unnamed": 0.25}, {"before": [HISTORY, RERANK]}, None, None),
    ],
    ids=["fixed", "the only step fixed", "added", "a side recorded no steps"],
)
def test_compare_says_which_function_changed(cli, tmp_path, before, after, function, seconds):
    sides = [
        spans.write(tmp_path / f"{n}.jsonl", [stepped(**side) for _ in range(20)])
        for n, side in enumerate((before, after))
    ]

    median = cli("compare", *sides, "--json").json["turns"]["changes"][0]

    assert (median["figure"], median["function"]) == ("first_word.p50", function)
    assert median["steps"] == [{"function": function, "change": approx(seconds)}] * bool(function)
    told = f"In the program's code: {function} {(seconds or 0) * 1000:+.0f} ms."
    assert (told in cli("compare", *sides).out) == bool(function)


def test_show_draws_steps_among_the_spans_and_marks_what_is_unnamed(cli, store):
    made = stepped([HISTORY, RERANK], [GUARD], unnamed=0.25)
    title = {"gen_ai.request.model": "title", "streamed": False, "duration": 1.2}
    made["events"] += span({}, [("firsttoken.turn.call", 0.01, title)])["events"]
    source = store([made, parted({"provider": 0.5}, at=1.25, parent=made)])

    (drawn,) = cli("show", source, "--slowest", "--json").json["waterfalls"]

    assert [(r["name"], r["start"], r["duration"]) for r in drawn["rows"] if r["depth"] == 1] == [
        ("store.load_history", 0, 0.25),
        ("title", 0.01, 1.2),
        ("rag.rerank", 0.25, 0.75),
        ("(unnamed)", 1.0, 0.25),
        ("chat", 1.25, 1.5),
        ("guard.check", 1.75, 0.5),
    ]
    assert drawn["rows"][0]["unnamed"] == 0.25
    text = cli("show", source, "--slowest").out
    assert re.search(r"rag.rerank +250 ms +750 ms +\++ .*\n +> rag.py:55, running, holds the", text)
    assert re.search(r"\(unnamed\) +1.00 s +250 ms +\?+ ", text)


def test_show_folds_like_spans_but_not_a_long_or_failed_one(cli, tmp_path):
    server = span({}, lasts=2.0) | {"name": "POST /chat"}

    def send(at, lasts=0.001, **options):
        return span({}, at=at, lasts=lasts, parent=server, **options) | {"name": "http send"}

    made = [server, *(send(n / 100) for n in range(65)), send(1, 0.5), send(1.6, failed=True)]
    arguments = "show", spans.write(tmp_path / "t.jsonl", made), server["traceId"]

    text = cli(*arguments, "--html", tmp_path / "page.html").out

    assert re.findall(r"http send\S*(?: x\d+)?", text) == ["http send x65", *["http send"] * 2]
    assert "65 spans, 65 ms in all, the longest 1.0 ms" in text
    assert (tmp_path / "page.html").read_text().count("http send") == 3
    assert len(cli(*arguments, "--json").json["waterfalls"][0]["rows"]) == 68


def test_run_shows_the_largest_step_of_each_turn(tmp_path):
    turns = [stepped([HISTORY, RERANK]), stepped([HISTORY, TOOLS, TOOLS]), turn(0.5)]

    header, *rows = describe_streams(spans.write(tmp_path / "t.jsonl", turns), 0).splitlines()[:4]

    column = header.index("largest step")
    assert [row[column:] for row in rows] == ["rag.rerank 750 ms", "agent.list_tools 400 ms", "-"]


@pytest.mark.parametrize(
    ("columns", "route", "step"),
    [
        (140, "/api/v2/teams/{team}/chat", "retrieval.rankers.CrossEncoder.rerank 750 ms"),
        (110, "/api/v2/teams/{team}/chat", "retrieval.rankers.CrossEncoder.rerank 750 ms"),
        (80, "/api/v2/t...am}/chat", "retrieval...k 750 ms"),
    ],
)
def test_the_table_of_a_run_fits_the_terminal(columns, route, step, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(columns))
    name = "retrieval.rankers.CrossEncoder.rerank"
    made = stepped([RERANK | {"code.function.name": name}], route="/api/v2/teams/{team}/chat")

    header, row = describe_streams(spans.write(tmp_path / "t.jsonl", [made]), 0).splitlines()[:2]

    assert len(row) <= columns
    assert (row.split()[0], row[header.index("largest step") :]) == (route, step)
    assert ("first token" in header) == (columns == 140)


def test_the_names_of_code_stay_text(cli, store, tmp_path):
    def hostile(name):
        keys = ("code.function.name", "code.file.path", "code.line.number", "library", "state")
        return {"duration": 0.25, **dict.fromkeys(keys, name)}

    turns = [stepped(list(map(hostile, HOSTILE)), route=HOSTILE[0]) for _ in range(10)]
    source, page = store(turns), tmp_path / "page.html"

    found = cli("report", source, "--json").json["findings"][0]["steps"]

    assert {each["function"] for each in found} == set(HOSTILE)
    texts = [describe_streams(spans.write(tmp_path / "t.jsonl", turns), 0)]
    for command in (["report", source], ["show", source, "--slowest"]):
        texts.append(cli(*command, "--html", page).out)
        assert "&lt;script&gt;window.hacked" in page.read_text()
        assert not any(name in page.read_text() for name in HOSTILE[:3])
    assert all(line.isprintable() for text in texts for line in text.split("\n"))


def test_an_unseen_turn_says_why(cli, store, tmp_path):
    made = turn(1.0, outcome="unseen", more={"firsttoken.turn.unseen_reason": "buffered"})
    source, words = store([made, turn(1.0)]), "an adapter outside the application collects the body"

    reasons = cli("report", source, "--json").json["turns"]["total"]["unseen_reasons"]

    assert {reason: count for reason, count in reasons.items() if count} == {"buffered": 1}
    assert f"Not seen to leave in 1 turn: {words}." in flat(cli("report", source).out)
    assert words in flat(cli("show", source, made["traceId"]).out)
    (drawn,) = cli("show", source, made["traceId"], "--json").json["waterfalls"]
    assert drawn["rows"][0]["unseen_reason"] == "buffered"
    table = describe_streams(spans.write(tmp_path / "t.jsonl", [made]), 0)
    assert f"unseen (buffered): {words}." in table


def test_turns_that_failed_before_any_model_call(cli, store, tmp_path):
    more = {"firsttoken.turn.calls": 0}
    made = [turn(0, outcome="error", more=more, lasts=0.25) for _ in range(12)]
    source = store(made)

    done = cli("report", source, "--html", tmp_path / "page.html")

    assert (done.code, "12 (100%)" in done.out) == (0, True)
    shown = flat(cli("show", source, made[0]["traceId"]).out)
    assert "no first word: it failed after 250 ms, before any model call" in shown
    assert cli("check", source, "turn_error_rate<1%").code == 1
    table = describe_streams(spans.write(tmp_path / "t.jsonl", made), 0)
    assert "error before any model call" in table
