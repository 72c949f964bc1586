"""Who is paged, by `promtool test rules` on the series that made-up requests would leave."""

import json
import math
import re
from typing import NamedTuple

import pytest

from tests.backends.programs import MONITORING, program
from tests.support.program import run

pytestmark = pytest.mark.only_in("prometheus")
STEP, END, DEATH = 15, 1500, 600
BOUNDS = (0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, math.inf)
RULES = (MONITORING / "rules.yml").read_text()
# With the examples of a model's own thresholds switched on.
OWN_THRESHOLDS = re.sub(r"# (- {record)", r"\1", RULES)
GAUGES = ("streams_open", "streams_longest_wait_seconds")


class Asked(NamedTuple):
    start: float
    wait: float = 0.4
    length: float = 20
    timeout: float = math.inf
    is_stalled: bool = False
    replica: int = 0
    tenant: int = 0


def every(seconds, since=0, until=END, **how):
    return [Asked(start, **how) for start in range(since, until, seconds)]


def spread(requests, replicas, tenants=1):
    return [
        each._replace(replica=n % replicas, tenant=n // replicas % tenants)
        for n, each in enumerate(requests)
    ]


def buckets(name, values):
    labels = {f'le="{bound}"'.replace("inf", "+Inf"): bound for bound in BOUNDS}
    return {
        (f"{name}_seconds_bucket", label): sum(value <= bound for value in values)
        for label, bound in labels.items()
    }


def scrape(requests, now):
    """The samples of one set of labels. A count has no series until it has counted something."""
    begun = [each for each in requests if each.start <= now]
    given_up = [each for each in begun if each.timeout < min(each.wait, now - each.start)]
    ages = [now - r.start for r in begun if now - r.start < r.wait and r not in given_up]
    answered = [each for each in begun if each.start + each.wait <= now]
    ended = [each for each in answered if each.start + each.wait + each.length <= now]
    stalled = sum(each.is_stalled for each in answered)
    samples = {
        ("streams_open", 'state="waiting"'): len(ages),
        ("streams_open", 'state="flowing"'): len(answered) - len(ended) - stalled,
        ("streams_open", 'state="stalled"'): stalled,
        ("streams_longest_wait_seconds", ""): max(ages, default=0),
    }
    if given_up:
        samples["streams_total", 'outcome="cancelled",first_token="false"'] = len(given_up)
        samples |= buckets("time_to_cancel", [each.timeout for each in given_up])
    if not ended:
        return samples if begun else {}
    samples["streams_total", 'outcome="complete",first_token="true"'] = len(ended)
    samples["time_to_first_token_seconds_count", ""] = len(ended)
    return samples | buckets("time_to_first_token", [each.wait for each in ended])


def series_of(requests, restart=math.inf, is_down=lambda replica, now: False, interval=STEP):
    for replica, tenant in {(each.replica, each.tenant) for each in requests}:
        own = [each for each in requests if (each.replica, each.tenant) == (replica, tenant)]
        since_restart = [each for each in own if each.start >= restart]
        scrapes = {
            now: {}
            if is_down(replica, now)
            else scrape(since_restart if now >= restart else own, now)
            for now in range(0, END + 1, interval)
        }
        # The gauges have no series until a scrape has seen a stream open.
        for samples in scrapes.values():
            if any(value for (name, _), value in samples.items() if name == "streams_open"):
                break
            for key in [key for key in samples if key[0] in GAUGES]:
                del samples[key]
        for key in set().union(*scrapes.values()):
            values = (
                str(scrapes[now].get(key, "stale")) if now in scrapes else "_"
                for now in range(0, END + 1, STEP)
            )
            yield key[0], f'instance="{replica}",tenant="{tenant}",{key[1]}', " ".join(values)


@pytest.fixture
def check_pages(tmp_path):
    """Holds the pages that have fired by each moment to the alerts and servers that are given."""
    promtool = program("prometheus", "promtool")

    def check(servers, pages_by, model="m", rules=RULES, **how):
        series = [
            {
                "series": f'firsttoken_{name}{{job="j",gen_ai_request_model="{model}",'
                f'server_address="{server}",{labels}}}',
                "values": values,
            }
            for server, requests in servers.items()
            for name, labels, values in series_of(requests, **how)
        ]
        fired = 'max_over_time(ALERTS{severity="page",alertstate="firing"}[1h])'
        expectations = [
            {
                "expr": f"group by (alertname, server_address) ({fired})",
                "eval_time": f"{moment}s",
                "exp_samples": [
                    {"labels": f'{{alertname="{alert}",server_address="{server}"}}', "value": 1}
                    for alert, server in pages
                ],
            }
            for moment, pages in pages_by.items()
        ]
        test = {"interval": f"{STEP}s", "input_series": series, "promql_expr_test": expectations}
        suite = {"rule_files": ["rules.yml"], "evaluation_interval": f"{STEP}s", "tests": [test]}
        (tmp_path / "rules.yml").write_text(rules)
        (tmp_path / "test.yml").write_text(json.dumps(suite))
        done = run([promtool, "test", "rules", "test.yml"], tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr

    return check


@pytest.mark.parametrize(
    ("before", "after"),
    [({}, {}), ({"length": 200}, {}), ({}, {"timeout": 40}), (None, {})],
    ids=["never ends", "old answers still flow", "callers give up", "never answered"],
)
def test_a_dead_region_with_a_tenth_of_the_traffic_pages_in_time(check_pages, before, after):
    small = [] if before is None else every(9, until=DEATH, **before)
    small += every(9, DEATH, wait=math.inf, **after)

    # Half a minute is left for the scrape and Alertmanager.
    pages = {DEATH: [], DEATH + 150: [("LLMNoFirstTokens", "small")]}
    check_pages({"large": every(1), "small": small}, pages)


@pytest.mark.parametrize("timeout", [math.inf, 40, 20, 5])
@pytest.mark.parametrize(("replicas", "tenants"), [(1, 1), (4, 8)])
def test_it_pages_in_time_whatever_the_timeout_and_the_fleet(
    check_pages, timeout, replicas, tenants
):
    small = every(9, until=DEATH) + every(9, DEATH, wait=math.inf, timeout=timeout)
    servers = {"large": every(1), "small": spread(small, replicas, tenants)}

    check_pages(servers, {DEATH: [], DEATH + 150: [("LLMNoFirstTokens", "small")]})


def test_it_pages_in_time_though_scrapes_fail(check_pages):
    requests = spread(every(3, until=DEATH) + every(3, DEATH, wait=math.inf), replicas=4)
    pages = {DEATH: [], DEATH + 150: [("LLMNoFirstTokens", "only")]}

    check_pages({"only": requests}, pages, is_down=lambda replica, now: now % 120 == 30 * replica)


def test_it_pages_with_a_scrape_a_minute(check_pages):
    requests = every(9, until=DEATH) + every(9, DEATH, wait=math.inf, timeout=40)
    pages = {DEATH: [], DEATH + 165: [("LLMNoFirstTokens", "only")]}

    check_pages({"only": requests}, pages, interval=60)


def test_it_pages_for_streams_that_give_up_before_any_scrape_sees_them(check_pages):
    requests = every(15, DEATH + 2, wait=math.inf, timeout=1)
    pages = {DEATH: [], DEATH + 180: [("LLMNoFirstTokens", "only")]}

    check_pages({"only": requests}, pages)


def test_a_restart_pages_nobody(check_pages):
    busy = every(1, wait=1.5) * 4 + every(12, wait=math.inf, timeout=1)

    check_pages({"only": spread(busy, replicas=2)}, {END: []}, restart=DEATH)


def test_a_few_who_give_up_at_once_page_nobody(check_pages):
    requests = every(200) + every(5, DEATH + 30, DEATH + 50, wait=math.inf, timeout=3)

    check_pages({"only": requests}, {END: []})


@pytest.mark.parametrize(
    "servers",
    [
        {"only": [Asked(60, wait=math.inf)]},
        {"only": [*every(5, wait=1.9), Asked(DEATH, wait=math.inf)]},
        {"large": every(1), "small": [*every(200), Asked(DEATH, wait=400)]},
        {"large": every(1), "small": [*every(9), Asked(DEATH, length=math.inf, is_stalled=True)]},
        {"only": [*every(400, wait=50) * 6, Asked(500, wait=math.inf)]},
        {"only": [*every(110, wait=110) * 3, Asked(500, wait=math.inf)]},
    ],
    ids=[
        "alone",
        "among others",
        "on a quiet server",
        "stalled on a quiet server",
        "among a reasoning model's batches",
        "among a reasoning model's workers",
    ],
)
def test_one_slow_request_pages_nobody(check_pages, servers):
    check_pages(servers, {END: []})


@pytest.mark.parametrize(
    "requests",
    [every(5, wait=25), every(5, wait=110), every(400, wait=110) * 6],
    ids=["25 s", "110 s", "in batches"],
)
def test_a_reasoning_model_pages_nobody_as_shipped(check_pages, requests):
    check_pages({"only": requests}, {END: []})


def test_a_reasoning_model_that_dies_pages(check_pages):
    requests = every(5, until=DEATH, wait=25) + every(5, DEATH, wait=math.inf)

    check_pages({"only": requests}, {DEATH: [], DEATH + 150: [("LLMNoFirstTokens", "only")]})


def test_a_model_that_turns_very_slow_pages(check_pages):
    requests = every(5, until=DEATH) + every(5, DEATH, wait=25)

    check_pages({"only": requests}, {END: [("LLMFirstTokenBudgetBurningFast", "only")]})


def test_stalls_on_a_small_server_page(check_pages):
    small = every(9, until=DEATH) + every(9, DEATH, length=math.inf, is_stalled=True)

    check_pages({"large": every(1), "small": small}, {DEATH + 75: [("LLMStreamsStalled", "small")]})


@pytest.mark.parametrize(
    ("model", "wait", "alert"),
    [
        ("o3", 4, None),
        ("other", 4, "LLMFirstTokenBudgetBurningFast"),
        ("o3", 280, "LLMFirstTokenBudgetBurningFast"),
        ("other", 280, "LLMNoFirstTokens"),
    ],
)
def test_a_models_own_thresholds_hold_for_it_alone(check_pages, model, wait, alert):
    pages = {END: [(alert, "only")] if alert else []}

    check_pages({"only": every(5, wait=wait)}, pages, model, OWN_THRESHOLDS)


def test_hedged_calls_page_nobody_until_their_server_answers_none(check_pages):
    hedged = every(5, wait=math.inf, timeout=0.8)
    servers = {"east": every(5) + hedged, "west": every(5, until=DEATH) + hedged}

    check_pages(servers, {DEATH: [], END: [("LLMNoFirstTokens", "west")]})
