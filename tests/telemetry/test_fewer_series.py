"""Lean metrics, and exponential histograms."""

import itertools
import math
import re
import time

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

import firsttoken
from firsttoken.telemetry import buckets
from tests.support import manual
from tests.support.collector import Collector
from tests.support.program import INSTRUMENT, ROOT, run, write_program
from tests.support.script import Finish, Opening, Usage, words
from tests.support.server import Pause, refusal
from tests.support.wires import ChatWire


def by(label, metric):
    return {point.attributes[label]: point.value for point in metric.data.data_points}


def test_lean_has_one_histogram_and_sums_that_match_the_spans(
    ask, instrument, telemetry, exported, monkeypatch
):
    monkeypatch.setenv("FIRSTTOKEN_METRICS", "lean")
    instrument("OpenAIInstrumentor")
    list(ask(Opening(), *words(1), Pause(0.05), *words(1), Finish(Usage(input=30, output=2))))
    list(ask(Opening(), *words(1), Pause(0.05), *words(1), Finish(Usage(input=12, output=2))))
    list(ask(Opening(), Finish()))

    metrics = exported()
    figures = {"duration": [(span.end_time - span.start_time) / 1e9 for span in telemetry.spans]}
    for name in ("longest_gap", "time_per_output_token"):
        values = [span.attributes.get(f"firsttoken.{name}") for span in telemetry.spans]
        if values := [value for value in values if value is not None]:
            figures[name] = values
    histograms = [name for name, m in metrics.items() if type(m.data).__name__ == "Histogram"]
    assert histograms == ["firsttoken.time_to_first_token"]
    assert telemetry.samples("firsttoken.time_to_first_token") == len(figures["longest_gap"]) == 2
    sums = {name: sum(values) for name, values in figures.items()}
    assert by("figure", metrics["firsttoken.figures.time"]) == pytest.approx(sums, abs=1e-6)
    counts = {name: len(values) for name, values in figures.items()}
    assert by("figure", metrics["firsttoken.figures.samples"]) == counts
    assert by("gen_ai.token.type", metrics["firsttoken.tokens"]) == {"input": 42, "output": 4}


def test_lean_has_every_metric_that_the_shipped_rules_read(ask, instrument, telemetry, exported):
    instrument("OpenAIInstrumentor", metrics="lean")
    with firsttoken.start_turn("/chat", **telemetry.providers):
        time.sleep(0.2)  # This is a step.
        stream = ask()
        telemetry.open_streams()
        list(stream)
        firsttoken.record_first_word()
    with pytest.raises(Exception, match="500"):
        ask(response=refusal(500))
    firsttoken.start_generation(model="m", **telemetry.providers).end("cancelled")

    rules = (ROOT / "docs" / "monitoring" / "rules.yml").read_text()
    suffixes = "(_seconds)?(_total|_bucket|_count)?$"
    read = {re.sub(suffixes, "", name) for name in re.findall(r"\bfirsttoken_\w+", rules)}
    assert len(read) > 5
    assert read <= {name.replace(".", "_") for name in exported()}
    for name in ("firsttoken.time_to_first_token", "firsttoken.turn.time_to_first_word"):
        assert tuple(telemetry.points(name)[0].explicit_bounds) == buckets.LEAN_WAIT_SECONDS


def test_lean_buckets_are_full_ones_and_at_most_a_quarter_wide():
    bounds = buckets.LEAN_WAIT_SECONDS

    assert {0.01, 0.5, 1, 1.5, 2, 3, 5, 10, 300} <= set(bounds) <= set(buckets.WAIT_SECONDS)
    assert max(high / low for low, high in itertools.pairwise(bounds)) == pytest.approx(1.25)


@pytest.mark.faults
def test_lean_that_comes_too_late_is_a_warning(ask, instrument, telemetry, warnings_logged):
    for metrics in ("full", "lean"):
        instrument("OpenAIInstrumentor", metrics=metrics)
        list(ask(response=ChatWire.response(Opening(), *words(), Finish())))

    assert telemetry.samples("gen_ai.client.operation.duration") == 2
    assert warnings_logged == [
        "firsttoken ignores lean metrics: the meter provider has the full ones."
    ]


def test_exponential_histograms_as_the_manual_sets_them(tmp_path):
    (block,) = [block for block in manual.blocks("sh") if "base2_exponential" in block.code]
    (variable,) = re.findall(r"(OTEL_\w+)=(\w+)", block.code)
    source = """
        import time, firsttoken
        for seconds in (0.001, 0.01, 0.1):
            with firsttoken.start_generation(model="m") as generation:
                time.sleep(seconds)
                generation.record_chunk("Hello")
    """
    with Collector() as collector:
        environment = collector.environment | dict([variable])
        done = run([*INSTRUMENT, *write_program(tmp_path, source)], tmp_path, environment)

    assert (done.returncode, done.stderr) == (0, "")
    body = [body for path, body, _ in collector.requests if path == "/v1/metrics"][-1]
    (resource,) = ExportMetricsServiceRequest.FromString(body).resource_metrics
    metrics = {m.name: m for scope in resource.scope_metrics for m in scope.metrics}
    assert not any(metric.HasField("histogram") for metric in metrics.values())
    (point,) = metrics["firsttoken.time_to_first_token"].exponential_histogram.data_points
    times = [
        pair.value.double_value
        for span in collector.spans()
        for pair in span.attributes
        if pair.key == "firsttoken.time_to_first_token"
    ]
    counts = enumerate(point.positive.bucket_counts, point.positive.offset)
    filled = [index for index, count in counts for _ in range(count)]
    assert len(times) == 3
    assert filled == sorted(math.floor(math.log2(time) * 2**point.scale) for time in times)
