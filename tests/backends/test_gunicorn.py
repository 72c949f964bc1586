"""What the manual says of gunicorn, with workers that are forked from an instrumented master."""

import contextlib
import os

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.backends.programs import eventually, fetch, packages, running
from tests.backends.prometheus import scraped_on
from tests.support.ports import free_port
from tests.support.program import INSTRUMENT, SCRIPTS, write_program
from tests.support.script import answer
from tests.support.server import Response, ScriptedServer
from tests.support.wires import ChatWire

pytestmark = pytest.mark.only_in("gunicorn")
APP = """
import os
import openai

def app(environ, start_response):
    start_response("200 OK", [])
    model = str(os.getpid())
    for _ in openai.OpenAI().chat.completions.create(model=model, messages=[], stream=True):
        pass
    return [model.encode()]
"""


@contextlib.contextmanager
def gunicorn(folder, environment, *options):
    """Gives a function that makes one request, and tells which worker answered."""
    packages("gunicorn", "gunicorn", "openai", "opentelemetry-exporter-prometheus")
    write_program(folder, APP)
    address = f"127.0.0.1:{free_port()}"
    command = [*INSTRUMENT, SCRIPTS / "gunicorn", "-b", address, "-t", "200", *options, "app:app"]
    with ScriptedServer() as provider:
        provider.queue(ChatWire.response(*answer()))
        environment = {**environment, "OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "none"}
        environment |= dict.fromkeys(("HOME", "XDG_RUNTIME_DIR"), os.fspath(folder))
        with running(command, folder / "gunicorn.log", environment) as master:
            yield lambda: eventually(lambda: fetch(f"http://{address}"), master)


def text_of(attributes):
    return {pair.key: pair.value.string_value for pair in attributes}


def sent_to(server, path, kind):
    return [kind.FromString(request.body) for request in server.requests if request.path == path]


@pytest.mark.parametrize("options", [(), ("--preload",)], ids=["plain", "preload"])
def test_each_worker_exports_as_an_instance_of_its_own(server, tmp_path, options):
    server.queue(Response([], content_type="application/x-protobuf"))
    environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": server.url}
    # Each worker retires after one request, so each request meets another.
    with gunicorn(tmp_path, environment, "-w", "2", "--max-requests", "1", *options) as ask:
        workers = {ask() for _ in range(3)}

    names = [
        span.name
        for export in sent_to(server, "/v1/traces", ExportTraceServiceRequest)
        for resource in export.resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]
    counts = {
        (
            text_of(resource.resource.attributes)["service.instance.id"],
            text_of(point.attributes)["gen_ai.request.model"],
        ): point.as_int
        for export in sent_to(server, "/v1/metrics", ExportMetricsServiceRequest)
        for resource in export.resource_metrics
        for scope in resource.scope_metrics
        for metric in scope.metrics
        if metric.name == "firsttoken.streams"
        for point in metric.sum.data_points
    }
    assert len(workers) == 3
    assert sorted(names) == sorted(f"chat {worker}" for worker in workers) + ["turn"] * 3
    assert {model for _, model in counts} == workers
    assert len({instance for instance, _ in counts}) == 3
    assert list(counts.values()) == [1, 1, 1]


def test_the_prometheus_exporter_serves_only_the_master(tmp_path):
    port = free_port()
    with gunicorn(tmp_path, scraped_on(port)) as ask:
        ask()
        page = fetch(f"http://127.0.0.1:{port}/metrics")

    assert "python_info" in page
    assert "firsttoken_streams" not in page
