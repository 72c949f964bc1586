"""An owner of an LLM span that behaves in each way that a real one can, with the real SDK."""

import gc
import json
import time

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanLimits
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBased

from firsttoken.telemetry import finalizers
from tests.contract.driver import MESSAGES
from tests.support import program
from tests.support.must_run import need_sdk
from tests.support.script import MODEL, Opening, answer, words
from tests.support.sdks import openai_client
from tests.support.server import Gate, refusal
from tests.support.telemetry import CHUNK, COMPLETE, FIRST_TOKEN, Telemetry, event, events, outcome
from tests.support.wires import ChatWire

openai = need_sdk("openai")

LLM = {"gen_ai.operation.name": "chat"}


@pytest.fixture(autouse=True)
def _ours(instrument, server):
    instrument("OpenAIInstrumentor")


def open_stream(server, *steps):
    server.queue(ChatWire.response(*(steps or answer())))
    chat = openai_client(server.url).chat.completions
    return chat.create(model=MODEL, messages=MESSAGES, stream=True)


def owned(telemetry, attributes=LLM):
    return telemetry.tracer_provider.get_tracer("owner").start_span("theirs", attributes=attributes)


def scopes(spans):
    return [span.instrumentation_scope.name for span in spans]


@pytest.mark.parametrize(
    ("attributes", "scope"),
    [
        (LLM, "owner"),
        ({"gen_ai.operation.name": "text_completion"}, "owner"),
        ({"openinference.span.kind": "LLM"}, "owner"),
        ({"gen_ai.operation.name": "invoke_agent", "gen_ai.request.model": MODEL}, "firsttoken"),
        ({"openinference.span.kind": "CHAIN", "llm.model_name": MODEL}, "firsttoken"),
        ({"http.route": "/chat"}, "firsttoken"),
    ],
)
def test_only_an_llm_span_is_adopted(attributes, scope, server, telemetry):
    with trace.use_span(owned(telemetry, attributes), end_on_exit=True):
        list(open_stream(server))
    assert scopes(telemetry.streams) == [scope]


def test_a_span_that_its_owner_drops_is_replaced(server, telemetry):
    with trace.use_span(owned(telemetry)):
        list(open_stream(server))
    read_by = time.time_ns()
    deadline = time.monotonic() + 20
    while not telemetry.spans and time.monotonic() < deadline:
        gc.collect()
        time.sleep(0.25)
    (span,) = telemetry.spans
    assert (scopes([span]), outcome(span)) == (["firsttoken"], "complete")
    assert span.start_time < event(span, FIRST_TOKEN).timestamp < span.end_time < read_by
    assert telemetry.samples("firsttoken.time_to_first_token") == 1


def test_a_span_that_is_still_open_at_exit_is_replaced(server, tmp_path):
    server.queue(ChatWire.response(*answer()))
    source = f"""
        import firsttoken, openai
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export

        provider = TracerProvider()
        provider.add_span_processor(export.BatchSpanProcessor(export.ConsoleSpanExporter()))
        firsttoken.OpenAIInstrumentor().instrument(tracer_provider=provider)
        kept = provider.get_tracer("owner").start_span("theirs", attributes={LLM})
        with trace.use_span(kept):
            chat = openai.OpenAI(base_url="{server.url}", api_key="none").chat.completions
            list(chat.create(model="{MODEL}", messages=[], stream=True))
    """
    done = program.run(program.write_program(tmp_path, source), tmp_path)
    span = json.loads(done.stdout)
    assert (span["name"], done.stderr) == (f"chat {MODEL}", "")
    assert [one["name"] for one in span["events"]] == [FIRST_TOKEN, COMPLETE]


def test_a_span_that_ends_before_the_first_chunk_is_left_alone(server, telemetry):
    with trace.use_span(owned(telemetry), end_on_exit=True):
        stream = open_stream(server)
    list(stream)
    theirs, ours = telemetry.spans
    assert (dict(theirs.attributes), theirs.events) == (LLM, ())
    assert (scopes([ours]), outcome(ours)) == (["firsttoken"], "complete")


