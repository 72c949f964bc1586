"""What is particular to LiteLLM: nesting, made-up values, the Router, and early imports."""

import contextlib
import copy
import inspect
import pickle
from types import SimpleNamespace

import pytest

from tests.contract.driver import MESSAGES, Reader
from tests.contract.drivers.litellm import deployment
from tests.support.known_races import litellm_copy_race
from tests.support.must_run import does_not_apply, need_sdk
from tests.support.script import MODEL, Failure, Finish, Opening, Usage, answer, words
from tests.support.sdks import older_than
from tests.support.server import Pause, refusal
from tests.support.telemetry import COMPLETE, FIRST_TOKEN, event, outcome
from tests.support.wires import ChatWire, MessagesWire

pytestmark = pytest.mark.also_in("litellm-oldest")
litellm = need_sdk("litellm")
ASK = {"messages": MESSAGES, "stream": True, "max_retries": 0}
both_ways = pytest.mark.parametrize(
    "is_async", [pytest.param(False, marks=litellm_copy_race), True], ids=["sync", "async"]
)


@pytest.fixture
def instrumentor(instrument):
    instrument("OpenAIInstrumentor")
    return instrument("LiteLLMInstrumentor")


async def read(target, is_async, **arguments):
    stream = await target.acompletion(**arguments) if is_async else target.completion(**arguments)
    assert isinstance(stream, litellm.CustomStreamWrapper)
    return await Reader(stream, is_async).read_all()


@both_ways
async def test_over_openais_sdk_there_is_one_span_and_one_sample(
    server, telemetry, instrumentor, is_async
):
    server.queue(ChatWire.response(*answer()))
    chunks = await read(litellm, is_async, **deployment("openai", server.url), **ASK)

    assert event(telemetry.span, COMPLETE).attributes["total_chunks"] == len(chunks)
    assert telemetry.samples("firsttoken.time_to_first_token") == 1


@both_ways
async def test_usage_that_litellm_makes_up_is_an_estimate(
    server, telemetry, instrumentor, is_async
):
    server.queue(ChatWire.response(Opening(), *words(), Finish()))
    options = {"stream_options": {"include_usage": True}}
    chunks = await read(litellm, is_async, **deployment("openai", server.url), **ASK, **options)

    assert chunks[-1].usage.completion_tokens > 0
    assert event(telemetry.span, COMPLETE).attributes["tokens_estimated"] is True
    assert "gen_ai.usage.output_tokens" not in telemetry.span.attributes


async def test_a_finish_reason_that_litellm_makes_up_does_not_hide_a_truncation(
    server, telemetry, instrumentor
):
    server.queue(ChatWire.response(Opening(), *words()))
    with contextlib.suppress(litellm.exceptions.MidStreamFallbackError):  # Later releases raise.
        await read(litellm, False, **deployment("hosted_vllm", server.url), **ASK)

    assert outcome(telemetry.span) in ("truncated", "error")
    assert "gen_ai.response.finish_reasons" not in telemetry.span.attributes


@both_ways
async def test_a_name_imported_before_instrumenting(server, telemetry, instrument, is_async):
    early = SimpleNamespace(completion=litellm.completion, acompletion=litellm.acompletion)
    instrument("LiteLLMInstrumentor")
    server.queue(ChatWire.response(*answer()))
    await read(early, is_async, **deployment("openai", server.url), **ASK)

    assert outcome(telemetry.span) == "complete"


def test_the_functions_stay_what_they_were(instrumentor):
    assert inspect.iscoroutinefunction(litellm.acompletion)
    assert "messages" in inspect.signature(litellm.completion).parameters
    assert copy.deepcopy(litellm.completion) is litellm.completion
    assert pickle.loads(pickle.dumps(litellm.completion)) is litellm.completion


def router(server):
    models = {
        "first": deployment("openai", server.url),
        "second": deployment("anthropic", server.url, "spare"),
    }
    return litellm.Router(
        model_list=[
            {"model_name": name, "litellm_params": where} for name, where in models.items()
        ],
        fallbacks=[{"first": ["second"]}],
        num_retries=0,
    )


@both_ways
async def test_a_fallback_is_one_stream_from_the_model_that_answered(
    server, telemetry, instrumentor, is_async
):
    down = refusal(503)
    down.before_headers = Pause(0.1)
    server.queue(down, MessagesWire.response(*answer()))
    await read(router(server), is_async, model="first", **ASK)

    span = telemetry.span
    assert (span.name, outcome(span)) == ("chat spare", "complete")
    assert span.attributes["gen_ai.provider.name"] == "anthropic"
    assert span.attributes["firsttoken.retries"] == 1
    assert event(span, FIRST_TOKEN).attributes["ttfb_ms"] >= 100


@pytest.mark.skipif(
    older_than("litellm", "1.100"), reason=does_not_apply("falls back on fewer kinds of error")
)
@both_ways
async def test_a_fallback_in_the_middle_of_a_stream(server, telemetry, instrumentor, is_async):
    server.queue(ChatWire.response(Opening(), Failure()), MessagesWire.response(*answer()))
    chunks = await read(router(server), is_async, model="first", **ASK)

    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "w0 w1 w2 "
    assert (telemetry.span.name, outcome(telemetry.span)) == ("chat spare", "complete")
    assert event(telemetry.span, COMPLETE).attributes["total_chunks"] == len(chunks)
    assert telemetry.span.attributes["gen_ai.usage.output_tokens"] == 7


@pytest.mark.parametrize("usage", [Usage(), None])
async def test_anthropic_messages_to_a_chat_provider(server, telemetry, instrumentor, usage):
    server.queue(ChatWire.response(Opening(), Pause(0.1), *words(), Finish(usage)))
    stream = await litellm.anthropic.messages.acreate(
        **deployment("hosted_vllm", server.url), messages=MESSAGES, max_tokens=9, stream=True
    )
    await Reader(stream, True).read_all()

    assert (telemetry.span.name, outcome(telemetry.span)) == (f"chat {MODEL}", "complete")
    assert event(telemetry.span, FIRST_TOKEN).attributes["ttfb_ms"] >= 100
    assert telemetry.span.attributes.get("gen_ai.usage.output_tokens") == (usage and 7)


@litellm_copy_race
def test_a_mock_response_streams_too(telemetry, instrumentor):
    list(litellm.completion("gpt-4o", MESSAGES, stream=True, mock_response="hello there"))

    assert (telemetry.span.name, outcome(telemetry.span)) == ("chat gpt-4o", "complete")
    assert telemetry.span.attributes["gen_ai.provider.name"] == "openai"


def test_a_call_that_does_not_stream_is_left_alone(telemetry, instrumentor):
    assert (
        litellm.completion("gpt-4o", MESSAGES, mock_response="hi").choices[0].message.content
        == "hi"
    )
    assert telemetry.spans == []


@both_ways
@pytest.mark.parametrize(
    ("prefix", "wire", "usual", "reason"),
    [
        ("deepseek", ChatWire, '"stop"', '"insufficient_system_resource"'),
        ("anthropic", MessagesWire, '"end_turn"', '"server_timeout"'),
    ],
)
async def test_a_failure_that_litellm_calls_stop(
    server, telemetry, instrumentor, is_async, prefix, wire, usual, reason
):
    response = wire.response(*answer())
    response.body = [step.replace(usual.encode(), reason.encode()) for step in response.body]
    server.queue(response)
    await read(litellm, is_async, **deployment(prefix, server.url), **ASK)

    assert outcome(telemetry.span) == "error"
    assert telemetry.span.attributes["error.type"] == reason.strip('"')
