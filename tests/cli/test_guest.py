"""`firsttoken run` is a guest: what it leaves alone, what it sends, and what its file holds."""

import json
import os
import subprocess
import sys
import venv

import pytest

from firsttoken.cli.reading import has_extra
from tests.support.collector import Collector
from tests.support.must_run import needs_sdk
from tests.support.program import FIRSTTOKEN, INSTRUMENT, run, spans_in, write_program
from tests.support.script import answer
from tests.support.wires import ChatWire, MessagesWire

RUN = [*FIRSTTOKEN, "run", "--out", "t.jsonl", "--"]
GENERATE = """
import firsttoken
with firsttoken.start_generation(model="m") as generation:
    generation.record_chunk("a")
"""
OWN_PROVIDERS = """
from opentelemetry import metrics, trace
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
provider = TracerProvider(resource=Resource({{"service.name": "shop", "args": "SECRET"}}))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter("{0}/v1/traces")))
trace.set_tracer_provider(provider)
reader = PeriodicExportingMetricReader(OTLPMetricExporter("{0}/v1/metrics"))
metrics.set_meter_provider(MeterProvider([reader]))
"""


def own_providers(collector):
    return OWN_PROVIDERS.format(collector.environment["OTEL_EXPORTER_OTLP_ENDPOINT"])


def spans_of(folder):
    return spans_in(folder / "t.jsonl")


