"""However LiteLLM's functions call each other, a call is one span, under its own model."""

import asyncio
import inspect

import pytest

from tests.contract.driver import MESSAGES, PROMPT, Reader
from tests.contract.drivers.litellm import deployment
from tests.support.known_races import litellm_copy_race
from tests.support.must_run import does_not_apply, need_sdk
from tests.support.script import MODEL, Finish, Opening, Usage, answer, words
from tests.support.sdks import older_than
from tests.support.server import Gate, ScriptedServer, refusal
from tests.support.telemetry import outcome, until
from tests.support.wires import ChatWire, ResponsesWire

pytestmark = pytest.mark.also_in("litellm-oldest")
litellm = need_sdk("litellm")
CHAT = {"messages": MESSAGES, "stream": True, "max_retries": 0}
RESPONSES = {"input": PROMPT, "stream": True}
recent = pytest.mark.skipif(older_than("litellm", "1.95"), reason=does_not_apply("lacks the route"))


@pytest.fixture(autouse=True)
def _instrumented(instrument, monkeypatch):
    instrument("OpenAIInstrumentor")
    instrument("LiteLLMInstrumentor")
    # For a model that it does not know, LiteLLM fakes the stream of a response.
    known = {"litellm_provider": "openai", "mode": "chat", "supports_native_streaming": True}
    for model in (MODEL, "down", "trial"):
        monkeypatch.setitem(litellm.model_cost, f"openai/{model}", known)


async def read(stream):
    is_async = inspect.isawaitable(stream)
    await Reader(await stream if is_async else stream, is_async).read_all()


def told(span):
    return span.name, outcome(span), span.attributes["firsttoken.retries"]


def group(name, server, model=MODEL, **more):
    return {"model_name": name, "litellm_params": deployment("openai", server.url, model) | more}


@pytest.mark.parametrize(
    ("name", "wire", "arguments"),
    [
        ("completion_with_retries", ChatWire, CHAT),
        pytest.param("responses_with_retries", ResponsesWire, RESPONSES, marks=recent),
        pytest.param("aresponses_with_retries", ResponsesWire, RESPONSES, marks=recent),
        pytest.param(
            "completion_with_fallbacks",
            ChatWire,
            CHAT | {"kwargs": {"fallbacks": [f"openai/{MODEL}"]}},
            marks=pytest.mark.skipif(
                older_than("litellm", "1.115"), reason=does_not_apply("cannot stream this way")
            ),
        ),
    ],
)
@litellm_copy_race
async def test_a_function_that_tries_again(name, wire, arguments, server, telemetry):
    server.queue(refusal(500), wire.response(*answer()))
    await read(getattr(litellm, name)(**deployment("openai", server.url), **arguments))

    assert told(telemetry.span) == (f"chat {MODEL}", "complete", 1)


@litellm_copy_race
async def test_a_list_of_deployments(server, telemetry):
    server.queue(ChatWire.response(*answer()))
    await read(litellm.completion(model="group", model_list=[group("group", server)], **CHAT))

    assert told(telemetry.span) == (f"chat {MODEL}", "complete", 0)
    assert not any(telemetry.open_streams().values())


@litellm_copy_race
async def test_a_model_that_is_given_by_position(server, telemetry):
    server.queue(ResponsesWire.response(*answer()))
    where = deployment("openai", server.url)
    await read(litellm.responses(PROMPT, where.pop("model"), stream=True, **where))

    assert told(telemetry.span) == (f"chat {MODEL}", "complete", 0)


async def test_a_routers_fallback_for_a_response(server, telemetry):
    server.queue(refusal(500), ResponsesWire.response(*answer()))
    groups = [group("first", server, "down"), group("second", server)]
    router = litellm.Router(groups, fallbacks=[{"first": ["second"]}], num_retries=0)
    await read(router.aresponses(model="first", **RESPONSES))

    assert told(telemetry.span) == (f"chat {MODEL}", "complete", 1)


@pytest.mark.skipif(not older_than("litellm", "1.96"), reason=does_not_apply("takes it by name"))
async def test_a_router_that_is_told_to_stream_by_position(server, telemetry):
    server.queue(refusal(500), ChatWire.response(*answer()))
    groups = [group("first", server, "down"), group("second", server)]
    router = litellm.Router(groups, fallbacks=[{"first": ["second"]}], num_retries=0)
    await read(router.acompletion("first", MESSAGES, True))

    assert told(telemetry.span) == (f"chat {MODEL}", "complete", 1)


@recent
async def test_mirrored_traffic_is_a_call_of_its_own(server, telemetry):
    with ScriptedServer() as mirror:
        server.queue(ChatWire.response(Opening(), *words(), Finish(Usage(output=7))))
        steps = Opening(), (gate := Gate()), *words(), Finish(Usage(output=900))
        mirror.queue(ChatWire.response(*steps))
        groups = [group("live", server, silent_model="trial"), group("trial", mirror, "trial")]
        options = {"stream_options": {"include_usage": True}}
        await read(litellm.Router(groups).acompletion(model="live", **CHAT, **options))
        live = telemetry.span
        gate.open()
        if not older_than("litellm", "1.115"):  # Older mirrors do not stream.
            await until(lambda: len(telemetry.spans) == 2)
            assert told(telemetry.spans[1]) == ("chat trial", "complete", 0)
            assert telemetry.spans[1].attributes["gen_ai.usage.output_tokens"] == 900

    assert told(live) == (f"chat {MODEL}", "complete", 0)
    assert server.url.endswith(f":{live.attributes['server.port']}")
    assert live.attributes["gen_ai.usage.output_tokens"] == 7


@pytest.mark.skipif(older_than("litellm", "1.115"), reason=does_not_apply("mirrors no response"))
async def test_a_mirror_that_does_not_stream_is_no_attempt_of_the_live_call(server, telemetry):
    with ScriptedServer() as mirror:
        server.queue(ResponsesWire.response(gate := Gate(), *answer()))
        mirror.queue(refusal(400))
        groups = [group("live", server, silent_model="trial"), group("trial", mirror, "trial")]
        router = litellm.Router(groups, num_retries=0)
        reading = asyncio.create_task(read(router.aresponses(model="live", **RESPONSES)))
        await until(lambda: mirror.requests)
        gate.open()
        await reading

    assert told(telemetry.span) == (f"chat {MODEL}", "complete", 0)
    assert server.url.endswith(f":{telemetry.span.attributes['server.port']}")
