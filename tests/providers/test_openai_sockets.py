"""Responses over a WebSocket, Realtime and Live, through the SDK and a real socket."""

import asyncio
import contextlib
import gc
import inspect
import json
import threading
import tracemalloc

import pytest
from opentelemetry.instrumentation.utils import suppress_instrumentation
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import firsttoken
from firsttoken.dialects.requests import read_request
from tests.dialects.sdk_types import models, named
from tests.support.must_run import does_not_apply, need_sdk
from tests.support.openai_events import AUDIO, Live, Realtime, Responses
from tests.support.pauses import tolerance
from tests.support.sdks import older_than, openai_client
from tests.support.server import Pause
from tests.support.telemetry import COMPLETE, FIRST_TOKEN, Telemetry, event

need_sdk("openai")
need_sdk("websockets")
if older_than("openai", "3.76"):
    pytest.skip(does_not_apply("this release lacks these sockets"), allow_module_level=True)

from tests.support.sockets import (  # noqa: E402
    CLOSE,
    DROP,
    HEAR,
    ScriptedClock,
    SocketServer,
    figures,
    summary,
)

each_api = pytest.mark.parametrize("api", [Responses, Realtime], ids=["responses", "realtime"])
each_form = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


@pytest.fixture
def sockets():
    with SocketServer() as running:
        yield running


@pytest.fixture
def clock(sockets, monkeypatch):
    return ScriptedClock(sockets, monkeypatch)


@pytest.fixture(autouse=True)
def instrumentor(instrument):
    return instrument("OpenAIInstrumentor")


async def settled(result):
    return await result if inspect.isawaitable(result) else result


def manager(sockets, api, is_async=False, **options):
    client = openai_client(sockets.url, is_async)
    if api is Realtime:
        return client.realtime.connect(model="gpt-realtime", **options)
    return (client.responses if api is Responses else client.live).connect(**options)


@contextlib.asynccontextmanager
async def connected(sockets, api, is_async=False, **options):
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context if is_async else stack.enter_context
        yield await settled(enter(manager(sockets, api, is_async, **options)))


async def ask(connection, api, **more):
    model = {"model": "gpt-5", "input": "secret"} if api is Responses else {}
    await settled(connection.send({"type": "response.create", **model, **more}))


async def read(connection, number):
    return [await settled(connection.recv()) for _ in range(number)]


def servers_part(script):
    return [HEAR if isinstance(step, list) else step for step in script]


def play_clients_part(connection, script):
    """Reads each message of the script, and sends each request in it, which is a list of one."""
    for step in script:
        if isinstance(step, list):
            connection.send_raw(json.dumps({"type": "response.create", **step[0]}))
        elif isinstance(step, (dict, str)):
            connection.recv_bytes()


async def play(sockets, api, *script):
    sockets.queue(*servers_part(script))
    async with connected(sockets, api) as connection:
        play_clients_part(connection, script)


def held_by_us():
    gc.collect()
    # Only our code parses messages here.
    places = (f"{firsttoken.__path__[0]}/*", json.decoder.__file__)
    ours = [tracemalloc.Filter(True, place) for place in places]
    return sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces(ours).traces)


ASK = [{}]


def answer(api, key="r1"):
    return [0.25, api.created(key), 0.5, api.output(key), 0.125, api.output(key), api.done(key)]


@pytest.mark.parametrize(
    ("api", "events"),
    [
        (Responses, [*answer(Responses), Responses.failed(), Responses.error("any")]),
        (Responses, [Responses.appended, *map(Responses.steer, ("accepted", "pending", "failed"))]),
        (Realtime, [*answer(Realtime), Realtime.failed(), Realtime.error("any", event_id="mine")]),
        (Realtime, [Realtime.speech_started, Realtime.speech_stopped]),
        (Realtime, [Realtime.session(create_response=False)]),
        (Realtime, [Realtime.output(name=n) for n in ("output_text", "output_audio_transcript")]),
        (Realtime, [Realtime.done(status="cancelled", reason="turn_detected")]),
        (Live, [Live.started, Live.audio, Live.user(0, 1), Live.model(0, 1), Live.back_end({})]),
        (Live, [Live.closed("expired"), Live.error("mine"), Live.delegated("mine")]),
    ],
)
def test_the_scripted_events_are_of_the_sdks_types(api, events):
    types = {m.model_fields["type"].annotation.__args__[0]: m for m in models(named(api.root))}
    for each in (each for each in events if isinstance(each, dict)):
        assert not types[each["type"]].model_validate(each).model_extra


