"""What the span and the metrics say of a stream that goes well."""

import pytest
from opentelemetry import trace
from opentelemetry.instrumentation.utils import suppress_instrumentation
from opentelemetry.sdk.trace import SpanLimits
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import firsttoken
from tests.support.script import MODEL, Finish, Opening, Usage, answer, words
from tests.support.telemetry import CHUNK, COMPLETE, FIRST_TOKEN, Telemetry, event, events, outcome

pytestmark = pytest.mark.usefixtures("instrumented")


async def test_one_client_span_describes_the_call(driver, server, telemetry):
    chunks = await driver.run(server, *answer())

    span = telemetry.span
    assert (span.name, span.kind) == (f"{driver.operation} {MODEL}", trace.SpanKind.CLIENT)
    assert span.instrumentation_scope.name == "firsttoken"
    assert span.status.status_code is trace.StatusCode.UNSET
    expected = {
        "gen_ai.operation.name": driver.operation,
        "gen_ai.provider.name": driver.provider,
        "gen_ai.request.model": MODEL,
        "gen_ai.request.stream": True,
        "gen_ai.request.max_tokens": 50 if driver.has("length_limit") else None,
        "gen_ai.usage.input_tokens": 30 if driver.has("usage") else None,
        "gen_ai.usage.output_tokens": 7 if driver.has("usage") else None,
        "server.address": "127.0.0.1",
        "server.port": server.server_port,
        "firsttoken.outcome": "complete",
    }
    if driver.has("visible_http"):
        expected["firsttoken.retries"] = 0
    assert {name: span.attributes.get(name) for name in expected} == expected
    reasons = span.attributes.get("gen_ai.response.finish_reasons", ())
    assert len(reasons) == (1 if driver.has("finish") else 0)
    assert [event.name for event in span.events] == [FIRST_TOKEN, COMPLETE]
    estimate = {"total_tokens": 3, "tokens_estimated": True}
    assert dict(event(span, COMPLETE).attributes) == {
        "outcome": "complete",
        "total_chunks": driver.count(chunks),
        "chunks_received": driver.count(chunks),
        **({"total_tokens": 7} if driver.has("usage") else estimate),
    }


@pytest.mark.drivers("cached_tokens")
async def test_input_tokens_include_the_cached_ones(driver, server, telemetry):
    await driver.run(server, Opening(), *words(), Finish(Usage(input=50, cached=20)))

    assert telemetry.span.attributes["gen_ai.usage.input_tokens"] == 50
    assert telemetry.span.attributes["gen_ai.usage.cache_read.input_tokens"] == 20


@pytest.mark.drivers("optional_usage")
async def test_an_estimate_is_flagged_and_stays_out_of_usage(driver, server, telemetry):
    await driver.run(server, Opening(), *words(5), Finish())

    end = event(telemetry.span, COMPLETE).attributes
    assert (end["total_tokens"], end["tokens_estimated"]) == (5, True)
    assert not [name for name in telemetry.span.attributes if name.startswith("gen_ai.usage")]
    assert "firsttoken.time_per_output_token" not in telemetry.span.attributes
    assert telemetry.points("gen_ai.client.token.usage") == []


async def test_metrics_are_recorded_for_a_span_that_is_not_sampled(driver, server, instrument):
    telemetry = Telemetry(sampler=ALWAYS_OFF)
    instrument(driver.instrumentor, **telemetry.providers)
    await driver.run(server, *answer())

    assert telemetry.spans == []
    labels = {
        "gen_ai.operation.name": driver.operation,
        "gen_ai.provider.name": driver.provider,
        "gen_ai.request.model": MODEL,
        "server.address": "127.0.0.1",
    }
    for metric in ("gen_ai.client.operation.duration", "firsttoken.time_to_first_token"):
        assert [(dict(p.attributes), p.count) for p in telemetry.points(metric)] == [(labels, 1)]
    usage = telemetry.points("gen_ai.client.token.usage")
    counts = {"input": 30, "output": 7} if driver.has("usage") else {}
    assert {p.attributes["gen_ai.token.type"]: p.sum for p in usage} == counts
    assert [(dict(p.attributes), p.value) for p in telemetry.points("firsttoken.streams")] == [
        ({**labels, "outcome": "complete", "first_token": True}, 1)
    ]
    assert telemetry.points("gen_ai.client.operation.time_per_output_chunk") == []


