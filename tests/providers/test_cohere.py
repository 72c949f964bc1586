import contextlib

import pytest

from tests.contract.driver import MESSAGES, PROMPT, Reader
from tests.contract.drivers.cohere import client
from tests.support.cohere_wire import CohereV1Wire, CohereWire
from tests.support.script import MODEL, Opening, Text, answer
from tests.support.server import Gate, refusal
from tests.support.telemetry import COMPLETE, event, outcome

pytestmark = [
    pytest.mark.also_in("cohere-oldest"),
    pytest.mark.drivers(only=lambda driver: driver.name == "cohere-v2"),
]


@contextlib.asynccontextmanager
async def raw_stream(driver, server):
    v2 = client(server.url, driver.is_async).v2
    manager = v2.with_raw_response.chat_stream(model=MODEL, messages=MESSAGES)
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context if driver.is_async else stack.enter_context
        response = await enter(manager) if driver.is_async else enter(manager)
        yield Reader(response.data, driver.is_async)


async def test_a_raw_response(driver, server, telemetry, instrumented):
    server.queue(CohereWire.response(*answer()))
    async with raw_stream(driver, server) as reader:
        chunks = await reader.read_all()

    assert outcome(telemetry.span) == "complete"
    assert event(telemetry.span, COMPLETE).attributes["total_chunks"] == len(chunks)


async def test_the_programs_exception_closes_a_raw_response(
    driver, server, telemetry, instrumented
):
    server.queue(CohereWire.response(Opening(), Text("w0"), Gate()))
    with pytest.raises(ZeroDivisionError):
        async with raw_stream(driver, server) as reader:
            await reader.read_past("w0")
            raise ZeroDivisionError

    assert outcome(telemetry.span) == "closed"


async def test_a_raw_response_that_is_refused(driver, server, telemetry, instrumented):
    server.queue(refusal(400))
    with pytest.raises(Exception, match="refused") as raised:
        async with raw_stream(driver, server):
            pass

    assert telemetry.span.attributes["error.type"].endswith(type(raised.value).__name__)


async def test_a_client_that_is_older_than_the_hooks(driver, server, telemetry, instrument):
    cohere = client(server.url, driver.is_async)
    instrument(driver.instrumentor)
    server.queue(CohereWire.response(*answer()))
    await Reader(cohere.chat_stream(model=MODEL, messages=MESSAGES), driver.is_async).read_all()

    assert outcome(telemetry.span) == "complete"


async def test_legacy_generation(driver, server, telemetry, instrumented):
    server.queue(CohereV1Wire.response(*answer()[1:]))
    stream = client(server.url, driver.is_async, "").generate_stream(model=MODEL, prompt=PROMPT)
    await Reader(stream, driver.is_async).read_all()

    assert (telemetry.span.name, outcome(telemetry.span)) == (
        f"text_completion {MODEL}",
        "complete",
    )


@pytest.mark.drivers(only=lambda driver: not driver.is_async)
def test_a_request_that_the_client_readdresses(driver, server, telemetry, instrumented):
    """As the SDK's clients for AWS and Oracle do."""

    def readdress(request):
        request.url = request.url.copy_with(port=server.server_port)

    cohere = client("http://127.0.0.1:1")
    cohere._client_wrapper.httpx_client.httpx_client.event_hooks["request"].append(readdress)
    server.queue(CohereWire.response(*answer()))
    list(cohere.chat_stream(model=MODEL, messages=MESSAGES))

    assert telemetry.span.attributes["server.port"] == server.server_port