# What both APIs with requests do alike


@each_api
@each_form
async def test_each_response_is_timed_from_its_request(sockets, clock, telemetry, api, is_async):
    sockets.queue(HEAR, *answer(api), HEAR, *answer(api, "r2"))
    async with connected(sockets, api, is_async) as connection:
        for name in ("first", "second"):
            clock.now += 60
            assert telemetry.open_streams() == {}
            with telemetry.tracer.start_as_current_span(name):
                await ask(connection, api)
            await read(connection, 4)

    assert summary(telemetry) == [("request", 0.75, "complete")] * 2
    (parent,) = [span for span in telemetry.spans if span.name == "second"]
    span = telemetry.streams[1]
    assert span.parent.span_id == parent.context.span_id
    assert span.name == ("chat gpt-5" if api is Responses else "chat gpt-realtime")
    assert event(span, FIRST_TOKEN).attributes["kind"] == ("text" if api is Responses else "audio")
    assert figures(span, "longest_gap", "stalls", "app_time") == (0.125, 0, 0)
    assert figures(span, "wait.provider", "wait.program", "wait.sdk") == (0.75, 0, None)
    assert span.attributes.items() >= {
        ("gen_ai.response.id", "r2"),
        ("gen_ai.provider.name", "openai"),
        ("gen_ai.usage.input_tokens", 11),
        ("gen_ai.usage.output_tokens", 7),
        ("gen_ai.usage.cache_read.input_tokens", 4),
        ("server.address", "127.0.0.1"),
        ("server.port", sockets.port),
    }
    assert "secret" not in span.to_json()
    assert AUDIO[:16] not in span.to_json()


@each_api
async def test_a_slow_reader_is_not_the_providers_fault(sockets, clock, telemetry, api):
    sockets.queue(HEAR, *answer(api))
    async with connected(sockets, api) as connection:
        await ask(connection, api)
        for _ in range(4):
            clock.now += 5
            assert telemetry.open_streams() == {"paused": 1}
            await read(connection, 1)

    found = figures(telemetry.span, "wait.provider", "wait.program", "app_time", "stalls")
    assert found == (0.75, 10, 20, 0)


@each_api
@each_form
@pytest.mark.parametrize(
    ("last", "outcome", "error"),
    [
        (DROP, "error", "websockets.exceptions.ConnectionClosedError"),
        (CLOSE, "truncated", "truncated"),
        ("failed", "error", "server_error"),
    ],
    ids=["dropped", "closed", "failed"],
)
async def test_a_server_that_stops_in_mid_response(
    sockets, telemetry, instrumentor, api, is_async, last, outcome, error
):
    async def run():
        sockets.queue(HEAR, api.created(), api.output(), api.failed() if last == "failed" else last)
        seen = []
        async with connected(sockets, api, is_async) as connection:
            await ask(connection, api)
            try:
                for _ in range(3):
                    seen += await read(connection, 1)
            except Exception as raised:
                seen.append((type(raised), str(raised)))
        return seen, type(connection), type(connection._connection), sockets.heard.pop()

    watched = await run()
    instrumentor.uninstrument()

    assert watched == await run()
    assert figures(telemetry.span, "outcome") == (outcome,)
    assert telemetry.span.attributes["error.type"] == error
    assert event(telemetry.span, FIRST_TOKEN)


@each_api
@each_form
async def test_a_program_that_leaves_by_an_exception(sockets, telemetry, api, is_async):
    sockets.queue(HEAR, api.created(), api.output())
    with pytest.raises(ValueError):
        async with connected(sockets, api, is_async) as connection:
            await ask(connection, api)
            await read(connection, 2)
            raise ValueError

    assert figures(telemetry.span, "outcome") == ("closed",)


async def test_a_cancelled_read_ends_nothing_and_a_cancelled_task_does(sockets, telemetry):
    sockets.queue(HEAR, HEAR, *answer(Realtime), HEAR)
    has_asked_again = asyncio.Event()

    async def talk():
        async with connected(sockets, Realtime, True) as connection:
            await ask(connection, Realtime)
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(connection.recv(), 0.01)
            await connection.input_audio_buffer.append(audio=AUDIO)
            await read(connection, 4)
            await ask(connection, Realtime)
            has_asked_again.set()
            await connection.recv()

    task = asyncio.create_task(talk())
    await has_asked_again.wait()
    assert telemetry.open_streams() == {"waiting": 1}
    task.cancel()
    await asyncio.wait([task])

    assert [outcome for *_, outcome in summary(telemetry)] == ["complete", "cancelled"]


