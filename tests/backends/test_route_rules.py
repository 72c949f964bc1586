"""Which routes page: by `promtool test rules` on made-up users, and on a real service's metrics."""

import contextlib
import http.client
import json
import math
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.backends import prometheus
from tests.backends.programs import eventually, packages, program, running
from tests.backends.test_prometheus import DASHBOARD, STEPS, STUCK, with_variables
from tests.backends.test_region_rules import DEATH, END, OWN_THRESHOLDS, RULES, STEP, buckets
from tests.support.ports import free_port
from tests.support.program import INSTRUMENT, run
from tests.support.script import answer
from tests.support.wires import ChatWire

pytestmark = pytest.mark.only_in("prometheus")
NOBODY, FAILING, LEAVING = "LLMNoFirstWords", "LLMTurnsFailing", "LLMUsersLeaving"
FOR_EVER = math.inf
TURNS_GROUP = "  - name: firsttoken-turns"


class User(NamedTuple):
    start: float
    wait: float = 1
    outcome: str = "answered"
    #: How long the answer takes after its first word. A turn is counted when it ends.
    length: float = 10
    replica: int = 0


def every(seconds, since=0, until=END, **how):
    return [User(start, **how) for start in range(since, until, seconds)]


def failing(seconds, since=DEATH, until=END, **how):
    return every(seconds, since, until, wait=0.1, outcome="error", length=0, **how)


def scrape(users, now):
    """A process tells of a route only once that has had a turn."""
    ended = [user for user in users if user.start + user.wait + user.length <= now]
    if not ended:
        return {}
    ages = [now - user.start for user in users if 0 <= now - user.start < user.wait]
    samples = {
        ("turns_open", ""): len(ages),
        ("turns_longest_wait_seconds", ""): max(ages, default=0),
    }
    for outcome, count in Counter(user.outcome for user in ended).items():
        samples["turns_total", f'outcome="{outcome}"'] = count
    if waits := [user.wait for user in ended if user.outcome == "answered"]:
        samples |= buckets("turn_time_to_first_word", waits)
    return samples


def series_of(users, restart=FOR_EVER, downtime=0):
    for replica in {user.replica for user in users}:
        own = [user for user in users if user.replica == replica]
        later = [user for user in own if user.start >= restart + downtime]
        scrapes = [scrape(own if now < restart else later, now) for now in range(0, END + 1, STEP)]
        for name, labels in set().union(*scrapes):
            values = " ".join(str(each.get((name, labels), "stale")) for each in scrapes)
            yield name, f'instance="{replica}",{labels}', values


