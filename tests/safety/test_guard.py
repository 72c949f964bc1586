"""An exception at each point where our code runs: the program never sees it."""

import importlib
import itertools
from importlib import metadata

import pytest
from opentelemetry.sdk.metrics import Histogram, MeterProvider
from opentelemetry.sdk.trace import SpanProcessor

from firsttoken.calls.call import Call
from firsttoken.dialects import requests
from firsttoken.timing import clock
from tests.contract.test_harmless import observe
from tests.support.must_run import need_sdk
from tests.support.script import Opening, answer, words
from tests.support.server import Cut, Pause
from tests.support.telemetry import COMPLETE, FIRST_TOKEN, event, events, outcome

pytestmark = [
    pytest.mark.faults,
    # Every way of patching, and not every API that is patched that way.
    pytest.mark.drivers(only=lambda d: d.name not in REPEATS),
]
REPEATS = {
    "openai-completions",
    "anthropic-beta",
    "litellm-anthropic",
    "litellm-text",
    "litellm-responses-bridge",
}


def explode(*_, **__):
    raise RuntimeError("secret")


def break_reader(monkeypatch, at=""):
    def set_reader(call, read):
        call.broken = lambda chunk, reply: explode() if at in repr(chunk) else read(chunk, reply)

    monkeypatch.setattr(Call, "read", property(lambda call: call.broken, set_reader), raising=False)


def break_clock(monkeypatch, from_reading):
    now, numbers = clock.now, itertools.count()
    monkeypatch.setattr(clock, "now", lambda: explode() if next(numbers) >= from_reading else now())


def break_processor(telemetry, method):
    telemetry.tracer_provider.add_span_processor(
        type("Broken", (SpanProcessor,), {method: explode})()
    )


FAULTS = {
    "request": lambda patch, _: patch.setattr(requests, "_read_parameters", explode),
    "chunk": lambda patch, _: break_reader(patch),
    "clock at the start": lambda patch, _: break_clock(patch, 0),
    "clock in the stream": lambda patch, _: break_clock(patch, 6),
    "processor on start": lambda _, telemetry: break_processor(telemetry, "on_start"),
    "processor on end": lambda _, telemetry: break_processor(telemetry, "on_end"),
    "meter": lambda patch, _: patch.setattr(MeterProvider, "get_meter", explode),
    "histogram": lambda patch, _: patch.setattr(Histogram, "record", explode),
}


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_fault_of_ours_is_one_warning(
    driver, server, telemetry, instrument, monkeypatch, warnings_logged, fault
):
    responses = (
        driver.wire.response(*answer(8)),
        driver.wire.response(Opening(), *words(), Pause(0.05), Cut()),
    )
    without_us = [await observe(driver, server, response) for response in responses]
    instrument(driver.instrumentor, chunk_metrics=True, trace_chunks=True, sample_rate=1)
    FAULTS[fault](monkeypatch, telemetry)
    with_us = [await observe(driver, server, response) for response in responses]

    assert with_us == without_us
    if "clock" not in fault or driver.has("untimed_span"):
        assert len(telemetry.spans) == len(telemetry.streams) == 2
        assert outcome(telemetry.spans[0]) == "complete"
    if fault == "chunk" and "error" in with_us[1]:
        assert outcome(telemetry.spans[1]) == "error"
    ours = [warning for warning in warnings_logged if warning.startswith("firsttoken")]
    # Recent releases of the OpenTelemetry SDK catch and log a processor's exceptions themselves.
    assert len(ours) == (0 if "processor" in fault and warnings_logged != ours else 1)
    assert all("RuntimeError" in warning and "secret" not in warning for warning in ours)


@pytest.mark.drivers("event_per_chunk", "text")
@pytest.mark.usefixtures("instrumented")
async def test_after_a_missed_chunk_nothing_stands_in_for_the_first_token(
    driver, server, telemetry, monkeypatch
):
    break_reader(monkeypatch, at="w0")
    chunks = await driver.run(server, *answer())

    assert events(telemetry.span, FIRST_TOKEN) == []
    assert event(telemetry.span, COMPLETE).attributes["total_chunks"] == len(chunks)
    assert not [name for name in telemetry.span.attributes if "first_" in name or "gap" in name]


@pytest.mark.parametrize(
    ("sdk", "name", "module", "owner", "method"),
    [
        ("openai", "OpenAIInstrumentor", "_streaming", "AsyncStream", "__stream__"),
        ("anthropic", "AnthropicInstrumentor", "_base_client", "BaseClient", "_build_request"),
        ("litellm", "LiteLLMInstrumentor", "main", None, "acompletion"),
    ],
)
def test_an_sdk_whose_names_have_moved_is_left_untouched(
    instrument, monkeypatch, warnings_logged, sdk, name, module, owner, method
):
    package = need_sdk(sdk)
    moved = importlib.import_module(f"{sdk}.{module}")
    monkeypatch.delattr(getattr(moved, owner) if owner else moved, method)
    hooked = vars(package._base_client.SyncAPIClient if owner else package)
    entry = "post" if owner else "completion"
    before = hooked[entry]
    instrument(name)

    assert hooked[entry] is before
    (warning,) = warnings_logged
    assert f"{sdk} {metadata.version(sdk)}" in warning
    assert method in warning