async def test_chunk_events_and_chunk_metrics_can_be_switched_on(
    driver, server, telemetry, instrument
):
    instrument(driver.instrumentor, trace_chunks=True, sample_rate=3, chunk_metrics=True)
    chunks = await driver.run(server, *answer(12))

    sampled = [event.attributes for event in events(telemetry.span, CHUNK)]
    assert [chunk["chunk_index"] for chunk in sampled] == list(
        range(3, driver.count(chunks) + 1, 3)
    )
    estimated = {chunk.get("tokens_estimated", False) for chunk in sampled if chunk["tokens"]}
    if driver.has("event_per_chunk"):
        assert estimated == {driver.has("uncounted_chunks")}
        size = 3 if driver.has("words") else 0  # It is the size of a chunk's text.
        assert {"chunk_size": size, "tokens": 1}.items() <= dict(sampled[2]).items()
        assert telemetry.samples("gen_ai.client.operation.time_per_output_chunk") == 11


@pytest.mark.drivers("event_per_chunk")
async def test_chunk_events_are_thinned_so_that_the_milestones_survive(driver, server, instrument):
    telemetry = Telemetry(span_limits=SpanLimits(max_events=12))
    instrument(driver.instrumentor, **telemetry.providers, trace_chunks=True, sample_rate=1)
    chunks = await driver.run(server, *answer(100))

    span = telemetry.span
    indexes = [event.attributes["chunk_index"] for event in events(span, CHUNK)]
    assert span.dropped_events == 0
    assert (span.events[0].name, span.events[-1].name) == (FIRST_TOKEN, COMPLETE)
    assert len(indexes) >= 5
    assert indexes == list(range(indexes[0], driver.count(chunks) + 1, indexes[0]))


async def test_the_span_is_a_child_of_the_callers_and_never_current_for_it(
    driver, server, telemetry
):
    with telemetry.tracer.start_as_current_span("request") as parent:
        reader = await driver.open(server, *answer())
        assert trace.get_current_span() is parent
        while await reader.read():
            assert trace.get_current_span() is parent

    assert telemetry.span.parent.span_id == parent.get_span_context().span_id
    assert parent.events == ()


async def test_an_agents_span_is_a_parent_and_is_not_adopted(driver, server, telemetry):
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.request.model": MODEL}
    with telemetry.tracer.start_as_current_span("agent", attributes=agent):
        await driver.run(server, *answer())

    assert telemetry.streams == [telemetry.span]


async def test_an_llm_span_is_adopted_and_keeps_what_its_owner_set(driver, server, telemetry):
    theirs = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "their name for it"}
    with telemetry.tracer.start_as_current_span("theirs", attributes=theirs) as owned:
        await driver.run(server, *answer())
        assert owned.is_recording()

    (span,) = telemetry.spans
    first = event(span, FIRST_TOKEN)
    assert (span.name, outcome(span)) == ("theirs", "complete")
    assert span.attributes["gen_ai.request.model"] == "their name for it"
    assert first.attributes["ttfb_ms"] == (first.timestamp - span.start_time) / 1e6


async def test_an_llm_span_that_ends_before_the_stream_is_left_alone(driver, server, telemetry):
    with telemetry.tracer.start_as_current_span(
        "theirs", attributes={"gen_ai.operation.name": "chat"}
    ):
        reader = await driver.open(server, *answer())
    await reader.read_all()

    theirs, ours = telemetry.spans
    assert (theirs.name, theirs.events) == ("theirs", ())
    assert outcome(ours) == "complete"
    assert theirs.end_time <= event(ours, FIRST_TOKEN).timestamp
    assert (ours.start_time < theirs.end_time) == driver.has("eager")


async def test_adoption_can_be_switched_off(driver, server, telemetry, instrument):
    instrument(driver.instrumentor, adopt_spans=False)
    with telemetry.tracer.start_as_current_span(
        "theirs", attributes={"gen_ai.operation.name": "chat"}
    ):
        await driver.run(server, *answer())

    assert telemetry.streams == [telemetry.span]


@pytest.mark.drivers("sdk")
async def test_a_call_inside_a_manual_generation_wins_over_its_marks(driver, server, telemetry):
    with firsttoken.start_as_current_generation(model="mine", **telemetry.providers) as generation:
        generation.record_first_token("image")
        chunks = await driver.run(server, *answer())

    span = telemetry.span
    assert span.name == "chat mine"
    assert event(span, FIRST_TOKEN).attributes["kind"] == driver.kind
    assert event(span, COMPLETE).attributes["total_chunks"] == driver.count(chunks)
    assert telemetry.samples("firsttoken.time_to_first_token") == 1


@pytest.mark.drivers("callers_context")
async def test_suppressed_instrumentation_is_honoured(driver, server, telemetry):
    with suppress_instrumentation():
        assert await driver.run(server, *answer())

    assert telemetry.spans == []
    assert telemetry.points("firsttoken.streams") == []