@pytest.fixture
def check_pages(tmp_path):
    """Holds the alerts that have paged by each moment, and that page at each, to those given."""
    promtool = program("prometheus", "promtool")

    def check(users, by, at=None, route="/chat", rules=RULES, **how):
        series = [
            {"series": f'firsttoken_{name}{{job="j",http_route="{route}",{labels}}}', "values": row}
            for name, labels, row in series_of(users, **how)
        ]
        firing = 'ALERTS{severity="page",alertstate="firing"}'
        expectations = [
            {
                "expr": f"group by (alertname) ({query})",
                "eval_time": f"{moment}s",
                "exp_samples": [{"labels": f'{{alertname="{x}"}}', "value": 1} for x in alerts],
            }
            for query, moments in ((f"max_over_time({firing}[1h])", by), (firing, at or {}))
            for moment, alerts in moments.items()
        ]
        test = {"interval": f"{STEP}s", "input_series": series, "promql_expr_test": expectations}
        suite = {"rule_files": ["rules.yml"], "evaluation_interval": f"{STEP}s", "tests": [test]}
        (tmp_path / "rules.yml").write_text("groups:\n" + rules[rules.index(TURNS_GROUP) :])
        (tmp_path / "test.yml").write_text(json.dumps(suite))
        done = run([promtool, "test", "rules", "test.yml"], tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr

    return check


@pytest.mark.parametrize("pause", [2, 20])
@pytest.mark.parametrize("outcome", ["answered", "unseen"])
def test_requests_that_hang_page_within_three_minutes(check_pages, pause, outcome):
    users = every(pause, until=DEATH, outcome=outcome) + every(pause, DEATH, wait=FOR_EVER)

    check_pages(users, {DEATH + 60: [], DEATH + 180: [NOBODY]}, at={END: [NOBODY]})


def test_workers_that_are_all_taken_page_although_no_more_requests_get_in(check_pages):
    users = every(2, until=DEATH, wait=8) + every(2, DEATH, DEATH + 8, wait=FOR_EVER)

    check_pages(users, {DEATH + 180: [NOBODY]}, at={END: [NOBODY]})


@pytest.mark.parametrize("pause", [2, 20])
def test_requests_that_all_fail_page_within_three_minutes(check_pages, pause):
    users = every(pause, until=DEATH) + failing(pause)
    soon = [NOBODY, FAILING] if pause == 2 else [NOBODY]

    check_pages(users, {DEATH: [], DEATH + 180: soon, END: [NOBODY, FAILING]})


def test_users_who_all_give_up_before_the_patience_page(check_pages):
    users = every(5, until=DEATH) + every(5, DEATH, wait=20, outcome="left", length=0)

    check_pages(users, {DEATH + 180: [NOBODY], END: [NOBODY, LEAVING]})


def test_nine_failures_in_ten_page_as_failures(check_pages):
    users = every(1, until=DEATH) + every(10, DEATH)
    users += [user for user in failing(1) if user.start % 10]

    check_pages(users, {DEATH: [], DEATH + 180: [FAILING], END: [FAILING]})


@pytest.mark.parametrize(
    "users",
    [
        pytest.param(every(2, until=DEATH), id="traffic stops"),
        pytest.param(every(400) + failing(400), id="a quiet route fails now and then"),
        pytest.param(every(400) + every(500, DEATH, wait=FOR_EVER), id="two hang on a quiet route"),
        pytest.param(every(2, outcome="unseen"), id="all are unseen"),
        pytest.param(every(2, outcome="no_text"), id="all call tools"),
        pytest.param(
            every(2, outcome="unseen") + every(30, wait=FOR_EVER), id="some hang among the unseen"
        ),
        pytest.param(
            every(2) + every(2, until=DEATH, replica=1) + every(2, DEATH, wait=900, replica=1),
            id="another replica answers",
        ),
        pytest.param(every(2, length=240), id="answers are long"),
        pytest.param(
            every(20, until=300, wait=100) + every(20, 900, wait=100), id="a slow route wakes up"
        ),
    ],
)
def test_a_route_that_works_pages_nobody(check_pages, users):
    check_pages(users, {END: []})


@pytest.mark.parametrize("downtime", [0, 120])
def test_a_restart_pages_nobody(check_pages, downtime):
    cut_off = [User(DEATH - 20, wait=4, outcome="error", length=0)] * 4

    check_pages(every(2, wait=8, length=90) + cut_off, {END: []}, restart=DEATH, downtime=downtime)


def test_what_an_outage_left_hanging_does_not_page_again_but_a_new_outage_does(check_pages):
    users = every(5, until=100) + every(5, 100, 300, wait=FOR_EVER) + [User(500), User(900)]
    users += every(20, 1100, wait=FOR_EVER)

    check_pages(users, {}, at={450: [NOBODY], 540: [], 870: [], 1095: [], 1260: [NOBODY]})


def test_a_route_can_have_its_own_patience(check_pages):
    users = every(5, until=DEATH) + every(5, DEATH, wait=FOR_EVER)
    pages = {DEATH + 590: [], DEATH + 660: [NOBODY]}

    check_pages(users, pages, route="/research", rules=OWN_THRESHOLDS)


def test_a_real_services_outages_before_the_model_call_page(server, tmp_path):
    """The rules' minutes are cut to seconds. No stream fails or hangs in any of this."""
    packages("prometheus", "flask", "openai", "opentelemetry-exporter-prometheus")
    port, metrics_port = free_port(), free_port()
    command = [*INSTRUMENT, sys.executable, Path(__file__).with_name("web_service.py"), str(port)]
    environment = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none"}
    environment |= prometheus.scraped_on(metrics_port) | {"FIRSTTOKEN_STALL_SECONDS": "2"}
    shorter = {"offset 1m": "offset 4s", "for: 30s": "for: 2s", "for: 2m": "for: 2s"}
    shorter['route_patience:seconds", expr: vector(60)'] = (
        'route_patience:seconds", expr: vector(4)'
    )
    server.queue(*(ChatWire.response(*answer()) for _ in range(16)))

    with contextlib.ExitStack() as stack:
        monitor = stack.enter_context(
            prometheus.scraping(tmp_path, metrics_port, rule_changes=shorter)
        )
        service = stack.enter_context(running(command, tmp_path / "service.log", environment))

        def ask(path):
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
            stack.callback(connection.close)
            connection.request("POST", path)
            return connection

        def status_of(path):
            response = ask(path).getresponse()
            response.read()
            return response.status

        def panel(title):
            (target,) = next(each for each in DASHBOARD["panels"] if each["title"] == title)[
                "targets"
            ]
            lines = monitor.api(
                "query", {"query": with_variables(target["expr"], route="/hanging")}
            )
            return {
                x["metric"]["code_function_name"]: float(x["value"][1]) for x in lines["result"]
            }

        def pages():
            firing = monitor.api("query", {"query": 'ALERTS{severity="page",alertstate="firing"}'})
            labels = [each["metric"] for each in firing["result"]]
            return {
                (each["alertname"], each["http_route"]) for each in labels if "http_route" in each
            }

        assert eventually(lambda: status_of("/unseen"), service) == 200
        paths = (
            ["/unseen"] * 4
            + ["/hanging?search=is-slow"]
            + ["/failing"] * 10
            + ["/failing?search=fails"] * 90
        )
        assert Counter(map(status_of, paths)) == {200: 15, 500: 90}
        for _ in range(3):
            ask("/hanging?search=hangs")

        expected = {(NOBODY, "/hanging"), (FAILING, "/failing")}
        eventually(lambda: pages() == expected, service)
        assert monitor.values('firsttoken:turn_error_share:ratio5m{http_route="/failing"}') == [0.9]
        assert monitor.values('firsttoken:turns_waiting:sum{http_route="/hanging"}') == [3]
        assert monitor.values('firsttoken_turns_total{outcome="unseen"}') == [5]
        assert monitor.values("firsttoken:error_share:ratio5m") == [0]
        assert monitor.values('max_over_time(ALERTS{http_route="/unseen"}[1h])') == []
        assert panel(STUCK) == {"web_service.search": 3}
        assert panel(STEPS)["web_service.search"] == pytest.approx(0.5, rel=0.5)
