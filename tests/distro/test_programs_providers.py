"""Under `opentelemetry-instrument`, a provider that the program sets wins, signal by signal."""

import pytest

from tests.support.collector import Collector
from tests.support.must_run import needs_sdk
from tests.support.program import INSTRUMENT, run, write_program
from tests.support.script import answer
from tests.support.wires import ChatWire

IMPORTS = """
import firsttoken
from opentelemetry import _logs, metrics, trace
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
def generate(model="m"):
    with firsttoken.start_generation(model=model) as generation:
        generation.record_chunk("a")
def set_traces():
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(URL + "/v1/traces")))
    trace.set_tracer_provider(provider)
def set_metrics():
    reader = PeriodicExportingMetricReader(OTLPMetricExporter(URL + "/v1/metrics"))
    metrics.set_meter_provider(MeterProvider([reader]))
"""


@pytest.fixture
def play(tmp_path):
    """Gives the receiver of our exporters, that of the program's, and the finished process."""

    def play(source, **variables):
        with Collector() as ours, Collector() as theirs:
            url = theirs.environment["OTEL_EXPORTER_OTLP_ENDPOINT"]
            program = write_program(tmp_path, f"URL = {url!r}{IMPORTS}{source}")
            done = run([*INSTRUMENT, *program], tmp_path, ours.environment | variables)
        assert done.returncode == 0, done.stderr
        return ours, theirs, done

    return play


def test_a_program_that_sets_only_a_tracer_provider_still_gets_our_metrics(play):
    ours, theirs, _ = play("set_traces(); generate()")

    assert (ours.outcomes(), theirs.outcomes()) == ([], [("chat m", "complete")])
    assert ours.totals("firsttoken.streams") == {"m": 1}


def test_a_program_that_sets_only_a_meter_provider_still_gets_our_spans(play):
    ours, theirs, _ = play("set_metrics(); generate()")

    assert ours.outcomes() == [("chat m", "complete")]
    assert [each.totals("firsttoken.streams") for each in (ours, theirs)] == [{}, {"m": 1}]


def test_what_was_made_before_follows_the_programs_providers(play):
    source = """
tracer, meter, logger = trace.get_tracer("a"), metrics.get_meter("a"), _logs.get_logger("a")
counter = meter.create_counter("early")
meter.create_observable_counter("observed", [lambda _: [metrics.Observation(7)]])
@tracer.start_as_current_span("decorated")
def work():
    counter.add(2)
    meter.create_counter("late").add(3)
import opentelemetry.sdk._logs as sdk
from opentelemetry.sdk._logs import export
Console = getattr(export, "ConsoleLogRecordExporter", None) or export.ConsoleLogExporter
set_traces(); set_metrics()
_logs.set_logger_provider(logs := LoggerProvider())
logs.add_log_record_processor(export.SimpleLogRecordProcessor(Console()))
work()
logger.emit(getattr(sdk, "LogRecord", _logs.LogRecord)(timestamp=1, body="logged"))
"""
    ours, theirs, done = play(source)

    assert '"body": "logged"' in done.stdout
    assert ours.requests == []
    assert [span.name for span in theirs.spans()] == ["decorated"]
    assert [theirs.totals(name)[None] for name in ("early", "late", "observed")] == [2, 3, 7]


def test_streams_before_and_after_count_once_and_an_open_one_is_reported_at_exit(play):
    source = """
generate("before")
set_traces(); set_metrics()
generate("after")
left_open = firsttoken.start_generation(model="open")
"""
    ours, theirs, _ = play(source)

    assert ours.outcomes() == [("chat before", "complete")]
    assert theirs.outcomes() == [("chat after", "complete"), ("chat open", "abandoned")]
    assert ours.totals("firsttoken.streams") == {}
    assert theirs.totals("firsttoken.streams") == {"before": 1, "after": 1, "open": 1}


def test_the_programs_second_provider_is_refused_as_without_us(play):
    _, theirs, done = play("set_traces(); trace.set_tracer_provider(TracerProvider()); generate()")

    assert theirs.outcomes() == [("chat m", "complete")]
    assert done.stderr.count("Overriding of current TracerProvider") == 1


@needs_sdk("litellm")
def test_litellms_callback_keeps_its_own_back_end(play, server):
    source = f"""
import litellm
from litellm.integrations.opentelemetry import OpenTelemetry, OpenTelemetryConfig
litellm.callbacks = [OpenTelemetry(OpenTelemetryConfig("otlp_http", endpoint=URL + "/v1/traces"))]
where = dict(model="openai/m", api_base="{server.url}", api_key="none")
list(litellm.completion(**where, messages=[{{"role": "user", "content": "a"}}], stream=True))
litellm.callbacks[0].tracer.start_span("litellm's").end()
"""
    server.queue(ChatWire.response(*answer()))
    ours, theirs, _ = play(source, LITELLM_LOCAL_MODEL_COST_MAP="True")

    assert {("litellm's", None), ("chat m", "complete")} <= set(theirs.outcomes())
    assert (ours.spans(), ours.totals("firsttoken.streams")) == ([], {"m": 1})