def test_the_program_finds_what_it_finds_without_us(tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text("whose = 'theirs'")
    source = """
    import os, sys, sitecustomize
    from opentelemetry import _logs, metrics, trace
    providers = trace.get_tracer_provider(), metrics.get_meter_provider()
    print([type(provider) for provider in (*providers, _logs.get_logger_provider())])
    print([name for name in os.environ if name.startswith("OTEL_")], sys.path, sitecustomize.whose)
    """
    program = write_program(tmp_path, source)
    with Collector() as collector:
        environment = {**collector.environment, "PYTHONPATH": str(site)}
        bare, ours = (run([*start, *program], tmp_path, environment) for start in ([], RUN))

    assert bare.stdout.count("Proxy") == 3
    assert ours.stdout == bare.stdout


@pytest.mark.parametrize("loader", [[], INSTRUMENT], ids=["alone", "with the loader"])
def test_other_instrumentors_start_only_with_the_loader(tmp_path, loader):
    (info := tmp_path / "other-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: other\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[opentelemetry_instrumentor]\nother = other:Other\n")
    (tmp_path / "other.py").write_text(
        "from opentelemetry import trace\n"
        "class Other:\n"
        "    def instrument(self, **_):\n"
        "        trace.get_tracer('other').start_span('theirs', attributes={'a': 'SECRET'}).end()"
    )
    command = [*RUN, *loader, *write_program(tmp_path, GENERATE)]
    done = run(command, tmp_path, {"PYTHONPATH": str(tmp_path)})

    assert done.stderr.startswith("\nmodel ")
    assert [span["name"] for span in spans_of(tmp_path)] == ["theirs"] * len(loader) + ["chat m"]
    assert "SECRET" not in (tmp_path / "t.jsonl").read_text()


@pytest.mark.parametrize("end", ["", "import os; os._exit(0)"], ids=["normal", "sudden"])
def test_the_otlp_variables_send_our_telemetry(tmp_path, end):
    with Collector() as collector:
        run([*RUN, *write_program(tmp_path, GENERATE + end)], tmp_path, collector.environment)

    collector.assert_has(m=1)


def test_the_programs_providers_the_variables_and_the_file_all_get_the_same_span(tmp_path):
    with Collector() as theirs, Collector() as ours:
        program = write_program(tmp_path, own_providers(theirs) + GENERATE)
        run([*RUN, *program], tmp_path, ours.environment)

    theirs.assert_has(m=1)
    ours.assert_has(m=1)
    (span,) = spans_of(tmp_path)
    assert {each.spans()[0].span_id.hex() for each in (theirs, ours)} == {span["spanId"]}
    text = (tmp_path / "t.jsonl").read_text()
    assert ("shop" in text, "SECRET" in text) == (True, False)


def test_a_receiver_that_the_program_exports_to_as_well_counts_a_stream_once(tmp_path):
    with Collector() as collector:
        program = write_program(tmp_path, own_providers(collector) + GENERATE)
        run([*RUN, *program], tmp_path, collector.environment)

    collector.assert_has(m=1)


def test_a_stream_counts_once_also_behind_a_processor_of_the_programs(tmp_path):
    source = """
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
class Scrubbing(SpanProcessor):
    def __init__(self, processor): self.processor = processor
    def on_end(self, span): self.processor.on_end(span)
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(Scrubbing(SimpleSpanProcessor(OTLPSpanExporter())))
"""
    with Collector() as collector:
        run([*RUN, *write_program(tmp_path, source + GENERATE)], tmp_path, collector.environment)

    collector.assert_has(m=1)


@pytest.mark.parametrize("provider", ["TracerProvider(ALWAYS_OFF)", "trace.NoOpTracerProvider()"])
def test_a_provider_that_keeps_nothing_stays_so_and_the_file_has_the_stream(tmp_path, provider):
    source = f"""
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
trace.set_tracer_provider({provider})
with trace.get_tracer("app").start_as_current_span("request") as span:
    print(span.is_recording())
    exec({GENERATE!r})
"""
    done = run([*RUN, *write_program(tmp_path, source)], tmp_path)

    assert done.stdout == "False\n"
    (span,) = spans_of(tmp_path)
    assert span["events"]["gen_ai.stream_complete"]["total_chunks"] == 1


@needs_sdk("openai")
def test_of_another_tools_span_only_the_outline_is_kept_or_sent(server, tmp_path):
    source = f"""
import json, firsttoken, openai
request = json.dumps({{"model": "m", "stream": True, "instructions": "SECRET"}})
theirs = {{
    "openinference.span.kind": "LLM", "llm.invocation_parameters": request,
    "llm.token_count.prompt": 3, "input.value": "SECRET", "gen_ai.input.messages": "SECRET",
}}
tracer = trace.get_tracer("peer")
with tracer.start_as_current_span("GET /chat?q=SECRET", attributes={{"url.full": "SECRET"}}) as top:
    with firsttoken.labels(tenant="acme"), tracer.start_as_current_span("llm", attributes=theirs):
        client = openai.OpenAI(base_url="{server.url}", api_key="none")
        list(client.chat.completions.create(model="m", messages=[], stream=True))
        trace.get_current_span().add_event("SECRET")
    top.record_exception(ValueError("SECRET"))
    top.add_link(top.get_span_context(), {{"why": "SECRET"}})
    top.set_status(trace.StatusCode.ERROR, "SECRET")
"""
    server.queue(ChatWire.response(*answer()))
    with Collector() as theirs, Collector() as ours:
        program = write_program(tmp_path, own_providers(theirs) + source)
        done = run([*RUN, *program], tmp_path, ours.environment)

    assert "1 stream added" in done.stderr
    assert "SECRET" not in (tmp_path / "t.jsonl").read_text()
    call, top = spans_of(tmp_path)
    assert (top["name"], top["status"], top["attributes"]) == ("GET /chat", {"code": 2}, {})
    assert (call["name"], call["parentSpanId"]) == ("llm", top["spanId"])
    kept = call["attributes"]
    assert (kept["tenant"], kept["llm.token_count.prompt"]) == ("acme", 3)
    assert json.loads(kept["llm.invocation_parameters"]) == {"model": "m", "stream": True}
    assert call["events"]["gen_ai.stream_complete"]["outcome"] == "complete"
    assert ours.outcomes() == [("llm", "complete")]
    assert not any(b"SECRET" in body for _, body, _ in ours.requests)
    assert all("SECRET" in str(span) for span in theirs.spans())
    assert len(theirs.spans()) == 2


@pytest.mark.skipif(not has_extra(), reason="needs the report extra")
def test_the_outline_has_each_name_that_the_report_reads_on_a_span():
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider

    from firsttoken.distro.outline import outline_of
    from firsttoken.report import vocabulary as read

    names = {read.OPENINFERENCE_KIND, *read.REQUESTED_MODEL, *read.ANSWERING_MODEL, *read.PROVIDER}
    names |= {*read.INPUT_TOKENS, *read.OUTPUT_TOKENS, *read.REASONING_TOKENS}
    names |= {*read.CAUSE_NUMBERS.values(), *read.CAUSE_FLAGS.values()}
    names |= {*read.CAUSE_TEXTS.values()}
    events = [read.OPENINFERENCE_EVENT, *read.FIRST_TOKEN_EVENTS, *read.CHUNK_EVENTS]
    events += read.COMPLETE_EVENTS
    span = TracerProvider().get_tracer("peer").start_span("a", attributes=dict.fromkeys(names, 1))
    for name in events:
        span.add_event(name)
    outline = outline_of(span, Resource({}), is_sampled=False)

    assert (set(outline.attributes), [event.name for event in outline.events]) == (names, events)


@needs_sdk("anthropic")
def test_a_request_gains_no_header_and_no_span_is_current_while_it_is_sent(server, tmp_path):
    source = f"""
    import anthropic
    from opentelemetry import trace
    hooks = {{"request": [lambda _: print(trace.get_current_span().get_span_context().is_valid)]}}
    http = anthropic.DefaultHttpxClient(event_hooks=hooks)
    client = anthropic.Anthropic(base_url="{server.url}", api_key="none", http_client=http)
    list(client.messages.create(model="m", messages=[], max_tokens=1, stream=True))
    """
    server.queue(MessagesWire.response(*answer()))
    done = run([*RUN, *write_program(tmp_path, source)], tmp_path)

    assert done.stdout == "False\n"
    assert "traceparent" not in map(str.lower, server.requests[0].headers)
    assert [span["scope"] for span in spans_of(tmp_path)] == ["firsttoken"]


@needs_sdk("openai")
def test_the_programs_own_call_of_instrument_is_obeyed(server, tmp_path):
    source = f"""
    import firsttoken, openai
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))
    firsttoken.OpenAIInstrumentor().instrument(tracer_provider=provider)
    client = openai.OpenAI(base_url="{server.url}", api_key="none")
    list(client.chat.completions.create(model="m", messages=[], stream=True))
    """
    server.queue(ChatWire.response(*answer()))
    done = run([*RUN, *write_program(tmp_path, source)], tmp_path)

    assert done.stderr.startswith("\nmodel ")
    assert json.loads(done.stdout)["name"] == "chat m"
    assert [span["name"] for span in spans_of(tmp_path)] == ["chat m"]


def test_a_program_that_calls_the_loader_itself_sends_a_stream_once(tmp_path):
    source = "from opentelemetry.instrumentation.auto_instrumentation import initialize\n"
    with Collector() as collector:
        program = write_program(tmp_path, f"{source}initialize(){GENERATE}")
        done = run([*RUN, *program], tmp_path, collector.environment)

    assert done.stderr.startswith("\nmodel ")
    collector.assert_has(m=1)
    assert len(spans_of(tmp_path)) == 1


@pytest.mark.parametrize("how", ["new", "from before", "deleted meanwhile"])
def test_the_file_is_its_owners_alone(tmp_path, how):
    if how == "from before":
        (tmp_path / "t.jsonl").touch()
        (tmp_path / "t.jsonl").chmod(0o666)
    first = "import os; os.remove('t.jsonl')" * (how == "deleted meanwhile")
    run([*RUN, *write_program(tmp_path, first + GENERATE)], tmp_path, umask=0)

    assert (tmp_path / "t.jsonl").stat().st_mode & 0o777 == 0o600


def test_a_program_outside_our_environment_with_no_streams_gets_a_hint(tmp_path):
    hints = [
        "only in the Python that it is installed in" in run([*RUN, *program], tmp_path).stderr
        for program in (["true"], ["python", "-c", ""])
    ]

    assert hints == [True, False]


def test_a_child_is_traced_in_our_python_and_untouched_in_another(tmp_path):
    venv.create(tmp_path / "other", symlinks=os.name != "nt")
    source = f"""
import subprocess, sys
subprocess.run(["other/bin/python", "-c", "print(1)"], stderr=subprocess.STDOUT)
subprocess.run([sys.executable, "-c", {GENERATE!r}], stderr=subprocess.STDOUT)
"""
    done = run([*RUN, *write_program(tmp_path, source)], tmp_path)

    assert done.stdout == "1\n"
    assert "1 stream added" in done.stderr


def test_runs_that_overlap_show_their_own_streams(tmp_path):
    waiting = GENERATE.replace('"m"', '"alpha"') + "print(flush=True); input()"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*RUN, sys.executable, "-c"]
    with subprocess.Popen([*command, waiting], cwd=tmp_path, text=True, **pipes) as first:
        first.stdout.readline()
        second = run([*command, GENERATE.replace('"m"', '"bravo"')], tmp_path).stderr
        _, shown = first.communicate("\n", timeout=100)

    assert ("alpha" in shown, "bravo" in shown) == (True, False)
    assert ("alpha" in second, "bravo" in second) == (False, True)
    assert "1 stream added to t.jsonl" in shown
    assert "run.jsonl" not in shown
    assert len(spans_of(tmp_path)) == 2
