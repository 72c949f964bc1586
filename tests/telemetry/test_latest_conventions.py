"""The standard metrics under the opt-in, as semantic-conventions-genai defines them."""

import sys
import types

import pytest

from firsttoken.telemetry import buckets
from tests.support.script import Finish, Opening, Usage, words
from tests.support.server import refusal

VARIABLE = "OTEL_SEMCONV_STABILITY_OPT_IN"
NEW = "gen_ai.client.inference."
OLD = {
    "gen_ai.client.operation.duration",
    "gen_ai.client.operation.time_to_first_chunk",
    "gen_ai.client.operation.time_per_output_chunk",
    "gen_ai.client.token.usage",
}
HISTOGRAMS = {
    f"{NEW}duration": "s",
    f"{NEW}time_to_first_chunk": "s",
    f"{NEW}time_per_output_chunk": "s",
    f"{NEW}operation.input_tokens": "{token}",
    f"{NEW}operation.output_tokens": "{token}",
}
COUNTERS = {
    f"{NEW}usage.input_tokens": 30,
    f"{NEW}usage.output_tokens": 7,
    f"{NEW}usage.cache_read.input_tokens": 20,
}
LATEST = {*HISTOGRAMS, *COUNTERS}
ANSWER = Opening(), *words(), Finish(Usage(input=30, output=7, cached=20))


@pytest.fixture
def standard(exported):
    return lambda: {name: m for name, m in exported().items() if name.startswith("gen_ai.")}


def test_names_kinds_units_and_values(ask, instrument, telemetry, standard, monkeypatch):
    monkeypatch.setenv(VARIABLE, "http, gen_ai_latest_experimental")
    instrument("OpenAIInstrumentor", chunk_metrics=True)
    list(ask(*ANSWER))

    metrics, span = standard(), telemetry.span.attributes
    keys = "gen_ai.operation.name", "gen_ai.provider.name", "gen_ai.request.model"
    request = {key: span[key] for key in (*keys, "server.address", "server.port")}
    reply = request | {"gen_ai.response.model": span["gen_ai.response.model"]}
    assert set(metrics) == LATEST
    for name, unit in HISTOGRAMS.items():
        (point,) = metrics[name].data.data_points
        bounds = buckets.STANDARD_SECONDS if unit == "s" else buckets.STANDARD_TOKENS
        assert (metrics[name].unit, tuple(point.explicit_bounds)) == (unit, bounds)
        assert point.attributes == (request if name.endswith("output_chunk") else reply)
    for name, count in COUNTERS.items():
        (point,) = metrics[name].data.data_points
        assert metrics[name].data.is_monotonic
        assert (metrics[name].unit, point.value) == ("{token}", count)
        assert point.attributes == reply | {"gen_ai.token.modality": "unknown"}
    expected = {
        "duration": (telemetry.span.end_time - telemetry.span.start_time) / 1e9,
        "time_to_first_chunk": span["firsttoken.time_to_first_token"],
        "operation.input_tokens": 30,
        "operation.output_tokens": 7,
    }
    sums = {name: metrics[NEW + name].data.data_points[0].sum for name in expected}
    assert sums == pytest.approx(expected, abs=1e-6)


def test_a_refusal_has_only_a_duration(ask, instrument, standard, monkeypatch):
    monkeypatch.setenv(VARIABLE, "gen_ai_latest_experimental")
    instrument("OpenAIInstrumentor")
    with pytest.raises(Exception, match="500"):
        ask(response=refusal(500))

    ((name, metric),) = standard().items()
    assert name == f"{NEW}duration"
    assert metric.data.data_points[0].attributes["error.type"] == "openai.InternalServerError"


def test_lean_keeps_the_counters_that_are_above_zero(ask, instrument, standard, monkeypatch):
    monkeypatch.setenv(VARIABLE, "gen_ai_latest_experimental")
    instrument("OpenAIInstrumentor", metrics="lean")
    list(ask())

    assert set(standard()) == {f"{NEW}usage.input_tokens", f"{NEW}usage.output_tokens"}


@pytest.mark.parametrize(
    ("opt_in", "theirs", "ours"),
    [
        ("http,gen_ai", set(), OLD),
        ("", OLD, set()),
        ("", LATEST, OLD),
        ("gen_ai_latest_experimental", OLD, LATEST),
        ("gen_ai_latest_experimental", LATEST, set()),
        ("gen_ai_latest_experimental", set(HISTOGRAMS), set(COUNTERS)),
    ],
)
def test_no_name_is_recorded_by_both_us_and_a_peer(
    ask, instrument, telemetry, standard, monkeypatch, opt_in, theirs, ours
):
    # No released peer records the latest names, so this stands in for OpenTelemetry's next one.
    peer = types.ModuleType("opentelemetry.instrumentation.genai.openai")
    exec("def around(ask, steps): return ask(*steps)", vars(peer))
    monkeypatch.setitem(sys.modules, peer.__name__, peer)
    meter = telemetry.meter_provider.get_meter("opentelemetry.util.genai.handler")
    for name in theirs:
        (meter.create_counter if name in COUNTERS else meter.create_histogram)(name)
    monkeypatch.setenv(VARIABLE, opt_in)
    instrument("OpenAIInstrumentor", chunk_metrics=True)
    list(peer.around(ask, ANSWER))

    assert set(standard()) == ours