async def test_a_request_that_cannot_be_sent_is_an_error(sockets, telemetry):
    sockets.queue(DROP)
    async with connected(sockets, Realtime) as connection:
        connection._connection.recv_events_thread.join()
        with pytest.raises(Exception, match="no close frame"):
            await ask(connection, Realtime)

    assert summary(telemetry) == [("request", None, "error")]


@each_form
async def test_a_socket_that_the_sdk_connects_again_is_watched(sockets, telemetry, is_async):
    sockets.queue(HEAR, Realtime.created(), DROP)
    sockets.queue(Realtime.speech_started, HEAR, *answer(Realtime), CLOSE)
    options = {"on_reconnecting": lambda _: None, "initial_delay": 0.001, "max_retries": 1}
    async with connected(sockets, Realtime, is_async, **options) as connection:
        events = aiter(connection) if is_async else iter(connection)
        for number in (2, 4):
            await ask(connection, Realtime)
            for _ in range(number):
                await anext(events) if is_async else next(events)

    assert [outcome for *_, outcome in summary(telemetry)] == ["error", "complete"]


@each_api
def test_a_request_that_the_sdk_holds_back_is_timed_from_when_it_leaves(
    sockets, clock, telemetry, api
):
    sockets.queue(HEAR, *answer(api))
    connecting = manager(sockets, api)
    connecting.send({"type": "response.create"})
    clock.now += 60
    with connecting as connection:
        for _ in range(4):
            connection.recv()

    assert summary(telemetry) == [("request", 0.75, "complete")]


def test_one_thread_asks_while_another_reads_on_the_real_clock(sockets, telemetry):
    warm_up = [Realtime.created("r0"), Realtime.output("r0"), Realtime.done("r0")]
    sockets.queue(*warm_up, HEAR, Pause(0.5), *answer(Realtime), CLOSE)
    with manager(sockets, Realtime) as connection:
        for _ in warm_up:
            connection.recv()
        reader = threading.Thread(target=list, args=(connection,))
        reader.start()
        reader.join(1.0)
        connection.response.create()
        reader.join()

    wait, provider = figures(telemetry.streams[1], "time_to_first_token", "wait.provider")
    assert 0.5 <= provider <= wait
    with tolerance():
        assert wait < 1.5


def test_a_request_that_is_queued_before_connecting(sockets, clock, telemetry):
    sockets.queue(HEAR, *answer(Responses), CLOSE)
    connecting = manager(sockets, Responses)
    connecting.send({"type": "response.create", "model": "gpt-5"})
    with connecting as connection:
        assert len(list(connection)) == 4

    assert summary(telemetry) == [("request", 0.75, "complete")]


@each_api
async def test_no_span_where_suppressed_or_uninstrumented(sockets, telemetry, instrumentor, api):
    sockets.queue(*[HEAR, *answer(api)] * 3)
    async with connected(sockets, api) as connection:
        with suppress_instrumentation():
            await ask(connection, api)
        await read(connection, 4)
        await ask(connection, api)
        instrumentor.uninstrument()
        await read(connection, 4)
        await ask(connection, api)
        await read(connection, 4)

    assert [outcome for *_, outcome in summary(telemetry)] == ["complete"]


@each_api
async def test_messages_of_no_known_shape_pass(sockets, clock, telemetry, api):
    odd = ["", "[", "[1]", "null", {"type": 3}, {"type": "error", "error": 5, "status": 400}]
    odd += [{"type": "response.new", "response": [], "response_id": {}, "stream_id": []}]
    await play(sockets, api, *odd, ASK, *answer(api))

    assert summary(telemetry) == [("request", 0.75, "complete")]


@pytest.mark.faults
async def test_a_fault_of_ours_is_one_warning(sockets, telemetry, monkeypatch, warnings_logged):
    monkeypatch.setattr("firsttoken.dialects.openai_realtime.read_realtime_event", None)
    await play(sockets, Realtime, ASK, *answer(Realtime), ASK, *answer(Realtime))

    assert len(warnings_logged) == 1
    assert figures(telemetry.span, "time_to_first_token") == (None,)
    assert telemetry.open_streams() == {}


@each_api
async def test_another_tools_span_of_the_whole_session(sockets, clock, telemetry, api):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt"}
    with telemetry.tracer.start_as_current_span("session", attributes=attributes):
        await play(sockets, api, ASK, *answer(api), ASK, *answer(api, "r2"))

    assert summary(telemetry) == [("request", 0.75, "complete")] * 2


