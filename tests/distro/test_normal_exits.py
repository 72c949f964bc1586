"""Python's normal exit waits for our exporters only while their exports succeed."""

from types import SimpleNamespace

import pytest
from opentelemetry.sdk.trace.export import SpanExportResult

from firsttoken.distro.normal_exits import Progress
from firsttoken.timing import clock
from tests.support.collector import Collector
from tests.support.must_run import does_not_apply
from tests.support.program import FIRSTTOKEN, INSTRUMENT, run, write_program

pytestmark = pytest.mark.also_in("exits")
STREAM = "import firsttoken; list(firsttoken.observe(['a'], model='m'))\n"
GAVE_UP = "firsttoken stopped waiting for the last export"
# The SDK alone would wait for 30 s a provider, which is longer than `finish` does.
STUBBORN = {"OTEL_EXPORTER_OTLP_TIMEOUT": "1000"}
GEVENT = {
    "OTEL_PYTHON_AUTO_INSTRUMENTATION_EXPERIMENTAL_GEVENT_PATCH": "patch_all",
    "GEVENT_RESOLVER": "block",  # The default needs a thread, and Python 3.12 starts none by then.
}


def finish(folder, source, environment, launcher=INSTRUMENT):
    done = run([*launcher, *write_program(folder, source)], folder, environment, timeout=28)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize(
    ("launcher", "hanging", "more"),
    [
        (INSTRUMENT, "traces", {}),
        (INSTRUMENT, "metrics", {}),
        (INSTRUMENT, "traces", GEVENT),
        ([*FIRSTTOKEN, "run"], "metrics", {}),
        ([*FIRSTTOKEN, "run", "--", *INSTRUMENT], "traces", {}),
    ],
    ids=["traces", "metrics", "gevent", "firsttoken run", "both commands"],
)
def test_an_export_that_hangs_holds_up_neither_the_exit_nor_the_other_signal(
    tmp_path, launcher, hanging, more
):
    if more:
        pytest.importorskip("gevent", reason=does_not_apply("gevent is not installed"))
    with Collector(hangs_on=f"/v1/{hanging}") as collector:
        done = finish(tmp_path, STREAM, collector.environment | STUBBORN | more, launcher)

    collector.assert_has(m=1)
    assert done.stderr.count(GAVE_UP) == 1
    assert "Exception ignored" not in done.stderr


def test_with_the_receiver_down_the_programs_own_processor_still_gets_all_its_time(tmp_path):
    source = """
import time
from opentelemetry import trace
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
class Slow(SpanExporter):
    def export(self, spans):
        time.sleep(0.5)
        print(len(spans))
trace.get_tracer_provider().add_span_processor(BatchSpanProcessor(Slow()))
"""
    limits = {"FIRSTTOKEN_EXIT_FLUSH_SECONDS": "0.1", **STUBBORN}
    with Collector(hangs_on="/v1/traces") as collector:
        done = finish(tmp_path, source + STREAM, collector.environment | limits)

    assert done.stdout == "1\n"
    assert GAVE_UP in done.stderr


def test_exports_that_succeed_go_on_past_the_limit(tmp_path):
    batches = {"OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "1", "OTEL_METRICS_EXPORTER": "none"}
    with Collector(delay=0.1) as collector:
        done = finish(tmp_path, STREAM * 30, collector.environment | batches)

    assert (len(collector.spans()), done.stderr) == (30, "")


def test_with_a_limit_of_zero_the_exit_waits_until_the_exporter_gives_up(tmp_path):
    limits = {"FIRSTTOKEN_EXIT_FLUSH_SECONDS": "0", "OTEL_EXPORTER_OTLP_TIMEOUT": "2.5"}
    with Collector(hangs_on="/v1/traces") as collector:
        done = finish(tmp_path, STREAM, collector.environment | limits)

    assert "Read timed out" in done.stderr or "Failed to export span" in done.stderr
    assert GAVE_UP not in done.stderr


@pytest.mark.parametrize(
    ("exports", "deadline"),
    [
        ([], 102),
        ([(50, 50.1, "SUCCESS")], 102),
        ([(100, 100.5, "SUCCESS"), (100.5, 101, "SUCCESS")], 103),
        ([(100, 101, "FAILURE")], 102),
        ([(50, 53, "SUCCESS")], 106),
        ([(50, 53, "SUCCESS"), (60, 70, "FAILURE")], 102),
    ],
    ids=["none yet", "a quick one", "progress", "a failure", "a slow one", "slow, then down"],
)
def test_the_deadline_of_a_wait_that_began_at_100(exports, deadline, monkeypatch):
    progress = Progress(2)
    exporter = SimpleNamespace(export=lambda result: SpanExportResult[result])
    progress.watch(exporter)
    for began, ended, result in exports:
        monkeypatch.setattr(clock, "now", iter([began, ended]).__next__)
        assert exporter.export(result) is SpanExportResult[result]
    monkeypatch.undo()

    assert progress.deadline(100) == deadline
