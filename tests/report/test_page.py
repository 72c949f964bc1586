"""The page, opened in headless Chromium with no network."""

import shutil

import pytest

from tests.report import spans
from tests.report.conftest import lacking, need
from tests.report.spans import HOSTILE, openinference, ours

pytestmark = pytest.mark.only_in("report-browser")


@pytest.fixture(scope="module")
def browser():
    need("playwright")
    if not (chromium := shutil.which("chromium")):
        lacking("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, cli, tmp_path):
    """Opens the page of these spans. Any error, and any request for more, fails the test."""
    page = browser.new_page(offline=True, viewport={"width": 1200, "height": 900})
    page.set_default_timeout(120_000)
    path, faults = tmp_path / "report.html", []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))

    def open_page(streams, *options):
        source = spans.write(tmp_path / "traces.jsonl", streams)
        assert cli("report", source, "--html", path, *options).code == 0
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert faults == []


def legend(page, chart):
    page.locator(f"#{chart} .legendtext").first.wait_for()
    return page.locator(f"#{chart} .legendtext").all_text_contents()


def traces(page, chart):
    return {each["name"]: each for each in page.evaluate(f"document.all['{chart}'].data")}


def test_the_charts_are_drawn_from_the_streams(show):
    stall = {"firsttoken.stalls": 1, "firsttoken.longest_gap": 9.0}
    stalled = ours(0.2, "small", chunks=[0.5, 1, 10, 10.5], lasts=11, more=stall)
    page = show([*spans.traffic(600), stalled])

    assert legend(page, "distributions") == ["small", "large", "reasoning"]
    assert legend(page, "over-time") == ["small", "large", "reasoning"]
    assert page.locator("#over-time .scatterlayer .trace").count() == 6
    small = traces(page, "distributions")["small"]
    assert sum(small["y"]) == pytest.approx(1)
    assert 0.15 < small["x"][small["y"].index(max(small["y"]))] < 0.3
    assert {"stall", "recorded chunk", "reasoning"} <= set(legend(page, "timelines"))
    drawn = traces(page, "timelines")
    assert (drawn["stall"]["base"][-1], drawn["stall"]["x"][-1]) == (1, 9)
    assert drawn["recorded chunk"]["x"][-4:] == [0.5, 1, 10, 10.5]
    assert "601 streams" in page.inner_text("header")
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 390")


def test_the_parts_are_stacked(show):
    slow = [spans.parted({"provider": 0.3, "pool": 1.0 * (n < 9)}) for n in range(60)]
    page = show([*slow, *(spans.turn(2.0, parts={"program": 1.5}) for _ in range(10))])

    first, second = page.locator(".findings > ol > li").all_text_contents()
    assert "1.50 s of that is the program's own work" in first
    assert "Raise max_connections" in second
    assert legend(page, "turn-parts")[:2] == ["earlier calls", "program"]
    assert traces(page, "turn-parts")["program"]["x"] == pytest.approx([1.5, 1.5])
    assert traces(page, "stream-parts")["pool"]["x"] == pytest.approx([0, 1])


def test_the_users_wait_leads_and_each_finding_has_its_waterfall(show):
    made = []
    for n in range(40):
        wait = 2.0 if n < 20 else 3.0
        made.append(spans.turn(wait, parts={"program": wait - 0.5}, at=n * 60))
        parts = {"provider": 0.2, "pool": 0.3}
        made.append(spans.parted(parts, HOSTILE[1], parent=made[-1], at=n * 60 + wait - 0.5))
        made[-1]["name"] = HOSTILE[1]
    page = show(made)

    assert page.inner_text("header + .tiles div").split("\n") == ["2.50 s", "first word, p50"]
    assert page.locator("h2").all_text_contents()[:3] == [
        "The users' wait for the first word, over time",
        "Where the users' wait went",
        "Findings",
    ]
    assert traces(page, "turns-over-time")["/chat"]["y"] == [2, 3, 3]
    assert legend(page, "stream-parts")[-1] == "not reading"
    examples = page.locator(".findings .waterfall")
    assert examples.count() == 2
    assert examples.last.locator("tr.part td:nth-child(3)").all_inner_texts() == [
        "300 ms",
        "200 ms",
    ]
    assert HOSTILE[1] in examples.first.inner_text()
    assert page.evaluate("window.hacked") is None
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 390")


def test_names_stay_text_on_the_page(show):
    page = show([ours(0.5, name, more={HOSTILE[1]: name}) for name in HOSTILE], "--by", HOSTILE[1])

    escapes = r"\x1b[31mred\x1b]0;title\x07\r\n\u202e"
    assert set(legend(page, "distributions")) == {*HOSTILE[:-1], escapes}
    assert {*HOSTILE[:-1], escapes} <= set(page.locator("td").all_text_contents())
    assert page.evaluate("window.hacked") is None
    assert page.locator("main img, main a").count() == 0


def test_pages_with_little_to_draw(show):
    page = show([openinference(0.0)])
    assert legend(page, "timelines") == ["answer"]
    assert "may time an empty chunk" in page.inner_text("footer")

    page = show([ours(None, outcome="error")])
    assert page.locator(".plotly-graph-div").count() == 0
    assert "1 stream ended with no first token" in page.inner_text("footer")
