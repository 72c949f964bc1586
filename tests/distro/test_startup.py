"""Programs under the real `opentelemetry-instrument`."""

import pytest
from opentelemetry import environment_variables as api_variables
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk import environment_variables as sdk_variables

from tests.support.collector import Collector
from tests.support.program import INSTRUMENT, NO_EXPORT, run, write_program
from tests.support.server import Response

GENERATE = """
import firsttoken
with firsttoken.start_generation(model="m") as generation:
    generation.record_chunk("a")
"""
OWN_PROVIDER = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
mine = TracerProvider()
trace.set_tracer_provider(mine)
print(trace.get_tracer_provider() is mine)
"""


def test_the_base_install_exports_by_the_standard_variables(server, tmp_path):
    server.queue(Response([], content_type="application/x-protobuf"))
    environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": server.url, "OTEL_SERVICE_NAME": "shop"}
    done = run([*INSTRUMENT, *write_program(tmp_path, GENERATE)], tmp_path, environment)

    assert (done.returncode, done.stderr) == (0, "")
    bodies = {request.path: request.body for request in server.requests}
    (resource,) = ExportTraceServiceRequest.FromString(bodies["/v1/traces"]).resource_spans
    assert "shop" in str(resource.resource)
    assert [span.name for span in resource.scope_spans[0].spans] == ["chat m"]
    assert b"firsttoken.time_to_first_token" in bodies["/v1/metrics"]


def test_no_sdk_is_imported_and_an_absent_one_is_silent(tmp_path):
    source = """
    import sys, firsttoken
    print(firsttoken.OpenAIInstrumentor().is_instrumented_by_opentelemetry)
    print({"openai", "anthropic", "litellm", "httpx", "firsttoken.cli"} & set(sys.modules))
    """
    done = run([*INSTRUMENT, *write_program(tmp_path, source)], tmp_path, NO_EXPORT)

    assert (done.stdout, done.stderr) == ("True\nset()\n", "")


def test_one_instrumentor_can_be_disabled(tmp_path):
    source = """
    from firsttoken import AnthropicInstrumentor, OpenAIInstrumentor
    kinds = OpenAIInstrumentor, AnthropicInstrumentor
    print([kind().is_instrumented_by_opentelemetry for kind in kinds])
    """
    environment = {**NO_EXPORT, "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": "firsttoken_openai"}

    assert (
        run([*INSTRUMENT, *write_program(tmp_path, source)], tmp_path, environment).stdout
        == "[False, True]\n"
    )


def test_a_disabled_sdk_exports_nothing(server, tmp_path):
    environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": server.url, "OTEL_SDK_DISABLED": "true"}
    done = run([*INSTRUMENT, *write_program(tmp_path, GENERATE)], tmp_path, environment)

    assert (done.returncode, done.stderr, server.requests) == (0, "", [])


@pytest.mark.parametrize("configure", ["true", "false"])
def test_a_program_with_a_provider_of_its_own(tmp_path, configure):
    environment = {**NO_EXPORT, "FIRSTTOKEN_CONFIGURE_SDK": configure}
    done = run([*INSTRUMENT, *write_program(tmp_path, OWN_PROVIDER)], tmp_path, environment)

    assert (done.stdout, done.stderr) == ("True\n", "")


def test_an_unknown_exporter_is_named_and_the_program_runs(tmp_path):
    environment = {**NO_EXPORT, "OTEL_TRACES_EXPORTER": "pigeon"}
    done = run([*INSTRUMENT, *write_program(tmp_path, GENERATE)], tmp_path, environment)

    assert done.returncode == 0
    assert "pigeon" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("position", [0, 99], ids=["found first", "found last"])
def test_another_distro_takes_over(tmp_path, position):
    site = tmp_path / "site"
    (info := site / "other-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: other\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[opentelemetry_distro]\nother = other:Distro\n"
        "[opentelemetry_configurator]\nother = other:Configurator\n"
    )
    (site / "other.py").write_text(
        "from opentelemetry.instrumentation.distro import BaseDistro\n"
        "class Distro(BaseDistro):\n    def _configure(self, **_): print('their distro')\n"
        "class Configurator:\n    def configure(self, **_): print('their configurator')\n"
    )
    source = f"""
    import os, sys
    sys.path.insert({position}, {str(site)!r})
    from opentelemetry import trace
    from opentelemetry.instrumentation.auto_instrumentation import initialize
    initialize()
    print(type(trace.get_tracer_provider()).__name__, os.environ.get("OTEL_TRACES_EXPORTER"))
    """
    done = run(write_program(tmp_path, source), tmp_path)

    assert done.stdout == "their distro\ntheir configurator\nProxyTracerProvider None\n"
    assert done.stderr == ""


def test_every_empty_variable_is_unset_and_the_program_still_finds_it(tmp_path):
    names = [name for name in {**vars(api_variables), **vars(sdk_variables)} if "OTEL_" in name]
    # The API reads these as it is imported, before any distro.
    too_early = {"OTEL_PYTHON_CONTEXT", "OTEL_PROPAGATORS"}
    empty = dict.fromkeys({*names, "OTEL_PYTHON_DISTRO"} - too_early, "")
    source = GENERATE + "import os; print(repr(os.environ['OTEL_TRACES_SAMPLER']))"
    with Collector() as collector:
        environment = {**empty, "OTEL_BSP_SCHEDULE_DELAY": " ", **collector.environment}
        done = run([*INSTRUMENT, *write_program(tmp_path, source)], tmp_path, environment)

    assert (done.stdout, done.stderr) == ("''\n", "")
    collector.assert_has(m=1)


def test_the_sdk_neither_draws_on_the_programs_random_nor_repeats_with_it(server, tmp_path):
    source = """
    import os, random, firsttoken
    from opentelemetry import metrics, trace
    counter = metrics.get_meter("app").create_counter("with.exemplars")
    def trace_id():
        random.seed(0)
        with trace.get_tracer("app").start_as_current_span("request") as span:
            firsttoken.start_generation().end()
            for _ in range(50):
                counter.add(1)
        trace.get_tracer_provider().force_flush()
        is_untouched = random.getstate() == random.Random(0).getstate()
        print(span.get_span_context().trace_id, is_untouched, flush=True)
    trace_id()
    child = os.fork()
    trace_id()
    if child:
        os.wait()
    """
    # The first export is tried again, after a wait with jitter.
    unavailable = Response([], status=503)
    server.queue(unavailable, Response([]))
    environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": server.url, "PYTHONUNBUFFERED": ""}
    program = write_program(tmp_path, source)
    lines = run([*INSTRUMENT, *program], tmp_path, environment).stdout.splitlines()

    assert len(set(lines)) == 3
    assert [line.split()[1] for line in lines] == ["True"] * 3
    assert server.requests[0].body == server.requests[1].body