async def test_a_response_counts_in_a_turn(sockets, clock, telemetry):
    sockets.queue(1, Realtime.speech_stopped, *answer(Realtime))
    async with connected(sockets, Realtime) as connection:
        await read(connection, 1)
        with firsttoken.start_turn("call", **telemetry.providers):
            await read(connection, 4)
            firsttoken.record_first_word()

    (turn,) = [span for span in telemetry.spans if span.name == "turn call"]
    found = figures(turn, "turn.calls", "turn.wait.first_token", "turn.time_to_first_word")
    assert found == (1, 0.75, 0.875)


@pytest.mark.parametrize("api", [Responses, Realtime, Live])
def test_a_long_session_holds_no_more_than_a_short_one(sockets, instrument, api):
    counted = Telemetry(sampler=ALWAYS_OFF)
    instrument("OpenAIInstrumentor", **counted.providers)

    def exchange(n):
        if api is Live:
            return [Live.user(n * 9000, n * 9000 + 1), Live.model(n * 9000 + 3000, n * 9000 + 3001)]
        return [api.created(f"r{n}"), api.output(f"r{n}"), api.done(f"r{n}")]

    def held_after(exchanges):
        for n in exchanges:
            connection.send_raw(
                json.dumps(COMMENTARY[0] if api is Live else {"type": "response.create"})
            )
            for _ in exchange(n):
                connection.recv_bytes()
        return held_by_us()

    sockets.queue(*(step for n in range(330) for step in (HEAR, *exchange(n))))
    with manager(sockets, api) as connection:
        tracemalloc.start()
        try:
            short, long = held_after(range(30)), held_after(range(30, 330))
        finally:
            tracemalloc.stop()

    assert sum(point.value for point in counted.points("firsttoken.streams")) == 330
    assert long - short < 300 * 8  # Less than one pointer for each response


# Responses


async def test_lanes_are_told_apart(sockets, clock, telemetry):
    created, output, done = Responses.created, Responses.output, Responses.done
    await play(
        *(sockets, Responses, [{"stream_id": "a"}], [{"stream_id": "b"}]),
        *(created("b", "b"), created("a", "a"), 1, output("b", "b"), 2, output("a", "a")),
        *(done("a", "a"), done("b", "b")),
    )

    assert summary(telemetry) == [("request", 3, "complete"), ("request", 1, "complete")]
    assert [span.attributes["gen_ai.response.id"] for span in telemetry.streams] == ["a", "b"]


