"""The shipped rules and dashboard, on a real Prometheus that scrapes an instrumented service."""

import contextlib
import json
import math
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.backends import prometheus
from tests.backends.programs import MONITORING, eventually, fetch, packages, program, running
from tests.benchmarks import footprint
from tests.support.ports import free_port
from tests.support.program import FIRSTTOKEN, INSTRUMENT, run, spans_in
from tests.support.script import Failure, Finish, Opening, Text, Usage, answer, words
from tests.support.server import Gate, Pause, Response, ScriptedServer, refusal
from tests.support.wires import ChatWire

pytestmark = pytest.mark.only_in("prometheus")
HERE = Path(__file__).parent
NEEDED = ("openai", "opentelemetry-exporter-prometheus")
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
STEPS, STUCK = "The code behind the wait", "Where hanging turns are stuck now"


def promtool(*arguments):
    done = run([program("prometheus", "promtool"), *arguments], HERE)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_shipped_configuration_is_valid():
    promtool("check", "config", MONITORING / "prometheus.yml")


def test_the_rules_on_made_up_series():
    promtool("test", "rules", "rules_test.yml")


def test_each_alert_is_tested_and_in_the_manual():
    alerts = set(re.findall(r"alert: (\w+)", (MONITORING / "rules.yml").read_text()))

    assert alerts == set(re.findall(r"alertname: (\w+)", (HERE / "rules_test.yml").read_text()))
    page = MONITORING.parent / "reference" / "production.md"
    assert alerts == set(re.findall(r"`(LLM\w+)`", page.read_text()))


def test_the_dashboard_on_made_up_turns_and_parts(tmp_path):
    counters = {
        'turns_total{outcome="answered"': 80,
        'turns_total{outcome="error"': 25,
        'turns_open{instance="a"': 2,
        'turns_open{instance="b"': 1,
        'turns_longest_wait_seconds{instance="a"': 4,
        'turns_longest_wait_seconds{instance="b"': 7,
        'turns_total{outcome="left"': 20,
        'turn_time_to_first_word_seconds_bucket{le="1.0"': 0,
        'turn_time_to_first_word_seconds_bucket{le="2.0"': 80,
        'turn_time_to_first_word_seconds_bucket{le="+Inf"': 80,
        'turn_wait_time_seconds_total{part="program"': 100,
        'turn_wait_time_seconds_total{part="first_token"': 20,
        'wait_time_seconds_total{part="pool"': 30,
        'wait_time_seconds_total{part="provider"': 10,
        'turn_step_time_seconds_total{code_function_name="rag.search", state="waiting"': 60,
        'turns_open{instance="a", code_function_name="rag.search"': 5,
        'cache_tokens_total{cached="true"': 300,
        'cache_tokens_total{cached="false"': 900,
        'attempts_failed_total{reason="429"': 6,
        'streams_longest_wait_seconds{instance="a"': 3,
    }
    in_search = 'http_route="/chat", code_function_name="rag.search"'
    expected = {
        "Time to first word": [{'http_route="/chat"': seconds} for seconds in (1.5, 1.95, 1.99)],
        "Where the users' wait went": [{'part="program"': 1.25, 'part="first_token"': 0.25}],
        "Users who left": [{'job="llm-service", http_route="/chat"': 0.16}],
        "Turns that failed": [{'job="llm-service", http_route="/chat"': 0.2}],
        "Turns by outcome": [
            {'outcome="answered"': 1.33, 'outcome="left"': 0.33, 'outcome="error"': 0.42}
        ],
        "Users waiting now": [{'http_route="/chat"': 80}],
        "The code behind the wait": [{f'{in_search}, state="waiting"': 0.75}],
        "Where hanging turns are stuck now": [{in_search: 50}],
        "Cached share of the input": [{'gen_ai_request_model="shown"': 0.25}],
        "Longest wait of a user now": [{'http_route="/chat"': 70}],
        "Where the wait for the first token went": [{'part="pool"': 0.75, 'part="provider"': 0.25}],
        "Failed attempts by reason": [{'reason="429"': 0.1}],
        "Failures by type": [{'error_type="500"': 0.1}],
        "Longest wait now": [{'gen_ai_request_model="shown"': 30}],
    }
    panels = {panel["title"]: panel["targets"] for panel in DASHBOARD["panels"]}
    labels = 'job="llm-service", http_route="/chat", gen_ai_request_model="shown"'
    test = {
        "interval": "1m",
        "input_series": [
            {"series": f"firsttoken_{name}, {labels}}}", "values": f"0+{step}x10"}
            for name, step in counters.items()
        ]
        # One burst, which its series is born with.
        + [
            {
                "series": f'firsttoken_streams_total{{error_type="500", {labels}}}',
                "values": "_x8 30x2",
            }
        ],
        "promql_expr_test": [
            {
                "expr": f"round(100 * {with_variables(target['expr'])})",
                "eval_time": "10m",
                "exp_samples": [
                    {"labels": f"{{{key}}}", "value": round(100 * value)}
                    for key, value in samples.items()
                ],
            }
            for title, lines in expected.items()
            for target, samples in zip(panels[title], lines, strict=True)
        ],
    }
    file = tmp_path / "test.yml"
    file.write_text(json.dumps({"rule_files": [str(MONITORING / "rules.yml")], "tests": [test]}))

    promtool("test", "rules", file)


