"""The page holds the waterfall of each finding's example."""

import io
import re

from tests.report import spans
from tests.report.spans import parted, turn


def waterfalls(page):
    """The names of the rows of each."""
    found = re.findall(r'<details class="waterfall".*?</details>', page.read_text(), re.S)
    return [re.findall(r'px">([^<]*)', each) for each in found]


def test_of_a_sockets_trace_only_the_turn_of_the_example_is_drawn(cli, store, tmp_path):
    socket, made = spans.span({}, lasts=1000), []
    for n in range(30):
        made.append(turn(1.0 + n / 100, parent=socket, at=n * 10))
        stream = parted({"provider": 0.2, "pool": 0.5 + n / 100}, parent=made[-1], at=n * 10)
        made.append(stream | {"name": f"chat {n}"})

    cli("report", store([socket, *made]), "--html", tmp_path / "r.html")

    assert waterfalls(tmp_path / "r.html") == [
        ["turn /chat", "chat 15", "pool", "provider", "output", "first word"]
    ]


def test_a_call_in_another_trace_is_drawn_with_its_turn(cli, store, tmp_path):
    made = []
    for n in range(10):
        stream = parted({"provider": 0.2}, at=n * 10 + 1)
        link = {"traceId": stream["traceId"], "spanId": stream["spanId"]}
        made += [stream, turn(1.2, parts={"program": 1.0}, at=n * 10) | {"links": [link]}]

    cli("report", store(made), "--html", tmp_path / "r.html")

    assert waterfalls(tmp_path / "r.html") == [
        ["turn /chat", "chat", "provider", "output", "first word"]
    ]


def test_a_trace_too_large_to_draw_costs_no_other_its_waterfall(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("firsttoken.report.examples.MOST_SPANS", 5)
    socket = spans.span({}, lasts=1000)
    made = [turn(2.0, parts={"program": 1.5}, parent=socket, at=n) for n in range(10)]
    made += [parted({"provider": 0.2, "pool": 0.5}) for _ in range(10)]
    piped = spans.lines(map(spans.document, made)).encode()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(piped)))

    cli("report", "-", "--html", tmp_path / "r.html")

    assert waterfalls(tmp_path / "r.html") == [["chat", "pool", "provider", "output"]]
    assert "<p>standard input &middot; 10 turns" in (tmp_path / "r.html").read_text()
