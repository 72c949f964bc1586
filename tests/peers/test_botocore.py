"""Beside OpenTelemetry's own botocore instrumentor, which wraps the same method and the stream."""

import pytest

from tests.contract.drivers.bedrock import DRIVERS
from tests.support.script import answer
from tests.support.telemetry import COMPLETE, FIRST_TOKEN, event, outcome

pytestmark = pytest.mark.only_in("bedrock-oldest")
peer = pytest.importorskip("opentelemetry.instrumentation.botocore")


@pytest.fixture(params=["ours first", "theirs first"])
def both(request, instrument, telemetry):
    theirs = peer.BotocoreInstrumentor()
    steps = [
        (lambda: instrument("BedrockInstrumentor"), lambda ours: ours.uninstrument()),
        (lambda: theirs.instrument(**telemetry.providers), lambda _: theirs.uninstrument()),
    ]
    steps = steps if request.param == "ours first" else steps[::-1]
    made = [(undo, do()) for do, undo in steps]
    yield
    for undo, instrumentor in reversed(made):
        undo(instrumentor)


@pytest.mark.usefixtures("both")
@pytest.mark.parametrize("name", ["bedrock-converse", "bedrock-claude"])
async def test_its_span_is_adopted_and_its_metrics_are_not_repeated(name, server, telemetry):
    (driver,) = [driver for driver in DRIVERS if (driver.name, driver.sdk) == (name, "boto3")]
    chunks = await driver.run(server, *answer(), model="anthropic.claude-test")

    span = telemetry.span
    assert span.instrumentation_scope.name.startswith("opentelemetry.instrumentation.botocore")
    assert outcome(span) == "complete"
    assert event(span, FIRST_TOKEN).attributes["kind"] == "text"
    assert event(span, COMPLETE).attributes["total_chunks"] == len(chunks)
    assert telemetry.samples("firsttoken.time_to_first_token") == 1
    assert telemetry.samples("gen_ai.client.operation.duration") == 1
