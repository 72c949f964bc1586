import pytest

from tests.contract.driver import API_KEY, MESSAGES
from tests.contract.drivers.mistral import client, module, transports
from tests.support.chat_variants import MistralWire
from tests.support.must_run import does_not_apply
from tests.support.script import MODEL, Opening, Text, answer, sse
from tests.support.sdks import older_than
from tests.support.server import Gate
from tests.support.telemetry import FIRST_TOKEN, events, outcome

pytestmark = [
    pytest.mark.also_in("mistral-oldest"),
    pytest.mark.usefixtures("instrumented"),
    pytest.mark.drivers(only=lambda driver: driver.name == "mistral-chat"),
]
synchronous = pytest.mark.drivers(only=lambda driver: not driver.is_async)


async def test_leaving_a_with_block_closes_the_stream(driver, server, telemetry):
    reader = await driver.open(server, Opening(), Text("w0"), Gate())
    if driver.is_async:
        async with reader.stream:
            await reader.read_past("w0")
    else:
        with reader.stream:
            await reader.read_past("w0")

    assert outcome(telemetry.span) == "closed"


async def test_a_zero_that_the_sdk_fills_in_is_not_a_count(driver, server, telemetry):
    choice = {"index": 0, "delta": {}, "finish_reason": "stop"}
    last = MistralWire().chunk(choices=[choice], usage={"prompt_tokens": 4})
    try:
        await driver.run(server, Text("w0"), last)
    except ValueError:
        pytest.skip(does_not_apply("this release requires every count"))

    assert telemetry.span.attributes["gen_ai.usage.input_tokens"] == 4
    assert "gen_ai.usage.output_tokens" not in telemetry.span.attributes


async def test_done_without_a_finish_reason_is_complete(driver, server, telemetry):
    await driver.run(server, Text("w0"), sse("[DONE]"))

    assert outcome(telemetry.span) == "complete"


@synchronous
def test_an_agents_completion(driver, server, telemetry):
    server.queue(MistralWire.response(*answer()))
    list(client(server.url).agents.stream(agent_id="agent-1", messages=MESSAGES))

    assert (telemetry.span.name, outcome(telemetry.span)) == ("chat", "complete")


@synchronous
def test_the_azure_client(driver, server, telemetry):
    key, url = "api_key", "server_url"
    if older_than("mistralai", "1.12"):
        key, url = "azure_api_key", "azure_endpoint"
    azure = module(cloud="azure").MistralAzure(**{key: API_KEY, url: server.url}, **transports())
    server.queue(MistralWire.response(*answer()))
    list(azure.chat.stream(model=MODEL, messages=MESSAGES))

    assert telemetry.span.attributes["gen_ai.provider.name"] == "azure.ai.inference"
    assert outcome(telemetry.span) == "complete"


@pytest.mark.skipif(
    older_than("mistralai", "3"), reason=does_not_apply("this release has no such tracing")
)
async def test_the_sdks_own_span_is_adopted(driver, server, telemetry):
    mistral = client(server.url)
    tracing = pytest.importorskip("mistralai.extra.observability")
    tracing.set_tracer_provider(mistral, telemetry.tracer_provider)
    server.queue(MistralWire.response(*answer()))
    if driver.is_async:
        stream = await mistral.chat.stream_async(model=MODEL, messages=MESSAGES)
        assert [chunk async for chunk in stream]
    else:
        assert list(mistral.chat.stream(model=MODEL, messages=MESSAGES))

    (span,) = telemetry.spans
    assert span.instrumentation_scope.name != "firsttoken"
    assert (outcome(span), len(events(span, FIRST_TOKEN))) == ("complete", 1)
