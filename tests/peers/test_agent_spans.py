"""Agent libraries whose own LLM span is current while they call the SDK."""

import pytest
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON

from tests.peers.packages import require
from tests.support.script import MODEL, answer
from tests.support.sdks import openai_client
from tests.support.telemetry import FIRST_TOKEN, Telemetry, event, outcome
from tests.support.wires import ChatWire, ResponsesWire

pytestmark = pytest.mark.only_in("peer-agents")


async def run_pydantic_ai(server, providers):
    require("pydantic_ai.models.openai")
    from pydantic_ai import Agent
    from pydantic_ai.models.instrumented import InstrumentationSettings
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    server.queue(ChatWire.response(*answer()))
    provider = OpenAIProvider(openai_client=openai_client(server.url, is_async=True))
    agent = Agent(OpenAIChatModel(MODEL, provider=provider))
    agent.instrument = InstrumentationSettings(**providers) if providers else False
    async with agent.run_stream("hello") as result:
        assert await result.get_output() == "w0 w1 w2 "


async def test_pydantic_ais_span_is_adopted(server, telemetry, instrument):
    instrument("OpenAIInstrumentor")
    await run_pydantic_ai(server, telemetry.providers)
    (span,) = telemetry.streams
    assert {span.instrumentation_scope.name for span in telemetry.spans} == {"pydantic-ai"}
    assert (span.attributes["gen_ai.operation.name"], outcome(span)) == ("chat", "complete")
    assert event(span, FIRST_TOKEN)


@pytest.mark.parametrize("sampler", [ALWAYS_ON, ALWAYS_OFF], ids=["sampled", "unsampled"])
async def test_pydantic_ais_metrics_count_once(sampler, server, instrument):
    telemetry = Telemetry(sampler=sampler)
    instrument("OpenAIInstrumentor", **telemetry.providers)
    await run_pydantic_ai(server, telemetry.providers)
    await run_pydantic_ai(server, None)
    assert telemetry.samples("gen_ai.client.operation.duration") == 2
    assert telemetry.samples("gen_ai.client.operation.time_to_first_chunk") == 2
    assert telemetry.samples("gen_ai.client.token.usage") == 4


@pytest.mark.parametrize(
    ("kind", "wire"),
    [("OpenAIChatCompletionsModel", ChatWire), ("OpenAIResponsesModel", ResponsesWire)],
)
async def test_openinferences_span_for_the_agents_sdk(kind, wire, server, telemetry, instrument):
    agents = require("agents")
    peer = require("openinference.instrumentation.openai_agents").OpenAIAgentsInstrumentor()
    # This takes the place of the SDK's own exporter, which would send to OpenAI.
    peer.instrument(tracer_provider=telemetry.tracer_provider, exclusive_processor=True)
    instrument("OpenAIInstrumentor")
    server.queue(wire.response(*answer()))
    model = getattr(agents, kind)(MODEL, openai_client(server.url, is_async=True))
    try:
        result = agents.Runner.run_streamed(agents.Agent("agent", model=model), "hello")
        assert [item async for item in result.stream_events()]
    finally:
        peer.uninstrument()
    (span,) = telemetry.streams
    assert (span.attributes["openinference.span.kind"], outcome(span)) == ("LLM", "complete")
    assert event(span, FIRST_TOKEN)
    assert "firsttoken" not in {span.instrumentation_scope.name for span in telemetry.spans}