R = Responses
WHOLE = ("request", 0.75, "complete")
REFUSED = ("request", None, "error")
BROKEN = ("request", 0.75, "error")
WARM_UP = [{"generate": False}]
BEGUN = [ASK, *answer(R, "r0")[:4]]
APPEND = [{"type": "content_part_buffer.append", "buffer_id": "b", "data": AUDIO}]
REFERENCE = {"type": "content_part_buffer_reference", "buffer_id": "b"}
WITH_BUFFER = [{"input": [{"role": "user", "content": [REFERENCE]}]}]
STEER = [{"type": "response.steer", "previous_response_id": "r0", "input": "secret"}]
TOOL_CALL = {"type": "function_call", "call_id": "c", "name": "look", "arguments": "{}"}
CALLS_TOOL = {**R.done("r0"), "response": {**R.done("r0")["response"], "output": [TOOL_CALL]}}
INJECT = [{"type": "response.inject", "response_id": "r0", "input": []}]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        pytest.param(
            [WARM_UP, ASK, R.created("r0"), R.done("r0"), *answer(R)],
            [WHOLE],
            id="a warm-up",
        ),
        pytest.param(
            [[{"prompt_cache_options": {"prewarm": True}}], R.created("r0"), R.done("r0")],
            [],
            id="a warm-up of the prompt cache",
        ),
        pytest.param(
            [ASK, R.error("previous_response_not_found"), ASK, *answer(R)],
            [REFUSED, WHOLE],
            id="a refusal",
        ),
        pytest.param(
            [ASK, *answer(R)[:4], ASK, R.error("invalid"), R.done()],
            [REFUSED, WHOLE],
            id="a refusal during another response",
        ),
        pytest.param(
            [ASK, R.error("buffer_not_found"), *answer(R)], [WHOLE], id="another command's error"
        ),
        pytest.param(
            [ASK, R.created("r0"), R.error("down", 500), ASK, R.failed("r0"), *answer(R)],
            [REFUSED, WHOLE],
            id="a failure that is told twice",
        ),
        pytest.param(
            [ASK, *answer(R), *answer(R, "r2")],
            [WHOLE, ("unknown", None, "complete")],
            id="a successor that nobody asked for",
        ),
        pytest.param(
            [*BEGUN, STEER, R.steer("accepted"), R.done("r0"), ASK, *answer(R), *answer(R, "r2")],
            [WHOLE, ("unknown", None, "complete"), ("request", 1.625, "complete")],
            id="a request behind a steer's successor",
        ),
        pytest.param(
            [*BEGUN, STEER, R.steer("accepted"), R.done("r0"), ASK, R.steer("pending"), *answer(R)],
            [WHOLE, WHOLE],
            id="a steer that waits for a request",
        ),
        pytest.param(
            [*BEGUN, STEER, R.steer("accepted"), R.done("r0"), ASK, R.steer("failed"), *answer(R)],
            [WHOLE, WHOLE],
            id="a steer that fails",
        ),
        pytest.param(
            [*BEGUN, STEER, R.steer("accepted"), CALLS_TOOL, ASK, *answer(R)],
            [WHOLE, WHOLE],
            id="a steer that joins a tool's result",
        ),
        pytest.param(
            [*BEGUN, STEER, R.done("r0"), ASK, R.error("invalid", param="input"), *answer(R)],
            [WHOLE, WHOLE],
            id="a steer that is refused",
        ),
        pytest.param(
            [*BEGUN, INJECT, R.done("r0"), ASK, R.too_late, R.error("no"), 9, ASK, *answer(R)],
            [WHOLE, REFUSED, WHOLE],
            id="input that is injected too late",
        ),
        pytest.param(
            [APPEND, WITH_BUFFER, R.appended, 9, R.error("buffer_not_found"), ASK, *answer(R)],
            [REFUSED, WHOLE],
            id="a request for a buffer that is gone",
        ),
        pytest.param(
            [APPEND, WITH_BUFFER, R.error("invalid"), *answer(R)],
            [WHOLE],
            id="an earlier command that is refused",
        ),
        pytest.param(
            [ASK, APPEND, R.error("invalid", param="data"), *answer(R)],
            [WHOLE],
            id="a later command that is refused",
        ),
        pytest.param(
            [*BEGUN, ASK, R.error("rate_limit_exceeded", 429), R.output(), R.done("r0")],
            [REFUSED, WHOLE],
            id="a rate limit during another response",
        ),
        pytest.param(
            [*BEGUN, ASK, R.error("blocked", misalignment={"error_type": "other"}), *answer(R)],
            [BROKEN, WHOLE],
            id="a response that is blocked",
        ),
        pytest.param(
            [*BEGUN, R.error("invalid"), ASK, *answer(R)],
            [BROKEN, WHOLE],
            id="an error that turns out to have ended it",
        ),
        pytest.param(
            [*BEGUN, R.error("invalid"), R.done("r0")],
            [WHOLE],
            id="an error that turns out not to have",
        ),
        pytest.param(
            [*BEGUN, R.error("websocket_connection_limit_reached")],
            [BROKEN],
            id="an error before the close",
        ),
        pytest.param(
            [*BEGUN, ASK, *answer(R)],
            [("request", 0.75, "truncated"), WHOLE],
            id="a response without a last event",
        ),
        pytest.param(
            [*BEGUN, R.error("down", 500), ASK, R.output(), R.failed("r0"), *answer(R)],
            [BROKEN, WHOLE],
            id="output after a failure",
        ),
        pytest.param(
            [WARM_UP, ASK, R.created("r0"), R.error("down", 500), R.failed("r0"), *answer(R)],
            [WHOLE],
            id="a warm-up's failure that is told twice",
        ),
    ],
)
async def test_responses_are_matched_to_requests(sockets, clock, telemetry, script, expected):
    await play(sockets, Responses, *script)

    assert summary(telemetry) == expected


async def test_more_requests_than_are_kept_stay_in_order(sockets, clock, telemetry):
    requests = [[{"model": f"r{n}"}] for n in range(260)]
    events = [make(f"r{n}") for n in range(260) for make in (R.created, R.done)]
    await play(sockets, R, *requests, *events)

    found = [(s.name, s.attributes.get("gen_ai.response.id")) for s in telemetry.streams]
    assert found == [(f"chat r{n}", f"r{n}" if n >= 4 else None) for n in range(260)]


def accepted(n):
    return {**R.steer("accepted"), "steer": {"id": f"s{n}", "previous_response_id": "r0"}}


