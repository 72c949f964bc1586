import importlib

import pytest

from tests.contract.driver import MESSAGES, PROMPT, Reader
from tests.contract.drivers.watsonx import client, inference
from tests.support.must_run import does_not_apply
from tests.support.script import MODEL, answer
from tests.support.server import refusal
from tests.support.telemetry import outcome
from tests.support.watsonx_wire import WatsonxGenerationWire
from tests.support.wires import ChatWire

pytestmark = [
    pytest.mark.also_in("watsonx-oldest"),
    pytest.mark.usefixtures("instrumented"),
    pytest.mark.drivers(only=lambda driver: driver.sdk == "ibm_watsonx_ai"),
]
chat = pytest.mark.drivers(only=lambda driver: driver.operation == "chat")


async def test_a_deployment(driver, server, telemetry):
    await driver.run(server, *answer(), deployment=True, model="deployment-1")

    assert "/deployments/deployment-1/" in server.requests[0].path
    assert telemetry.span.name == f"{driver.operation} deployment-1"
    assert telemetry.span.attributes["gen_ai.usage.output_tokens"] == 7


@chat
async def test_a_retry_inside_the_sdks_transport_is_counted(driver, server, telemetry):
    pytest.importorskip(
        "ibm_watsonx_ai._wrappers.httpx", reason=does_not_apply("no such retry yet")
    )
    server.queue(refusal(502))
    await driver.run(server, *answer(), own_transport=True)

    assert len(server.requests) == 2
    assert telemetry.span.attributes["firsttoken.retries"] == 1


@chat
async def test_the_gateway(driver, server, telemetry):
    gateway = importlib.import_module("ibm_watsonx_ai.gateway").Gateway(
        api_client=client(server.url)
    )
    server.queue(ChatWire.response(*answer()))
    arguments = {"model": MODEL, "messages": MESSAGES, "stream": True}
    completions = gateway.chat.completions
    stream = (
        await completions.acreate(**arguments)
        if driver.is_async
        else completions.create(**arguments)
    )
    await Reader(stream, driver.is_async).read_all()

    assert (telemetry.span.name, outcome(telemetry.span)) == (f"chat {MODEL}", "complete")


@pytest.mark.drivers(only=lambda driver: driver.operation != "chat" and not driver.is_async)
def test_raw_events_and_typed_parameters(driver, server, telemetry):
    schema = importlib.import_module("ibm_watsonx_ai.foundation_models.schema")
    server.queue(WatsonxGenerationWire.response(*answer()))
    parameters = schema.TextGenParameters(max_new_tokens=9, random_seed=4)
    list(inference(server.url).generate_text_stream(PROMPT, parameters, raw_response=True))

    expected = {"request.max_tokens": 9, "request.seed": 4, "usage.output_tokens": 7}
    assert {name: telemetry.span.attributes[f"gen_ai.{name}"] for name in expected} == expected
