"""An SDK that looks at whether a method or a body is its own must not act on finding ours."""

import asyncio
import contextlib
import importlib
import inspect

import pytest

from tests.contract.driver import MESSAGES
from tests.support.must_run import need_sdk
from tests.support.plain_http import done, pieces_of
from tests.support.script import MODEL, answer
from tests.support.sdks import anthropic_client, openai_client
from tests.support.server import Cut, Response
from tests.support.telemetry import outcome
from tests.support.wires import ChatWire, MessagesWire

both_ways = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
ASK = {"model": MODEL, "messages": MESSAGES, "max_tokens": 9}


def client_of(package, server, **options):
    need_sdk(package)
    return (openai_client if package == "openai" else anthropic_client)(server.url, **options)


def hook_httpx(instrument, server):
    """A call for speech is one of those that put our wrapper on httpx's `send`."""
    instrument("OpenAIInstrumentor")
    server.queue(Response([b"sound"], content_type="audio/mpeg"))
    with client_of("openai", server) as client:
        client.audio.speech.create(model=MODEL, voice="alloy", input="Hello")


@both_ways
async def test_openai_still_obeys_a_refusal_whose_body_is_cut(is_async, instrument, server):
    async def requests_sent():
        headers = {"x-should-retry": "false", "retry-after-ms": "1"}
        server.queue(Response([b"{", Cut()], 429, "application/json", headers))
        before = len(server.requests)
        client = client_of("openai", server, is_async=is_async, retries=2)
        with pytest.raises(need_sdk("openai").APIConnectionError):
            await done(client.chat.completions.create(**ASK))
        await done(client.close())
        return len(server.requests) - before

    without_us = await requests_sent()
    hook_httpx(instrument, server)

    assert await requests_sent() == without_us


def test_httpxs_send_keeps_its_signature(instrument, server):
    with client_of("openai", server) as client:
        httpx_client = type(client._client)
    before = httpx_client.send
    hook_httpx(instrument, server)

    assert httpx_client.send is not before
    assert inspect.signature(httpx_client.send) == inspect.signature(before)


@pytest.mark.parametrize("policy", ["_should_retry", "_calculate_retry_timeout"])
def test_openai_takes_its_retry_policy_for_its_own(policy, instrument, server):
    instrument("OpenAIInstrumentor")
    with client_of("openai", server) as client:
        own = getattr(importlib.import_module("openai._base_client").BaseClient, policy)

        assert getattr(client, policy).__func__ is own


@both_ways
@pytest.mark.parametrize(("package", "wire"), [("openai", ChatWire), ("anthropic", MessagesWire)])
async def test_a_body_that_is_read_the_wrong_way_can_still_be_read(
    package, wire, is_async, instrument, server, telemetry
):
    client = client_of(package, server, is_async=is_async)
    instrument("OpenAIInstrumentor" if package == "openai" else "AnthropicInstrumentor")
    server.queue(wire.response(*answer()))
    api = client.chat.completions if package == "openai" else client.messages
    stream = await done(api.create(**ASK, stream=True))
    for wrong in ("read", "close") if is_async else ("aread", "aclose"):
        with pytest.raises(RuntimeError):
            await done(getattr(stream.response, wrong)())
    chunks = await pieces_of(stream)
    await done(client.close())

    assert "w0" in repr(chunks)
    assert outcome(telemetry.span) == "complete"


def test_a_whole_reply_that_openai_reads_inside_a_call_is_no_attempt(
    instrument, server, telemetry, monkeypatch
):
    litellm = need_sdk("litellm")
    from tests.contract.drivers.litellm import deployment

    class Guardrail(litellm.integrations.custom_logger.CustomLogger):
        def log_pre_api_call(self, *_, **__):
            with contextlib.closing(client_of("openai", server)) as client:
                client.moderations.create(input="Hello")

    instrument("LiteLLMInstrumentor")
    monkeypatch.setattr(litellm, "input_callback", [Guardrail()])
    server.queue(Response([b"{}"], content_type="application/json"), ChatWire.response(*answer()))
    list(litellm.completion(**deployment("openai", server.url), messages=MESSAGES, stream=True))

    assert [request.path.rpartition("/")[2] for request in server.requests] == [
        "moderations",
        "completions",
    ]
    assert telemetry.span.attributes["firsttoken.retries"] == 0


async def test_a_transport_may_run_send_as_a_task_of_its_own(instrument, server, telemetry):
    litellm, httpx = need_sdk("litellm"), need_sdk("httpx")
    from tests.contract.drivers.litellm import deployment

    class Client(httpx.AsyncClient):
        def send(self, request, **options):
            return asyncio.create_task(super().send(request, **options))

    instrument("LiteLLMInstrumentor")
    server.queue(MessagesWire.response(*answer()))
    handler = litellm.llms.custom_httpx.http_handler.AsyncHTTPHandler()
    async with Client() as handler.client:
        stream = await litellm.acompletion(
            **deployment("anthropic", server.url), messages=MESSAGES, stream=True, client=handler
        )
        chunks = await pieces_of(stream)

    assert "w0" in repr(chunks)
    assert outcome(telemetry.span) == "complete"