@pytest.mark.parametrize("room", [0, 3])
def test_a_full_span_loses_no_attribute(room, server, instrument):
    theirs = {**LLM, **{f"theirs.{number}": number for number in range(9)}}
    telemetry = Telemetry(span_limits=SpanLimits(max_span_attributes=len(theirs) + room))
    instrument("OpenAIInstrumentor", **telemetry.providers)
    with trace.use_span(owned(telemetry, theirs), end_on_exit=True):
        list(open_stream(server))
    span = telemetry.span
    assert theirs.items() <= span.attributes.items()
    assert (len(span.attributes), span.dropped_attributes) == (len(theirs) + room, 0)
    assert [one.name for one in span.events] == [FIRST_TOKEN, COMPLETE]
    assert ("firsttoken.time_to_first_token" in span.attributes) == bool(room)


@pytest.mark.parametrize(("every", "theirs", "ours"), [(1, 126, 0), (30, 101, 25)])
def test_an_event_for_each_chunk_cannot_push_ours_out(
    every, theirs, ours, server, telemetry, instrument
):
    instrument("OpenAIInstrumentor", trace_chunks=True)
    with trace.use_span(owned(telemetry), end_on_exit=True) as span:
        for number, _ in enumerate(open_stream(server, *answer(3000))):
            if number % every == 0:
                span.add_event("chunk")
    span = telemetry.span
    assert event(span, FIRST_TOKEN)
    assert event(span, COMPLETE).attributes["total_chunks"] == 3003
    assert len(events(span, "chunk")) == theirs
    assert ours // 2 <= len(events(span, CHUNK)) <= ours


def test_an_unsampled_span_still_gives_metrics(server, instrument):
    telemetry = Telemetry(sampler=ParentBased(ALWAYS_OFF))
    instrument("OpenAIInstrumentor", **telemetry.providers)
    with trace.use_span(owned(telemetry), end_on_exit=True):
        list(open_stream(server))
    assert telemetry.spans == []
    assert telemetry.samples("firsttoken.time_to_first_token") == 1
    assert telemetry.samples("gen_ai.client.operation.duration") == 1


def test_the_call_that_answers_gets_the_span_of_an_owner_that_falls_back(server, telemetry):
    with trace.use_span(owned(telemetry), end_on_exit=True):
        server.queue(refusal(500))
        chat = openai_client(server.url).chat.completions
        with pytest.raises(openai.InternalServerError):
            chat.create(model=MODEL, messages=MESSAGES, stream=True)
        list(open_stream(server))
    assert scopes(telemetry.spans) == ["firsttoken", "owner"]
    assert [outcome(span) for span in telemetry.spans] == ["error", "complete"]
    assert "error.type" not in telemetry.spans[1].attributes


def test_a_second_stream_under_one_span_has_its_own(server, telemetry):
    with trace.use_span(owned(telemetry), end_on_exit=True):
        list(open_stream(server))
        list(open_stream(server))
    assert scopes(telemetry.streams) == ["firsttoken", "owner"]


def test_adoption_can_be_switched_off(server, telemetry, instrument):
    instrument("OpenAIInstrumentor", adopt_spans=False)
    with trace.use_span(owned(telemetry), end_on_exit=True):
        list(open_stream(server))
    ours, theirs = telemetry.spans
    assert (ours.parent, theirs.events) == (theirs.context, ())


def test_uninstrumenting_mid_stream_still_ends_the_owners_span(server, telemetry, instrument):
    ours = instrument("OpenAIInstrumentor")
    with trace.use_span(owned(telemetry), end_on_exit=True):
        stream = open_stream(server, Opening(), *words(), Gate())
        next(stream)
        ours.uninstrument()
        next(stream)
        stream.close()
    assert scopes(telemetry.streams) == ["owner"]
    assert event(telemetry.span, COMPLETE).attributes["total_chunks"] == 2


def test_a_span_that_was_given_back_leaves_no_work_for_later(server, telemetry, monkeypatch):
    queued = []
    monkeypatch.setattr(finalizers, "run_later", queued.append)
    with trace.use_span(owned(telemetry), end_on_exit=True):
        list(open_stream(server))
    gc.collect()

    assert scopes(telemetry.streams) == ["owner"]
    assert queued == []
