"""Gemini's Interactions API, through the SDK and a real server."""

import asyncio
import contextlib
import inspect
import json

import pytest

import firsttoken
from tests.contract.drivers.google_genai import client
from tests.dialects.sdk_types import models, named
from tests.support.must_run import does_not_apply, need_sdk
from tests.support.script import sse
from tests.support.sdks import older_than
from tests.support.server import Cut, Gate, Pause, Response, refusal
from tests.support.telemetry import FIRST_TOKEN, collect_garbage, event, events, outcome

need_sdk("google.genai")
if older_than("google-genai", "3.12"):
    pytest.skip(does_not_apply("this release lacks Interactions"), allow_module_level=True)

each_form = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
WAIT = 0.3
ASKED = {"model": "gemini-3", "input": "secret", "stream": True}
USAGE = {"total_input_tokens": 11, "total_output_tokens": 7, "total_thought_tokens": 2}


def about(name, status, **more):
    interaction = {"id": "i1", "model": "gemini-3-001", "status": status, **more}
    return {"event_type": f"interaction.{name}", "interaction": interaction}


def step(kind, **more):
    return {"event_type": "step.start", "index": 0, "step": {"type": kind, **more}}


def delta(kind, **more):
    return {"event_type": "step.delta", "index": 0, "delta": {"type": kind, **more}}


def update(status, **more):
    named = {"interaction_id": "i1", "status": status}
    return {"event_type": "interaction.status_update", **named, **more}


CREATED, COMPLETED = about("created", "in_progress"), about("completed", "completed", usage=USAGE)
TO_CONTINUE = about("completed", "requires_continuation", usage=USAGE, continuation_token="dG9r")
OPENING = [CREATED, step("thought"), delta("thought_signature", signature="c2ln")]
TEXT = [step("model_output"), delta("text", text="secret")]
THOUGHT = delta("thought_summary", content={"type": "text", "text": "secret"})
CALL = step("function_call", id="c", name="look", arguments={})
ERROR = {"event_type": "error", "error": {"code": "internal", "message": "secret"}}


def response(*body):
    return Response([sse(each) if isinstance(each, dict) else each for each in body])


@pytest.fixture(autouse=True)
def instrumentor(instrument):
    return instrument("GoogleGenAIInstrumentor")


async def settled(result):
    return await result if inspect.isawaitable(result) else result


async def everything(items):
    return [item async for item in items] if hasattr(items, "__aiter__") else list(items)


async def create(server, is_async=False, **asked):
    return await settled(client(server.url, is_async).interactions.create(**(asked or ASKED)))


def test_the_scripted_events_are_of_the_sdks_types():
    found = models(named("google.genai.interactions:InteractionSSEEvent"))
    types = {m.model_fields["event_type"].default: m for m in found}
    for each in (
        *OPENING,
        *TEXT,
        THOUGHT,
        CALL,
        ERROR,
        COMPLETED,
        TO_CONTINUE,
        update("failed", usage=USAGE),
    ):
        dumped = types[each["event_type"]].model_validate(each).model_dump(mode="json")
        assert dumped == each


@each_form
async def test_an_interaction(server, telemetry, instrumentor, is_async):
    async def run():
        stream = await create(server, is_async, **ASKED, generation_config={"seed": 3})
        return type(stream), await everything(stream)

    server.queue(response(*OPENING, Pause(WAIT), *TEXT, COMPLETED))
    watched = await run()
    instrumentor.uninstrument()

    assert watched == await run()
    assert server.requests[0] == server.requests[1]
    span = telemetry.span
    assert (span.name, outcome(span)) == ("generate_content gemini-3", "complete")
    assert event(span, FIRST_TOKEN).attributes["kind"] == "text"
    assert span.attributes["firsttoken.time_to_first_token"] >= WAIT
    assert span.attributes.items() >= {
        ("gen_ai.provider.name", "gcp.gemini"),
        ("gen_ai.request.seed", 3),
        ("gen_ai.response.id", "i1"),
        ("gen_ai.response.model", "gemini-3-001"),
        ("gen_ai.usage.input_tokens", 11),
        ("gen_ai.usage.output_tokens", 9),
        ("gen_ai.usage.reasoning.output_tokens", 2),
        ("firsttoken.retries", 0),
        ("server.port", server.server_port),
    }
    assert "secret" not in span.to_json()


