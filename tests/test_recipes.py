"""The reference's recipes, as they are written there. tests/turns runs LiteLLM's proxy."""

import os
import re
import shlex
from pathlib import Path

import pytest
from opentelemetry.instrumentation import auto_instrumentation
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from tests.backends.programs import eventually, fetch, running
from tests.support import manual
from tests.support.collector import Collector
from tests.support.must_run import need_sdk
from tests.support.ports import free_port
from tests.support.program import SCRIPTS, run, write_program
from tests.support.script import Finish, Opening, Text, Usage
from tests.support.wires import ChatWire

need_sdk("openai")

ONE_STREAM = """
import openai
list(openai.OpenAI().chat.completions.create(model="m", messages=[], stream=True))
"""


def recipe(language, word):
    blocks = manual.blocks(language, pages=manual.REFERENCE.glob("*.md"))
    (code,) = [block.code for block in blocks if word in block.code]
    return code


@pytest.fixture
def collector():
    with Collector() as receiving:
        yield receiving


@pytest.fixture
def environment(server, collector):
    server.queue(ChatWire.response(Opening(), Text("Paris is"), Text(" big"), Finish(Usage())))
    return collector.environment | {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none"}


def metrics_in(collector):
    body = [body for path, body, _ in collector.requests if path == "/v1/metrics"][-1]
    (resource,) = ExportMetricsServiceRequest.FromString(body).resource_metrics
    return {metric.name: metric for scope in resource.scope_metrics for metric in scope.metrics}


@pytest.mark.skipif(
    os.environ.get("FIRSTTOKEN_TEST_BACKEND") != "gunicorn", reason="run `tox -e gunicorn`"
)
@pytest.mark.only_in("gunicorn")
@pytest.mark.parametrize("framework", ["flask", "django"])
def test_a_web_service_has_a_labelled_turn(framework, collector, environment, tmp_path):
    write_program(tmp_path, recipe("python", f"from {framework}"))
    launcher, server, *arguments = shlex.split(recipe("sh", "gunicorn"))
    address = f"127.0.0.1:{free_port()}"
    command = [SCRIPTS / launcher, SCRIPTS / server, "--bind", address, *arguments]
    environment |= {"XDG_RUNTIME_DIR": str(tmp_path)}
    with running(command, tmp_path / "service.log", environment) as service:
        text = eventually(lambda: fetch(f"http://{address}/chat/acme?q=Hi"), service)

    stream, turn = (
        {pair.key: pair.value.string_value for pair in span.attributes}
        for span in sorted(collector.spans(), key=lambda span: span.name)
        if span.name.startswith(("chat ", "turn "))
    )
    assert text == "Paris is big"
    assert (stream["tenant"], stream["firsttoken.outcome"]) == ("acme", "complete")
    assert (turn["tenant"], turn["firsttoken.turn.outcome"]) == ("acme", "answered")
    assert turn["http.route"].endswith("chat/<tenant>")


def test_a_program_that_is_started_as_the_operator_starts_it(collector, environment, tmp_path):
    signals = ("TRACES", "METRICS", "LOGS")
    environment |= {f"OTEL_{signal}_EXPORTER": "otlp" for signal in signals}
    environment["OTEL_EXPORTER_OTLP_PROTOCOL"] = "http/protobuf"
    environment["PYTHONPATH"] = str(Path(auto_instrumentation.__file__).parent)
    environment.update(re.findall(r"name: (\w+), value: (\w+)", recipe("yaml", "Instrumentation")))
    done = run(write_program(tmp_path, ONE_STREAM), tmp_path, environment)

    assert (done.returncode, done.stderr) == (0, "")
    collector.assert_has(m=1)
    assert "firsttoken.tokens" in metrics_in(collector)


def test_views(collector, environment, tmp_path):
    stream = "import firsttoken\nwith firsttoken.start_generation() as g: g.record_chunk('Hi')"
    program = write_program(tmp_path, recipe("python", "View(") + stream)
    done = run(program, tmp_path, environment)

    assert (done.returncode, done.stderr) == (0, "")
    metrics = metrics_in(collector)
    (point,) = metrics["firsttoken.time_to_first_token"].histogram.data_points
    assert (point.count, list(point.explicit_bounds)) == (1, [0.25, 0.5, 1, 2, 5, 10, 30, 60])
    assert "firsttoken.streams" in metrics
    assert not [name for name in metrics if name.startswith("gen_ai.")]
