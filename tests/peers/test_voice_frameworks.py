"""LiveKit Agents and Pipecat open OpenAI's sockets themselves, with aiohttp and `websockets`."""

import asyncio
import functools
import json
import threading
import time

import pytest
from opentelemetry import trace

from tests.contract.driver import API_KEY
from tests.peers.packages import require
from tests.peers.test_livekit import DURATION, FIRST_CHUNK, USAGE, agents, in_session  # noqa: F401
from tests.support.openai_events import Realtime, Responses, event
from tests.support.telemetry import FIRST_TOKEN, events, outcome, until

pytestmark = pytest.mark.only_in("peer-agents")
WAIT = 0.1
ITEM = {"id": "item", "type": "message", "role": "assistant", "status": "completed", "content": []}
PLACE = {"response_id": "r1", "item_id": "item", "output_index": 0, "content_index": 0}


def responses_answer(asked):
    lane = asked.get("stream_id")
    return [Responses.created(lane=lane), Responses.output(lane=lane), Responses.done(lane=lane)]


def realtime_answer(asked):
    created, done = Realtime.created(), Realtime.done()
    for each in (created, done):
        each["response"] |= {"metadata": asked.get("response", {}).get("metadata"), "output": []}
    return [
        created,
        event("response.output_item.added", **PLACE, item=ITEM),
        event("response.content_part.added", **PLACE, part={"type": "audio"}),
        {**Realtime.output(), "delta": "AAAA" * 320},
        event("response.output_item.done", **PLACE, item=ITEM),
        done,
    ]


def play_openai(socket):
    """Answers each request. Both frameworks wait for the server to confirm what they send."""
    is_realtime = "/realtime" in socket.request.path
    if is_realtime:
        socket.send(json.dumps(event("session.created", session={"type": "realtime"})))
    for asked in map(json.loads, socket):
        answer = []
        if asked["type"] == "session.update":
            answer = [event("session.updated", session={"type": "realtime"})]
        elif asked["type"] == "conversation.item.create":
            answer = [event("conversation.item.added", item=asked["item"], previous_item_id=None)]
        elif asked["type"] == "response.create":
            answer = (realtime_answer if is_realtime else responses_answer)(asked)
            time.sleep(WAIT)
        for each in answer:
            socket.send(json.dumps(each))
            time.sleep(WAIT if each["type"] == "response.created" else 0)


@pytest.fixture
def host(instrument):
    for name in ("OpenAIInstrumentor", "AiohttpInstrumentor", "WebsocketsInstrumentor"):
        instrument(name)
    with require("websockets.sync.server").serve(play_openai, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.socket.getsockname()[1]}"


def assert_told_once(telemetry, name):
    (span,) = telemetry.streams
    assert (span.name, outcome(span)) == (name, "complete")
    assert span.attributes["firsttoken.timed_from"] == "request"
    assert span.attributes["firsttoken.time_to_first_token"] >= 2 * WAIT
    # Back ends measure the wait from the span's start.
    assert events(span, FIRST_TOKEN)[0].timestamp - span.start_time >= 2 * WAIT * 1e9
    assert [s for s in telemetry.spans if "gen_ai.usage.output_tokens" in s.attributes] == [span]
    assert sum(point.sum for point in telemetry.points(USAGE)) == 18
    assert telemetry.samples(DURATION) == telemetry.samples(FIRST_CHUNK) == 1
    assert telemetry.samples("firsttoken.time_to_first_token") == 1


def livekit_model(kind, host, http):
    plugin = require("livekit.plugins.openai")
    options = {"model": "m", "api_key": API_KEY, "base_url": f"http://{host}/v1"}
    if kind == "realtime":
        return plugin.realtime.RealtimeModel(**options, http_session=http)
    model = plugin.responses.LLM(**options)
    model._ws._session = http  # Inside a job, LiveKit supplies this.
    return model


@pytest.mark.parametrize(
    ("kind", "name"), [("responses", "llm_request"), ("realtime", "realtime_inference")]
)
async def test_a_livekit_session_has_one_span_for_a_response(kind, name, agents, host, telemetry):  # noqa: F811
    async with require("aiohttp").ClientSession() as http:
        model = livekit_model(kind, host, http)
        await asyncio.wait_for(in_session(agents, model), 30)
        await model.aclose()

    assert_told_once(telemetry, name)


async def test_livekits_realtime_model_without_a_session(agents, host, telemetry):  # noqa: F811
    async with require("aiohttp").ClientSession() as http:
        session = livekit_model("realtime", host, http).session()
        generation = await session.generate_reply()
        frames = [f async for each in generation.message_stream async for f in each.audio_stream]
        await until(lambda: telemetry.streams)
        await session.aclose()

    assert len(frames) == 1
    assert_told_once(telemetry, "chat m")


async def test_a_livekit_session_that_does_not_trace(agents, host, telemetry):  # noqa: F811
    agents.telemetry.tracer.set_provider(trace.NoOpTracerProvider())
    async with require("aiohttp").ClientSession() as http:
        await asyncio.wait_for(in_session(agents, livekit_model("realtime", host, http)), 30)

    assert_told_once(telemetry, "chat m")


def pipecat_service(kind, host):
    if kind == "realtime":
        service = require("pipecat.services.openai.realtime.llm").OpenAIRealtimeLLMService
        options = {"base_url": f"ws://{host}/v1/realtime"}
    else:
        service = require("pipecat.services.openai.responses.llm").OpenAIResponsesLLMService
        options = {"ws_url": f"ws://{host}/v1/responses", "base_url": f"http://{host}/v1"}
    return service(api_key=API_KEY, settings=service.Settings(model="m"), **options)


async def ask_pipecat(kind, host, telemetry):
    """Gives the names of the frames that leave a pipeline."""
    frames, testing = require("pipecat.frames.frames"), require("pipecat.tests.utils")
    contexts = require("pipecat.processors.aggregators.llm_context")
    question = frames.LLMContextFrame(contexts.LLMContext([{"role": "user", "content": "Hello"}]))
    service = pipecat_service(kind, host)

    async def end_when_answered():
        await until(lambda: telemetry.streams)
        await service.push_frame(frames.EndWorkerFrame(), testing.FrameDirection.UPSTREAM)

    options = {"frames_to_send": [question], "send_end_frame": False, "start_timeout": 30}
    both = asyncio.gather(testing.run_test(service, **options), end_when_answered())
    (down, _), _ = await asyncio.wait_for(both, 60)
    return [type(frame).__name__ for frame in down]


@pytest.mark.parametrize(
    ("kind", "heard"), [("responses", "LLMTextFrame"), ("realtime", "TTSAudioRawFrame")]
)
async def test_pipecat(kind, heard, host, telemetry):
    assert heard in await ask_pipecat(kind, host, telemetry)
    assert_told_once(telemetry, "chat m")


async def test_pipecats_own_span_of_a_response_is_adopted(host, telemetry, monkeypatch):
    # It traces on the global provider, which a process can set only once.
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: telemetry.tracer_provider)
    testing = require("pipecat.tests.utils")
    tracing = functools.partial(testing.PipelineWorker, enable_tracing=True)
    monkeypatch.setattr(testing, "PipelineWorker", tracing)
    await ask_pipecat("responses", host, telemetry)

    assert_told_once(telemetry, "llm")
