"""Each model call is counted once, and only against the provider that was asked."""

import json

import pytest

from tests.contract.driver import MESSAGES
from tests.contract.drivers.litellm import deployment
from tests.support.must_run import need_sdk
from tests.support.script import MODEL, Finish, Opening, Text, Usage, answer
from tests.support.sdks import openai_client
from tests.support.server import ScriptedServer
from tests.support.telemetry import outcome, until
from tests.support.wires import ChatWire


@pytest.fixture
def guardrail(instrument):
    """A function that streams from a second model."""
    need_sdk("openai")
    instrument("OpenAIInstrumentor")
    with ScriptedServer() as server:
        server.queue(ChatWire.response(Opening(), Text("safe"), Finish(Usage(5, 1))))
        chat = openai_client(server.url).chat.completions
        yield lambda *_, **__: list(chat.create(model="guard", messages=[], stream=True))


def assert_each_has_its_span(telemetry):
    assert {
        span.attributes["gen_ai.request.model"]: (
            outcome(span),
            span.attributes["gen_ai.usage.output_tokens"],
            span.attributes["firsttoken.retries"],
        )
        for span in telemetry.streams
    } == {"guard": ("complete", 1, 0), MODEL: ("complete", 7, 0)}
    assert telemetry.samples("firsttoken.time_to_first_token") == 2


@pytest.mark.parametrize("event", ["request", "response"])
def test_a_stream_in_an_http_hook_of_openais_client(event, guardrail, server, telemetry):
    server.queue(ChatWire.response(*answer()))
    client = openai_client(server.url)
    client._client.event_hooks[event].append(guardrail)
    list(client.chat.completions.create(model=MODEL, messages=[], stream=True))

    assert_each_has_its_span(telemetry)


def test_a_stream_in_an_http_hook_of_ollamas_client(guardrail, server, telemetry, instrument):
    from tests.support.ollama_wire import OllamaChatWire

    client = need_sdk("ollama").Client(server.url, event_hooks={"request": [guardrail]})
    instrument("OllamaInstrumentor")
    server.queue(OllamaChatWire.response(*answer()))
    list(client.chat(MODEL, [], stream=True))

    assert_each_has_its_span(telemetry)


@pytest.mark.parametrize("place", ["http hook", "callback"])
def test_a_stream_inside_litellms_call(place, guardrail, server, telemetry, instrument):
    litellm = need_sdk("litellm")
    instrument("LiteLLMInstrumentor")
    server.queue(ChatWire.response(*answer()))
    client, options = openai_client(server.url), {"stream_options": {"include_usage": True}}
    if place == "http hook":
        client._client.event_hooks["request"].append(guardrail)
    else:
        options["logger_fn"] = lambda call: call["log_event_type"] == "pre_api_call" and guardrail()
    arguments = deployment("openai", server.url)
    list(litellm.completion(**arguments, messages=MESSAGES, stream=True, client=client, **options))

    assert_each_has_its_span(telemetry)


@pytest.mark.drivers(
    only=lambda driver: driver.name in ("litellm-openai", "litellm-anthropic", "litellm-responses")
)
async def test_a_hit_in_litellms_cache_is_no_providers(
    driver, server, telemetry, instrumented, monkeypatch
):
    litellm = need_sdk("litellm")
    for name in ("input_callback", "success_callback", "_async_success_callback", "callbacks"):
        monkeypatch.setattr(litellm, name, [])
    monkeypatch.setattr(litellm, "cache", litellm.Cache())
    response = driver.wire.response(*answer())
    # LiteLLM does not keep a Responses answer whose last event lists no output.
    text = {"type": "output_text", "text": "w0 w1 w2 ", "annotations": []}
    item = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    output = f'"output": {json.dumps([{**item, "content": [text]}])}'
    response.body[-1] = response.body[-1].replace(b'"output": []', output.encode())
    server.queue(response)
    await driver.run(server)
    await until(lambda: litellm.cache.cache.cache_dict)
    await driver.run(server)

    asked, cached = (span.attributes for span in telemetry.streams)
    assert len(server.requests) == 1
    assert "firsttoken.cache_hit" not in asked
    assert (cached["firsttoken.cache_hit"], cached["firsttoken.outcome"]) == (True, "complete")
    assert not [name for name in cached if name.startswith(("server.", "gen_ai.usage."))]
    assert telemetry.samples("firsttoken.time_to_first_token") == 1
    assert telemetry.samples("gen_ai.client.token.usage") == 2
    assert sum(point.value for point in telemetry.points("firsttoken.streams")) == 1