@pytest.mark.parametrize(("first", "kind"), [(THOUGHT, "reasoning"), (CALL, "tool_call")])
async def test_the_kind_of_the_first_token(server, telemetry, first, kind):
    server.queue(response(*OPENING, first, COMPLETED))
    await everything(await create(server, request={"body": ASKED}))

    assert event(telemetry.span, FIRST_TOKEN).attributes["kind"] == kind


@each_form
@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (response(*TEXT), "truncated"),
        (response(*TEXT, Cut()), "error"),
        (response(*TEXT, ERROR), "error"),
        (response(*TEXT, about("completed", "failed")), "error"),
        (refusal(400), "error"),
    ],
    ids=["unfinished", "cut", "error", "failed", "refused"],
)
async def test_a_bad_ending(server, telemetry, instrumentor, reply, expected, is_async):
    async def run():
        try:
            return await everything(await create(server, is_async))
        except Exception as error:
            return type(error), str(error)

    server.queue(reply)
    watched = await run()
    instrumentor.uninstrument()

    assert watched == await run()
    assert outcome(telemetry.span) == expected


@each_form
@pytest.mark.parametrize("continues", [False, True])
async def test_a_stream_that_is_closed(server, telemetry, is_async, continues):
    server.queue(response(*TEXT, Gate()))
    stream = await create(server, is_async, **ASKED, automatic_continuation=continues)
    await anext(stream) if is_async else next(stream)
    await settled(stream.close())

    assert outcome(telemetry.span) == "closed"


async def test_a_stream_that_is_dropped_or_cancelled(server, telemetry):
    server.queue(response(*TEXT, Gate()))
    await create(server)
    await collect_garbage()
    stream = await create(server, True)
    with contextlib.suppress(asyncio.TimeoutError):
        await asyncio.wait_for(everything(stream), 0.05)

    assert [outcome(span) for span in telemetry.spans] == ["abandoned", "cancelled"]


@each_form
async def test_a_continued_answer_is_one_span(server, telemetry, is_async):
    server.queue(response(CREATED, *TEXT, TO_CONTINUE), response(CREATED, *TEXT, COMPLETED))
    await everything(await create(server, is_async, **ASKED, automatic_continuation=True))

    assert len(server.requests) == 2
    assert telemetry.span.attributes.items() >= {
        ("gen_ai.response.finish_reasons", ("stop",)),
        ("gen_ai.usage.output_tokens", 18),
        ("firsttoken.retries", 0),
    }


def ending(span):
    names = ("error.type", "gen_ai.response.finish_reasons", "gen_ai.usage.output_tokens")
    return outcome(span), *map(span.attributes.get, names)


BEGUN = [CREATED, *TEXT]
PAUSED, WHOLE = [*BEGUN, TO_CONTINUE], [*BEGUN, COMPLETED]
CHECKPOINT = update("in_progress", continuation_token="dG9r")
PAUSE = update("requires_continuation", continuation_token="dG9r", usage=USAGE)
WITH_URI = {**ERROR, "error": {"code": "https://example.com/errors/not_found"}}
STOPPED, TRUNCATED = ("complete", None, ("stop",)), ("truncated", "truncated", None)
INTERRUPTED = ("error", "google.genai.errors.ContinuationInterruptedError", None)
ENDINGS = {
    "failed": ([[*BEGUN, update("failed", usage=USAGE)]], ("error", "error", ("error",), 9)),
    "cancelled": ([[*BEGUN, update("cancelled")]], ("error", "cancelled", ("cancelled",), None)),
    "a tool's turn": (
        [[CREATED, CALL, update("requires_action")]],
        ("complete", None, ("tool_calls",), None),
    ),
    "told twice": ([[*BEGUN, update("completed", usage=USAGE), COMPLETED]], (*STOPPED, 9)),
    "told before the steps": ([[CREATED, update("completed"), *TEXT]], (*TRUNCATED, None)),
    "still running": ([[*BEGUN, update("in_progress", usage=USAGE)]], (*TRUNCATED, None)),
    "a URI for a code": ([[*BEGUN, WITH_URI]], ("error", "not_found", None, None)),
    "paused by an update": ([[*BEGUN, PAUSE], WHOLE], (*STOPPED, 18)),
    "from a checkpoint": ([[*BEGUN, CHECKPOINT, Cut()], WHOLE], (*STOPPED, None)),
    "the rest never comes": ([PAUSED, [], [], [], []], (*TRUNCATED, 9)),
    "the rest is unfinished": ([PAUSED, BEGUN], (*TRUNCATED, None)),
    "the rest is cut": ([PAUSED, [*BEGUN, Cut()]], (*INTERRUPTED, None)),
}