class Service:
    """The instrumented service, with the provider behind it and the Prometheus in front."""

    def __init__(self, process, provider, monitor, trace_file):
        self._process = process
        self._provider = provider
        self.prometheus = monitor
        self.trace_file = trace_file

    def stream(self, model, responses):
        self._provider.queue(*responses)
        print(model, len(responses), file=self._process.stdin, flush=True)
        assert self._process.stdout.readline() == "done\n"

    def recorded(self, rule, model, streams):
        """A rule's value, once the rules have seen this many of the model's streams."""
        of_model = f'{{gen_ai_request_model="{model}"}}'
        counted = f"sum(firsttoken:streams:increase5m{of_model} offset 3s)"
        eventually(lambda: self.prometheus.values(counted) == [streams])
        (value,) = self.prometheus.values(rule + of_model)
        return value


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    packages("prometheus", *NEEDED)
    folder, port = tmp_path_factory.mktemp("service"), free_port()
    command = [
        *FIRSTTOKEN,
        "run",
        "--out",
        "spans.jsonl",
        "--",
        sys.executable,
        HERE / "service.py",
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ScriptedServer() as provider, prometheus.scraping(folder, port) as monitor:
        environment = {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "none"}
        environment |= prometheus.scraped_on(port)
        with running(command, folder / "service.log", environment, **pipes) as process:
            started = Service(process, provider, monitor, folder / "spans.jsonl")
            # The SDK loads much of itself in its first call, which no deadline should meet.
            started.stream("warm-up", [ChatWire.response(*answer())])
            yield started


def after(seconds):
    steps = Opening(), Pause(seconds), Text("a"), Pause(0.02), *words(), Finish(Usage())
    return ChatWire.response(*steps)


def never():
    return ChatWire.response(Opening(), Gate())


def test_the_histograms_p95_is_within_a_tenth_of_the_spans(service):
    seeded = random.Random(7)
    service.stream("spread", [after(seeded.lognormvariate(-1.8, 0.7)) for _ in range(150)])

    read = service.recorded("firsttoken:time_to_first_token_seconds:p95_5m", "spread", 150)
    spans = [span for span in spans_in(service.trace_file) if span["name"] == "chat spread"]
    times = sorted(span["attributes"]["firsttoken.time_to_first_token"] for span in spans)
    exact = times[math.ceil(0.95 * len(times)) - 1]
    print(f"p95: {read:.4f} s from the histogram, {exact:.4f} s from {len(times)} spans")
    assert len(times) == 150
    assert read == pytest.approx(exact, rel=0.1)


@pytest.mark.parametrize(
    ("model", "response", "error_share"),
    [
        ("refusing", lambda: refusal(503), 1),
        ("timing-out", never, 1),
        ("given-up", never, 0),
        ("cut-short", lambda: ChatWire.response(Opening()), 1),
        ("late", lambda: after(2.1), 0),
    ],
)
def test_a_first_token_that_is_late_or_never_comes_burns_the_budget(
    service, model, response, error_share
):
    service.stream(model, [response() for _ in range(5)])

    assert service.recorded("firsttoken:slo_burn_rate:5m", model, 5) == 100
    assert service.recorded("firsttoken:error_share:ratio5m", model, 5) == error_share


def test_a_call_that_is_cancelled_before_the_objective_is_no_miss(service):
    service.stream("hedged", [never() for _ in range(5)])

    assert service.recorded("firsttoken:cancelled_early:increase5m", "hedged", 5) == 5
    assert service.recorded("firsttoken:slo_misses:increase5m", "hedged", 5) == 0


def test_the_burn_rate_is_the_spans_share_of_misses_over_the_budget(service):
    failing_later = ChatWire.response(Opening(), *words(), Failure())
    service.stream("mixed", [*(after(0) for _ in range(7)), failing_later, *[refusal(500)] * 2])

    burn = service.recorded("firsttoken:slo_burn_rate:5m", "mixed", 10)
    spans = [span for span in spans_in(service.trace_file) if span["name"] == "chat mixed"]
    hits = sum(s["attributes"].get("firsttoken.time_to_first_token", math.inf) <= 2 for s in spans)
    assert hits > 0
    assert burn == pytest.approx((10 - hits) / 10 / 0.01)
    assert service.recorded("firsttoken:error_share:ratio5m", "mixed", 10) == pytest.approx(0.3)


def with_variables(query, job="llm-service", model="shown", route="/chat", server=".*"):
    query = query.replace("$route", route).replace("$server", server)
    query = query.replace("$job", job).replace("$model", model).replace("$__rate_interval", "5m")
    assert "$" not in query
    return query


def offered_by(monitor, **chosen):
    """The values in each of the dashboard's filters."""
    offered = {}
    for variable in DASHBOARD["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        matching = {"match[]": with_variables(selector, **chosen)}
        offered[variable["name"]] = monitor.api(f"label/{label}/values", matching)
    return offered


def test_every_query_of_the_dashboard_returns_data(service):
    # Twice, because a rate needs a series to have grown. The long one is for a scrape to see open.
    for batch in (1, 2):
        service.stream("shown", [after(0.05), after(3), refusal(500), never()])
        service.recorded("firsttoken:error_share:ratio5m", "shown", 4 * batch)

    # Those on steps need a web server, and `test_route_rules.py` has one.
    panels = [panel for panel in DASHBOARD["panels"] if panel["title"] not in (STEPS, STUCK)]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    assert len(queries) >= len(panels) > 0
    for query in queries:
        values = service.prometheus.values(with_variables(query))
        assert values and all(map(math.isfinite, values)), query
        absent = with_variables(query, model="absent", route="absent")
        assert service.prometheus.values(absent) == [], query
        elsewhere = with_variables(query, server="absent", route="absent")
        assert service.prometheus.values(elsewhere) == [], query
    offered = offered_by(service.prometheus)
    assert offered["job"] == ["llm-service"]
    assert "shown" in offered["model"]
    assert offered["server"] == ["127.0.0.1"]
    assert offered["route"] == ["/chat"]
    rules = [rule for group in service.prometheus.api("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}


def test_prometheus_stores_as_many_series_as_the_manual_plans_with(service):
    # The pause is for a scrape to see the stream open.
    service.stream("counted", [after(4)])

    query = 'count({gen_ai_request_model="counted", __name__!~".*:.*|ALERTS.*"})'
    service.recorded("firsttoken:error_share:ratio5m", "counted", 1)
    assert service.prometheus.values(query) == [sum(footprint.series_per_model().values())]


@contextlib.contextmanager
def drilling(server, folder, *arguments, pace):
    """Gives the first page of the drill, and the Prometheus that sent it."""
    packages("prometheus", *NEEDED)
    alertmanager = program("prometheus", "alertmanager", "prometheus-alertmanager")
    server.queue(Response([]))
    prometheus.copy_with("alertmanager.yml", folder, {"http://localhost:5001": server.url})
    port, alert_port = free_port(), free_port()
    routing = [alertmanager, "--config.file=alertmanager.yml", "--cluster.listen-address="]
    routing += [f"--web.listen-address=127.0.0.1:{alert_port}", f"--storage.path={folder}"]
    drill = [*INSTRUMENT, sys.executable, MONITORING / "drill.py", *arguments]
    environment = prometheus.scraped_on(port) | {"FIRSTTOKEN_METRICS": "lean"}
    with (
        running(routing, folder / "alertmanager.log") as router,
        prometheus.scraping(folder, port, alert_port, pace) as monitor,
        running(drill, folder / "drill.log", environment) as hanging,
    ):
        eventually(lambda: fetch(f"http://127.0.0.1:{alert_port}/-/ready"), router)
        (alert,) = json.loads(eventually(lambda: server.requests, hanging)[0].body)["alerts"]
        assert alert["status"] == "firing"
        yield alert, monitor
        assert hanging.poll() is None


def test_the_drill_pages_while_its_stream_still_hangs(server, tmp_path):
    with drilling(server, tmp_path, pace="1s") as (alert, monitor):
        assert alert["labels"]["alertname"] == "LLMStreamsStalled"
        summary = "drill at 127.0.0.1 in llm-service: streams hang in mid-answer"
        assert alert["annotations"]["summary"] == summary
        assert summary in (MONITORING.parent / "guide" / "production.md").read_text()
        assert monitor.values('firsttoken_streams_open{state="stalled"}') == [1]
        assert monitor.values("firsttoken_streams_total") == []
        filters = {"job": ["llm-service"], "model": ["drill"], "server": ["127.0.0.1"], "route": []}
        assert offered_by(monitor, model="drill") == filters


def test_the_drill_of_a_dead_region_pages_in_three_minutes_and_names_it(server, tmp_path):
    with drilling(server, tmp_path, "region", pace="15s") as (alert, monitor):
        dead = 'firsttoken_streams_longest_wait_seconds{server_address="localhost"}'
        (waited,) = monitor.values(f"{dead} + time() - timestamp({dead})")
        print(f"paged {waited:.0f} s after the first request hung")

        summary = "drill at localhost in llm-service: no stream gets a first token"
        assert alert["annotations"]["summary"] == summary
        assert waited < 180
        assert monitor.values('ALERTS{server_address!="localhost"}') == []
        (hanging,) = monitor.values('sum(firsttoken_streams_open{server_address="localhost"})')
        (ended,) = monitor.values("sum(firsttoken_streams_total)")
        assert hanging / (hanging + ended) == pytest.approx(0.1, abs=0.03)