@pytest.mark.parametrize(
    "exchange",
    [
        lambda n: [[{"stream_id": f"{n}"}], R.created(f"r{n}", f"{n}"), R.done(f"r{n}", f"{n}")],
        lambda n: [[{"stream_id": f"{n}", "generate": False}]],
        lambda n: [WARM_UP],
        lambda n: [STEER, accepted(n)],
    ],
    ids=["a lane for each", "lanes with no answer", "requests with no answer", "steers"],
)
def test_what_is_kept_of_lanes_is_bounded(sockets, instrument, exchange):
    def held_after(script):
        play_clients_part(connection, script)
        return held_by_us()

    instrument("OpenAIInstrumentor", **Telemetry(sampler=ALWAYS_OFF).providers)
    parts = [[s for n in range(at, at + 600) for s in exchange(n)] for at in (1000, 2000)]
    parts[0][:0] = [ASK, R.created("r0")]
    sockets.queue(*servers_part(parts[0] + parts[1]))
    with manager(sockets, R) as connection:
        tracemalloc.start()
        try:
            short, long = map(held_after, parts)
        finally:
            tracemalloc.stop()

    assert long - short < 600 * 16


async def test_a_response_ends_at_the_error_that_turns_out_to_be_its_own(sockets, clock, telemetry):
    await play(sockets, Responses, *BEGUN, 0.25, R.error("invalid"), ASK, 60, R.created())

    span = telemetry.streams[0]
    assert (span.end_time - span.start_time, span.attributes["error.type"]) == (1e9, "invalid")
    assert figures(span, "longest_gap", "stalls") == (0.25, 0)


@each_form
async def test_the_lanes_of_the_sdks_session(sockets, telemetry, is_async):
    helpers = pytest.importorskip("openai.lib.responses_websocket")
    kind = getattr(helpers, "Async" * is_async + "ResponsesWebSocketSession")
    events = [make(key, key) for make in (R.created, R.output, R.done) for key in "ba"]
    sockets.queue(HEAR, HEAR, *events)
    async with connected(sockets, R, is_async) as connection, contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context if is_async else stack.enter_context
        limits = helpers.ResponsesWebSocketLimits(*[10_000] * 5)
        session = await settled(enter(kind(connection, limits=limits)))
        lanes = {key: session.lane(key) for key in "ab"}
        for key, lane in lanes.items():
            await settled(lane.send({"type": "response.create", "model": key}))
        assert [(await settled(lanes[key].get_final_response())).id for key in "ab"] == ["a", "b"]

    found = [(s.name, s.attributes["gen_ai.response.id"]) for s in telemetry.streams]
    assert found == [("chat b", "b"), ("chat a", "a")]
    assert [outcome for *_, outcome in summary(telemetry)] == ["complete"] * 2


# Realtime

T = Realtime
SPEECH = [3, T.speech_started, 4, T.speech_stopped]
SPOKEN = ("speech_end", 0.75, "complete")
UNKNOWN = ("unknown", None, "complete")
INTERRUPTED = T.done(status="cancelled", reason="turn_detected")
BY_HAND = T.session(create_response=False)
BUSY = T.error("conversation_already_has_active_response")
TRANSCRIPT = T.output(name="output_audio_transcript")
OUT_OF_BAND = [{"response": {"conversation": "none"}}]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        pytest.param([*SPEECH, *answer(T)] * 2, [SPOKEN] * 2, id="speech"),
        pytest.param([*SPEECH, *SPEECH, *answer(T)], [SPOKEN], id="speech that goes on"),
        pytest.param(SPEECH, [], id="speech without an answer"),
        pytest.param([*SPEECH, *answer(T), *answer(T)], [SPOKEN, UNKNOWN], id="no known start"),
        pytest.param(
            [
                T.session(create_response=False),
                *SPEECH,
                5,
                T.session(create_response=False),
                ASK,
                *answer(T),
            ],
            [WHOLE],
            id="the program answers speech itself",
        ),
        pytest.param(
            [*SPEECH, *answer(T)[:4], T.speech_started, INTERRUPTED, *SPEECH[2:], *answer(T)],
            [("speech_end", 0.75, "cancelled"), SPOKEN],
            id="an interruption",
        ),
        pytest.param(
            [OUT_OF_BAND, *SPEECH, *answer(T), T.created("r2", None), T.output("r2"), T.done("r2")],
            [SPOKEN, ("request", 7.875, "complete")],
            id="a response out of band",
        ),
        pytest.param(
            [
                *SPEECH,
                ASK,
                T.created(),
                T.error("conversation_already_has_active_response"),
                0.75,
                T.output(),
                T.done(),
            ],
            [REFUSED, SPOKEN],
            id="a request while the server answers speech",
        ),
        pytest.param(
            [[{"event_id": "mine"}], T.error("invalid", event_id="mine"), ASK, *answer(T)],
            [REFUSED, WHOLE],
            id="a refusal that names its request",
        ),
        pytest.param(
            [ASK, 9, T.error("invalid"), ASK, *answer(T)],
            [REFUSED, WHOLE],
            id="a refusal that names nothing",
        ),
        pytest.param(
            [ASK, T.error("response_cancel_not_active"), *answer(T)],
            [WHOLE],
            id="another event's error",
        ),
        pytest.param(
            [
                ASK,
                T.created(),
                0.5,
                T.output(name="output_audio_transcript"),
                0.25,
                T.output(),
                T.done(),
            ],
            [WHOLE],
            id="a transcript ahead of its audio",
        ),
    ],
)
async def test_what_a_realtime_response_is_timed_from(sockets, clock, telemetry, script, expected):
    await play(sockets, Realtime, *script)

    assert summary(telemetry) == expected


