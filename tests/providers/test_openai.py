"""What is particular to OpenAI's SDK and to the servers that imitate OpenAI."""

import pytest

from tests.contract.driver import MESSAGES, PROMPT
from tests.support.must_run import does_not_apply, need_sdk
from tests.support.script import (
    MODEL,
    RESPONSE_ID,
    RESPONSE_MODEL,
    Opening,
    Text,
    answer,
    sse,
    words,
)
from tests.support.sdks import older_than, openai_client
from tests.support.server import Gate, Response
from tests.support.telemetry import CHUNK, COMPLETE, FIRST_TOKEN, event, events, outcome
from tests.support.wires import ChatWire, ResponsesWire

pytestmark = pytest.mark.also_in("openai-oldest")
openai = need_sdk("openai")
CHAT = {"model": MODEL, "messages": MESSAGES}
has_responses = pytest.mark.skipif(
    older_than("openai", "1.90"), reason=does_not_apply("no Responses API yet")
)
chat = ChatWire()


@pytest.fixture(autouse=True)
def _instrumented(instrument):
    instrument("OpenAIInstrumentor")


def stream_of(server, *body, **arguments):
    server.queue(Response(list(body)))
    return openai_client(server.url).chat.completions.create(**CHAT, stream=True, **arguments)


def completions_with_helper(client):
    return (
        client.chat if hasattr(client.chat.completions, "stream") else client.beta.chat
    ).completions


def test_the_stream_is_the_sdks_own(server, telemetry):
    with stream_of(server, *ChatWire.response(*answer()).body) as stream:
        assert type(stream) is openai.Stream
        assert stream.response.status_code == 200
        first = next(stream)
        rest = list(stream)
        assert list(stream) == []

    assert event(telemetry.span, COMPLETE).attributes["total_chunks"] == len([first, *rest]) == 6
    assert stream.response.elapsed.total_seconds() > 0
    assert telemetry.span.attributes["gen_ai.response.id"] == RESPONSE_ID
    assert telemetry.span.attributes["gen_ai.response.model"] == RESPONSE_MODEL
    assert telemetry.span.attributes["gen_ai.response.finish_reasons"] == ("stop",)


def test_a_call_that_does_not_stream_is_left_alone(server, telemetry):
    server.queue(Response([b'{"id": "x", "choices": []}'], content_type="application/json"))

    assert openai_client(server.url).chat.completions.create(**CHAT).id == "x"
    assert telemetry.spans == []


def test_the_chat_helper(server, telemetry):
    server.queue(ChatWire.response(*answer()), ChatWire.response(Opening(), Text("w0"), Gate()))
    completions = completions_with_helper(openai_client(server.url))
    with completions.stream(**CHAT) as stream:
        assert stream.get_final_completion().choices[0].message.content == "w0 w1 w2 "
    with completions.stream(**CHAT) as stream:
        next(stream)

    assert [outcome(span) for span in telemetry.spans] == ["complete", "closed"]


async def test_the_async_chat_helper(server, telemetry):
    server.queue(ChatWire.response(*answer()), ChatWire.response(Opening(), Text("w0"), Gate()))
    completions = completions_with_helper(openai_client(server.url, is_async=True))
    async with completions.stream(**CHAT) as stream:
        assert (await stream.get_final_completion()).choices[0].message.content == "w0 w1 w2 "
    async with completions.stream(**CHAT) as stream:
        await anext(stream)

    assert [outcome(span) for span in telemetry.spans] == ["complete", "closed"]


@has_responses
async def test_the_responses_helpers(server, telemetry):
    server.queue(ResponsesWire.response(*answer()))
    with openai_client(server.url).responses.stream(model=MODEL, input=PROMPT) as stream:
        assert stream.get_final_response().id == RESPONSE_ID
    async with openai_client(server.url, True).responses.stream(
        model=MODEL, input=PROMPT
    ) as stream:
        await stream.until_done()

    assert [event(span, COMPLETE).attributes["total_tokens"] for span in telemetry.spans] == [7, 7]


@has_responses
def test_a_resumed_response_has_a_span_but_no_first_token(server, telemetry):
    server.queue(ResponsesWire.response(*answer()))
    list(openai_client(server.url).responses.retrieve(RESPONSE_ID, stream=True, starting_after=2))

    assert outcome(telemetry.span) == "complete"
    assert events(telemetry.span, FIRST_TOKEN) == []
    assert not [name for name in telemetry.span.attributes if "first_" in name]
    assert telemetry.points("firsttoken.time_to_first_token") == []