@each_form
@pytest.mark.parametrize(("bodies", "expected"), ENDINGS.values(), ids=ENDINGS)
async def test_how_an_answer_ends(server, telemetry, instrumentor, bodies, expected, is_async):
    async def run():
        server.queue(*(response(*body) for body in bodies))
        try:
            return await everything(await create(server, is_async))
        except Exception as error:
            return type(error), str(error)

    watched = await run()
    instrumentor.uninstrument()

    assert watched == await run()
    assert server.requests[: len(bodies)] == server.requests[len(bodies) :]
    assert ending(telemetry.span) == expected


@each_form
@pytest.mark.filterwarnings("ignore:Interaction stopped before completion")
@pytest.mark.parametrize(
    ("continues", "expected"),
    [(True, ("closed", None, None, 9)), (False, ("complete", None, ("requires_continuation",), 9))],
)
async def test_a_close_where_the_answer_pauses(server, telemetry, continues, expected, is_async):
    server.queue(response(*PAUSED))
    stream = await create(server, is_async, **ASKED, automatic_continuation=continues)
    for _ in PAUSED:
        await anext(stream) if is_async else next(stream)
    await settled(stream.close())

    assert ending(telemetry.span) == expected


async def test_a_cancel_while_the_rest_is_awaited(server, telemetry):
    server.queue(response(*PAUSED), response(gate := Gate()))
    reading = asyncio.ensure_future(everything(await create(server, True)))
    await asyncio.to_thread(gate.reached.wait, 10)
    reading.cancel()
    await asyncio.wait([reading])

    assert outcome(telemetry.span) == "cancelled"


@each_form
async def test_a_raw_response_is_not_continued(server, telemetry, is_async):
    server.queue(response(*PAUSED))
    interactions = client(server.url, is_async).interactions
    raw = await settled(interactions.with_raw_response.create(**ASKED))

    assert len(await everything(await settled(raw.parse()))) == len(PAUSED)
    assert ending(telemetry.span) == ("complete", None, ("requires_continuation",), 9)


async def test_the_service_tier(server, telemetry):
    server.queue(response(*BEGUN, about("completed", "completed", service_tier="flex")))
    await everything(await create(server))

    assert telemetry.span.attributes["openai.response.service_tier"] == "flex"


async def test_a_retry(server, telemetry):
    server.queue(refusal(429), response(*TEXT, COMPLETED))
    list(client(server.url, retries=1).interactions.create(**ASKED))

    assert telemetry.span.attributes["firsttoken.retry_reasons"] == ("429",)


def test_raw_responses(server, telemetry):
    server.queue(response(*OPENING, *TEXT, COMPLETED))
    interactions = client(server.url).interactions
    assert len(list(interactions.with_raw_response.create(**ASKED).parse())) == 6
    with interactions.with_streaming_response.create(**ASKED) as raw:
        assert b"secret" in b"".join(raw.iter_bytes())

    assert [outcome(span) for span in telemetry.spans] == ["complete"] * 2
    assert [len(events(span, FIRST_TOKEN)) for span in telemetry.spans] == [1, 1]


@each_form
async def test_a_stream_that_is_resumed_has_no_first_token(server, telemetry, is_async):
    server.queue(response(*TEXT, COMPLETED))
    interactions = client(server.url, is_async).interactions
    await everything(await settled(interactions.get("i1", stream=True, last_event_id="e1")))

    assert (outcome(telemetry.span), events(telemetry.span, FIRST_TOKEN)) == ("complete", [])
    assert "firsttoken.time_per_output_token" not in telemetry.span.attributes


@each_form
async def test_one_that_does_not_stream_only_counts_in_a_turn(server, telemetry, is_async):
    whole = json.dumps({"id": "i0", "status": "completed"}).encode()
    server.queue(Response([whole], content_type="application/json"), response(*TEXT, COMPLETED))
    with firsttoken.start_turn("ask", **telemetry.providers):
        assert (await create(server, is_async, model="gemini-3", input="secret")).id == "i0"
        await everything(await create(server, is_async))

    _, turn = telemetry.spans
    assert [e.attributes["streamed"] for e in events(turn, "firsttoken.turn.call")] == [False, True]