async def test_a_response_without_a_start_keeps_its_usage_and_has_no_wait(sockets, telemetry):
    await play(sockets, Realtime, *answer(T))

    assert event(telemetry.span, COMPLETE).attributes["total_tokens"] == 7
    assert not [name for name in telemetry.span.attributes if ".wait." in name or "first_" in name]
    assert telemetry.samples("firsttoken.time_to_first_token") == 0


async def test_speech_that_ended_while_the_program_was_away(sockets, clock, telemetry):
    sockets.queue(T.speech_stopped, *answer(T), *SPEECH, *answer(T))
    async with connected(sockets, Realtime) as connection:
        clock.now += 5
        await read(connection, 7)
        clock.now += 2
        assert telemetry.open_streams() == {}
        await read(connection, 4)

    assert summary(telemetry) == [UNKNOWN, ("speech_end", 2.75, "complete")]
    span = telemetry.streams[1]
    assert figures(span, "wait.provider", "wait.program") == (0.75, 2)
    assert span.end_time - span.start_time == 2.875e9


def test_the_beta_of_realtime(sockets, clock, telemetry):
    sockets.queue(HEAR, T.created(), 0.75, T.output(name="audio"), T.done(), CLOSE)
    base = f"ws://127.0.0.1:{sockets.port}"
    with openai_client(sockets.url, websocket_base_url=base).beta.realtime.connect(model="m") as c:
        c.response.create()
        assert len(list(c)) == 3

    assert summary(telemetry) == [WHOLE]


# Live

L = Live
QUIET = [1.5, L.audio, 1.5, L.audio]
QUESTION = [L.user(0, 600), L.user(600, 1000)]
REPLY = [1, L.audio, L.model(1750, 2000), 0.25, L.model(2000, 3000)]
COMMENTARY = [{"type": "session.commentary.append", "content": "secret", "delegation_id": None}]
BACK_END = [L.back_end(R.created()), 0.75, L.back_end(R.output()), L.back_end(R.done())]
MINE = [{"event_id": "mine"}]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        pytest.param([*QUIET, *QUESTION, *QUIET], [], id="audio without words"),
        pytest.param([*QUESTION, *REPLY, *QUIET], [SPOKEN], id="an answer"),
        pytest.param([*REPLY, *QUIET], [UNKNOWN], id="a greeting"),
        pytest.param([*QUESTION, *REPLY], [("speech_end", 0.75, "closed")], id="a hang-up"),
        pytest.param([L.user(0, 1900), *REPLY, *QUIET], [UNKNOWN], id="both at once"),
        pytest.param(
            [*QUESTION, *REPLY, L.user(1000, 1500), *QUIET], [UNKNOWN], id="a late transcript"
        ),
        pytest.param(
            [*QUESTION, *REPLY, L.user(2500, 4000), L.model(4750, 5000), *QUIET],
            [("speech_end", 0.75, "cancelled"), SPOKEN],
            id="an interruption",
        ),
        pytest.param(
            [*QUESTION, *REPLY, L.user(2900, 3100), L.model(3000, 4000), *QUIET],
            [SPOKEN],
            id="a word of agreement",
        ),
        pytest.param(
            [*QUESTION, *REPLY, *QUIET, COMMENTARY, 0.75, L.model(9000, 9500), *QUIET],
            [SPOKEN, WHOLE],
            id="commentary",
        ),
        pytest.param([ASK, *BACK_END], [WHOLE], id="the back end"),
        pytest.param([L.delegated(), *BACK_END], [UNKNOWN], id="the model asks the back end"),
        pytest.param([ASK, L.delegated(), *BACK_END], [UNKNOWN], id="either may have asked"),
        pytest.param([MINE, L.delegated("mine"), *BACK_END], [WHOLE], id="a named delegation"),
        pytest.param([MINE, L.error("mine"), *BACK_END], [REFUSED, UNKNOWN], id="a refusal"),
        pytest.param(
            [ASK, 9, L.error(), ASK, *BACK_END], [REFUSED, WHOLE], id="a refusal that names nothing"
        ),
        pytest.param(
            [MINE, L.error("other"), L.error(), *BACK_END], [WHOLE], id="other events' errors"
        ),
    ],
)
async def test_what_a_live_response_is_timed_from(sockets, clock, telemetry, script, expected):
    await play(sockets, Live, L.started, *script)

    assert summary(telemetry) == expected


