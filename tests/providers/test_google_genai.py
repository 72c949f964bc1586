import random
import time

import pytest

from tests.contract.drivers import google_genai
from tests.support.gemini_wire import GeminiWire
from tests.support.script import Finish, Text, Tool, Usage, answer
from tests.support.server import Gate, Response
from tests.support.telemetry import FIRST_TOKEN, event, outcome

pytestmark = [
    pytest.mark.also_in("genai-oldest"),
    pytest.mark.usefixtures("instrumented"),
    pytest.mark.drivers(only=lambda driver: driver.wire is GeminiWire),
]


def tool_turn():
    call = {"functionCall": {"name": "look_up", "args": {"city": "Oslo"}}}
    usage = {"promptTokenCount": 11, "candidatesTokenCount": 3}
    return Response([GeminiWire().chunk(call, usage=usage, finishReason="STOP")])


async def test_automatic_function_calling_is_one_span_for_each_request(driver, server, telemetry):
    def look_up(city: str) -> str:
        with telemetry.tracer.start_as_current_span("tool"):
            time.sleep(0.2)
        return f"rain in {city}"

    server.queue(tool_turn(), GeminiWire.response(*answer()))
    with telemetry.tracer.start_as_current_span("handler") as handler:
        reader = await driver.open(server, config={"tools": [look_up]})
    await reader.read_all()

    calling, answering = telemetry.streams
    (tool,) = [span for span in telemetry.spans if span.name == "tool"]
    assert b"rain in Oslo" in server.requests[1].body
    for span, kind, tokens in ((calling, "tool_call", 3), (answering, "text", 7)):
        assert (outcome(span), span.parent) == ("complete", handler.get_span_context())
        assert event(span, FIRST_TOKEN).attributes["kind"] == kind
        assert span.attributes["gen_ai.usage.output_tokens"] == tokens
    # The tool's time is in neither first token.
    assert event(calling, FIRST_TOKEN).timestamp <= tool.start_time
    assert tool.end_time <= answering.start_time


async def test_closing_in_the_second_turn_closes_only_that(driver, server, telemetry):
    def look_up(city: str) -> str:
        return city

    server.queue(tool_turn(), GeminiWire.response(Text("w0"), Gate()))
    reader = await driver.open(server, config={"tools": [look_up]})
    await reader.read_past("w0")
    await reader.close()

    assert [outcome(span) for span in telemetry.spans] == ["complete", "closed"]


async def test_a_tool_that_streams_has_a_call_of_its_own(driver, server, telemetry):
    def look_up(city: str) -> str:
        with telemetry.tracer.start_as_current_span("tool"):
            return str(len(list(google_genai.generate(False, server.url, model="inner")))) + city

    server.queue(tool_turn(), GeminiWire.response(*answer()))
    with telemetry.tracer.start_as_current_span("handler"):
        await driver.run(server, config={"tools": [look_up]})

    names = {span.context.span_id: span.name for span in telemetry.spans}
    assert sorted((s.name, names[s.parent.span_id], outcome(s)) for s in telemetry.streams) == [
        ("generate_content inner", "tool", "complete"),
        *[("generate_content test-model", "handler", "complete")] * 2,
    ]


async def test_a_stream_is_complete_only_when_every_candidate_is(driver, server, telemetry):
    await driver.run(server, Tool(), Finish(Usage()), config={"candidate_count": 2})

    assert telemetry.span.attributes["gen_ai.request.choice.count"] == 2
    assert outcome(telemetry.span) == "truncated"


@pytest.mark.drivers(only=lambda driver: "aiohttp" in driver.name)
async def test_the_retry_that_the_sdk_makes_unasked_is_counted(
    driver, server, telemetry, monkeypatch
):
    class HangsUp:
        @property
        def before_headers(self):
            raise ConnectionResetError

    monkeypatch.setattr(random, "randint", lambda *_: -1)  # The SDK would wait up to ten seconds.
    server.queue(HangsUp())
    await driver.run(server, *answer())

    assert len(server.requests) == 2
    assert telemetry.span.attributes["firsttoken.retries"] == 1
