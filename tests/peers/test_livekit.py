"""LiveKit Agents has a span for each model call, and in a session records the standard metrics."""

import asyncio

import pytest
from opentelemetry import metrics

from tests.contract.driver import API_KEY
from tests.peers.packages import require
from tests.support.script import MODEL, Finish, Opening, Usage, words
from tests.support.server import Gate, refusal
from tests.support.telemetry import outcome, until
from tests.support.wires import ChatWire

pytestmark = pytest.mark.only_in("peer-agents")
DURATION, USAGE = "gen_ai.client.operation.duration", "gen_ai.client.token.usage"
FIRST_CHUNK = "gen_ai.client.operation.time_to_first_chunk"


@pytest.fixture
def agents(telemetry, instrument, monkeypatch):
    require("livekit.plugins.openai")
    agents, own = require("livekit.agents"), require("livekit.agents.telemetry.otel_metrics")
    agents.telemetry.tracer.set_provider(telemetry.tracer_provider)
    # Its instruments wait for the global provider, which a process can set only once.
    meter = telemetry.meter_provider.get_meter(own._meter.name)
    for name, histogram in vars(own).copy().items():
        if isinstance(histogram, metrics.Histogram):
            monkeypatch.setattr(own, name, meter.create_histogram(histogram._name))
    instrument("OpenAIInstrumentor")
    return agents


def model_at(server):
    plugin = require("livekit.plugins.openai")
    model = plugin.LLM(model=MODEL, api_key=API_KEY, base_url=f"{server.url}/v1")
    model.prewarm = lambda **_: None  # Its request would take one of the scripted responses.
    return model


def session_with(agents, model):
    return agents.AgentSession(llm=model, vad=None, turn_handling={"turn_detection": "manual"})


async def in_session(agents, model):
    async with session_with(agents, model) as session:
        await session.start(agents.Agent(instructions="Be brief."), record=False)
        await session.run(user_input="Hello")


async def through_fallback_adapter(agents, model):
    await in_session(agents, agents.llm.FallbackAdapter([model]))


async def without_session(agents, model):
    options = agents.APIConnectOptions(retry_interval=0)
    await model.chat(chat_ctx=agents.ChatContext(), conn_options=options).collect()


def answer():
    return ChatWire.response(Opening(), *words(), Finish(Usage(input=11, output=7)))


@pytest.mark.parametrize("ask", [in_session, through_fallback_adapter, without_session])
async def test_one_span_and_one_sample(ask, agents, server, telemetry):
    server.queue(answer())
    await ask(agents, model_at(server))

    (span,) = telemetry.streams
    assert (span.name, outcome(span)) == ("llm_request", "complete")
    assert [s for s in telemetry.spans if "gen_ai.usage.output_tokens" in s.attributes] == [span]
    assert sum(point.sum for point in telemetry.points(USAGE)) == 18
    assert telemetry.samples(DURATION) == telemetry.samples(FIRST_CHUNK) == 1
    assert telemetry.samples("firsttoken.time_to_first_token") == 1


async def test_after_a_retry_its_span_is_that_of_the_answer(agents, server, telemetry):
    server.queue(refusal(500), answer())
    await in_session(agents, model_at(server))

    told = [(span.name, outcome(span)) for span in telemetry.streams]
    assert told == [(f"chat {MODEL}", "error"), ("llm_request", "complete")]
    assert telemetry.samples(DURATION) == 2


@pytest.mark.parametrize("count", [0, 2], ids=["before any output", "in the answer"])
async def test_an_interrupted_call_counts_once(count, agents, server, telemetry):
    server.queue(ChatWire.response(Opening(), *words(count), Gate()))
    async with session_with(agents, model_at(server)) as session:
        await session.start(agents.Agent(instructions="Be brief."), record=False)
        session.generate_reply(user_input="Hello")
        state = "flowing" if count else "waiting"
        await until(lambda: server.requests and telemetry.open_streams().get(state))
        await asyncio.wait_for(session.interrupt(), 10)

    (span,) = telemetry.streams
    assert (span.name, outcome(span)) == ("llm_request", "cancelled")
    assert (telemetry.samples(DURATION), telemetry.samples(FIRST_CHUNK)) == (1, bool(count))