@each_form
async def test_a_live_response_ends_with_its_last_words(sockets, clock, telemetry, is_async):
    sockets.queue(L.started, *QUESTION, *REPLY, *QUIET)
    async with connected(sockets, Live, is_async) as connection:
        await read(connection, 8)
        assert telemetry.open_streams() == {}

    span = telemetry.span
    assert (span.name, span.end_time - span.start_time) == ("chat gpt-live-1", 1e9)
    assert event(span, FIRST_TOKEN).attributes["kind"] == "audio"
    assert figures(span, "longest_gap", "stalls", "app_time") == (0.25, 0, 0)


async def test_a_live_socket_that_drops(sockets, clock, telemetry):
    sockets.queue(*QUESTION, *REPLY, DROP)
    async with connected(sockets, Live) as connection:
        with pytest.raises(Exception, match="no close frame"):
            await read(connection, 6)

    assert summary(telemetry) == [("speech_end", 0.75, "error")]


@pytest.mark.parametrize(
    ("reason", "outcome", "error"),
    [
        ("close_requested", "closed", None),
        ("remote_hangup", "cancelled", None),
        ("content", "complete", None),
        ("expired", "truncated", "truncated"),
        ("connection_lost", "error", "connection_lost"),
    ],
)
async def test_a_live_session_that_ends_in_mid_response(
    sockets, clock, telemetry, reason, outcome, error
):
    await play(sockets, Live, *QUESTION, *REPLY, ASK, BACK_END[0], ASK, L.closed(reason))

    endings = [
        (*figures(span, "outcome"), span.attributes.get("error.type")) for span in telemetry.spans
    ]
    assert endings == [(outcome, error)] * 3


@pytest.mark.parametrize(("api", "error"), [(Realtime, T.error("invalid")), (Live, L.error())])
async def test_a_refusal_that_shows_only_later_ends_when_it_came(
    sockets, clock, telemetry, api, error
):
    await play(sockets, api, ASK, 2, error, 60, {"type": "rate_limits.updated"})

    span = telemetry.span
    assert span.end_time - span.start_time == 2e9
    assert figures(span, "outcome", "wait.provider", "wait.program") == ("error", 2, 0)


async def test_a_back_end_that_the_session_has_not_named(sockets, telemetry):
    await play(sockets, Live, L.started, ASK, *BACK_END)

    assert telemetry.span.name == "chat gpt-5-2026"


async def test_the_time_that_a_span_takes_to_start_stays_in_the_wait(
    sockets, clock, telemetry, monkeypatch
):
    def slow_read_request(*arguments):
        clock.now += 1
        return read_request(*arguments)

    monkeypatch.setattr("firsttoken.streams.sockets.read_request", slow_read_request)
    await play(sockets, Realtime, *SPEECH, *answer(T))

    assert summary(telemetry) == [("speech_end", 1.75, "complete")]


async def test_commentary_belongs_to_the_code_that_sent_it(sockets, telemetry):
    sockets.queue(HEAR, L.model(0, 1))
    async with connected(sockets, Live) as connection:
        with telemetry.tracer.start_as_current_span("sender") as sender:
            connection.send(COMMENTARY[0])
        events = firsttoken.observe(connection, repr, **telemetry.providers)
        next(events)

    assert telemetry.streams == [telemetry.span]
    assert telemetry.span.parent == sender.get_span_context()