def test_azure(server, telemetry):
    blank = sse({"id": "", "model": "", "object": "", "choices": [], "prompt_filter_results": []})
    server.queue(ChatWire.response(blank, *answer()))
    client = openai.AzureOpenAI(
        azure_endpoint=server.url, api_key="made-up", api_version="2024-10-21"
    )
    list(client.chat.completions.create(**CHAT, stream=True))

    assert server.requests[0].path.startswith(f"/openai/deployments/{MODEL}/chat/completions")
    assert telemetry.span.attributes["gen_ai.provider.name"] == "azure.ai.openai"
    assert telemetry.span.attributes["gen_ai.response.id"] == RESPONSE_ID


def test_settings_are_recorded_and_placeholders_are_not(server, telemetry):
    server.queue(ChatWire.response(*answer()))
    stream = openai_client(server.url).chat.completions.create(
        model=MODEL,
        messages=(message for message in MESSAGES),
        stream=True,
        temperature=0,
        seed=3,
        top_p=getattr(openai, "omit", openai.NOT_GIVEN),
        max_tokens=openai.NOT_GIVEN,
        extra_body={"top_k": 5, "model": "overridden"},
    )
    list(stream)

    asked = {k: v for k, v in telemetry.span.attributes.items() if k.startswith("gen_ai.request")}
    assert asked == {
        "gen_ai.request.model": "overridden",
        "gen_ai.request.stream": True,
        "gen_ai.request.temperature": 0.0,
        "gen_ai.request.seed": 3,
        "gen_ai.request.top_k": 5,
    }
    assert PROMPT.encode() in server.requests[0].body
    assert b"include_usage" not in server.requests[0].body


def test_several_choices_finish_one_by_one(server, telemetry):
    usage = chat.chunk(choices=[], usage={"prompt_tokens": 1, "completion_tokens": 9})
    body = [chat.delta(index=1, content="b"), chat.delta("length", 1), chat.delta(content="a")]
    list(stream_of(server, *body, chat.delta("stop"), usage, n=2))
    with stream_of(server, *body, Gate(), n=2) as stream:
        next(stream), next(stream)

    whole, half = telemetry.spans
    assert whole.attributes["gen_ai.response.finish_reasons"] == ("stop", "length")
    assert whole.attributes["gen_ai.request.choice.count"] == 2
    assert "firsttoken.time_per_output_token" not in whole.attributes
    assert (outcome(whole), outcome(half)) == ("complete", "closed")


@pytest.mark.parametrize("pieces", [[b"data: [DONE]\n\n"], [b"data:[DO", b"N", b"E]\r\n", b"\r\n"]])
async def test_done_without_a_finish_reason_is_complete(server, telemetry, pieces):
    list(stream_of(server, chat.delta(content="a", finish_reason=""), *pieces))
    client = openai_client(server.url, is_async=True)
    async for _ in await client.chat.completions.create(**CHAT, stream=True):
        pass

    assert [outcome(span) for span in telemetry.spans] == ["complete", "complete"]


def test_the_word_done_in_the_output_is_no_marker(server, telemetry):
    list(stream_of(server, chat.delta(content="\ndata: [DONE]")))

    assert outcome(telemetry.span) == "truncated"


def test_usage_on_every_chunk_gives_each_chunks_own_count(server, telemetry, instrument):
    instrument("OpenAIInstrumentor", trace_chunks=True, sample_rate=1)

    def counted(content, total):
        choices = [{"index": 0, "delta": {"content": content}}]
        return chat.chunk(choices=choices, usage={"prompt_tokens": 2, "completion_tokens": total})

    list(stream_of(server, counted("", 0), counted("één", 3), counted("b", 7), sse("[DONE]")))

    assert [dict(e.attributes) for e in events(telemetry.span, CHUNK)[1:]] == [
        {"chunk_index": 2, "chunk_size": 5, "tokens": 3},
        {"chunk_index": 3, "chunk_size": 1, "tokens": 4},
    ]
    assert telemetry.span.attributes["gen_ai.usage.output_tokens"] == 7


def test_a_client_made_before_instrumenting(server, telemetry, instrument):
    instrument("OpenAIInstrumentor").uninstrument()
    create = openai_client(server.url).chat.completions.create
    instrument("OpenAIInstrumentor")
    server.queue(ChatWire.response(Opening(), *words()))
    list(create(**CHAT, stream=True))

    assert outcome(telemetry.span) == "truncated"
