"""What is particular to Anthropic's SDK: its helpers, its clouds and its own span."""

import base64
import contextlib
import json

import pytest

from tests.contract.driver import MESSAGES, Reader
from tests.support.eventstream import CONTENT_TYPE, frame
from tests.support.must_run import does_not_apply, need_sdk
from tests.support.script import MODEL, Failure, Finish, Opening, Text, Tool, Usage, answer, words
from tests.support.sdks import anthropic_client, older_than
from tests.support.server import Gate, Pause, Response, refusal
from tests.support.telemetry import COMPLETE, FIRST_TOKEN, collect_garbage, event, outcome, until
from tests.support.wires import MessagesWire

pytestmark = pytest.mark.also_in("anthropic-oldest")
anthropic = need_sdk("anthropic")
ASK = {"model": MODEL, "messages": MESSAGES, "max_tokens": 50}
traces_itself = pytest.mark.skipif(
    older_than("anthropic", "2.25"), reason=does_not_apply("makes no span of its own")
)


@pytest.fixture(autouse=True)
def _instrumented(instrument):
    instrument("AnthropicInstrumentor")


@pytest.fixture
def tracing_client(server, telemetry):
    def make(is_async=False, **options):
        tracing = {"tracer_provider": telemetry.tracer_provider}
        return anthropic_client(server.url, is_async, open_telemetry=tracing, **options)

    return make


def test_the_helper(server, telemetry):
    server.queue(
        *[MessagesWire.response(*answer())] * 2,
        MessagesWire.response(Opening(), Text("w0"), Gate()),
    )
    messages = anthropic_client(server.url).messages
    with messages.stream(**ASK) as stream:
        assert "".join(stream.text_stream) == "w0 w1 w2 "
    with messages.stream(**ASK) as stream:
        assert stream.get_final_message().usage.output_tokens == 7
    with messages.stream(**ASK) as stream:
        next(stream.text_stream)

    assert [outcome(span) for span in telemetry.spans] == ["complete", "complete", "closed"]


async def test_the_async_helper(server, telemetry):
    server.queue(
        MessagesWire.response(*answer()), MessagesWire.response(Opening(), Text("w0"), Gate())
    )
    messages = anthropic_client(server.url, is_async=True).messages
    async with messages.stream(**ASK) as stream:
        await stream.until_done()
    async with messages.stream(**ASK) as stream:
        await anext(stream.text_stream)

    assert [outcome(span) for span in telemetry.spans] == ["complete", "closed"]


@traces_itself
def test_a_tool_runner_gives_one_stream_for_each_turn(server, telemetry, tracing_client):
    @anthropic.beta_tool
    def look_up(city: str) -> str:
        """Look a city up."""
        return city

    asks_for_tool = MessagesWire.response(Opening(), Tool(), Finish())
    asks_for_tool.body = [piece.replace(b"end_turn", b"tool_use") for piece in asks_for_tool.body]
    server.queue(asks_for_tool, MessagesWire.response(*answer()))
    tracing_client().beta.messages.tool_runner(**ASK, tools=[look_up], stream=True).until_done()

    kinds = [event(span, FIRST_TOKEN).attributes["kind"] for span in telemetry.streams]
    assert kinds == ["tool_call", "text"]
    assert {span.name for span in telemetry.streams} == {"anthropic.messages.create"}


def test_vertex(server, telemetry):
    server.queue(MessagesWire.response(*answer()))
    client = anthropic.AnthropicVertex(
        base_url=server.url, region="r", project_id="p", access_token="made-up"
    )
    list(client.messages.create(**ASK, stream=True))

    assert "streamRawPredict" in server.requests[0].path
    assert telemetry.span.name == f"chat {MODEL}"
    assert telemetry.span.attributes["gen_ai.provider.name"] == "gcp.vertex_ai"


async def test_bedrock(server, telemetry):
    pytest.importorskip("botocore")

    def framed(piece):
        if not isinstance(piece, bytes):
            return piece
        payload = {"bytes": base64.b64encode(piece.partition(b"data: ")[2]).decode()}
        return frame("chunk", json.dumps(payload).encode())

    body = MessagesWire.response(Opening(), Pause(0.05), *words(), Finish(Usage())).body
    body = [framed(piece) for piece in body if b"ping" not in repr(piece).encode()]
    server.queue(Response(body, content_type=CONTENT_TYPE))
    options = {
        "aws_access_key": "made",
        "aws_secret_key": "up",
        "aws_region": "r",
        "base_url": server.url,
    }
    list(anthropic.AnthropicBedrock(**options).messages.create(**ASK, stream=True))
    async for _ in await anthropic.AsyncAnthropicBedrock(**options).messages.create(
        **ASK, stream=True
    ):
        pass

    assert len(telemetry.spans) == 2
    for span in telemetry.spans:
        assert span.attributes["gen_ai.provider.name"] == "aws.bedrock"
        assert span.attributes["gen_ai.request.model"] == MODEL
        assert span.attributes["gen_ai.usage.output_tokens"] == 7
        assert event(span, FIRST_TOKEN).attributes["ttfb_ms"] >= 50


@traces_itself
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("steps", "ending", "expected"),
    [
        (answer(), "read", "complete"),
        ([Opening(), *words()], "read", "truncated"),
        ([Opening(), *words(), Failure()], "read", "error"),
        ([Opening(), *words()], "close", "closed"),
        ([Opening(), *words()], "drop", "abandoned"),
        ([Opening(), *words()], "drop in a cycle", "abandoned"),
    ],
)
async def test_the_sdks_own_span_is_adopted(
    server, telemetry, tracing_client, is_async, steps, ending, expected
):
    server.queue(MessagesWire.response(*steps, *([] if ending == "read" else [Gate()])))
    stream = tracing_client(is_async).messages.create(**ASK, stream=True)
    reader = Reader(await stream if is_async else stream, is_async)
    del stream
    await reader.read_past("w0")
    if ending == "read":
        with contextlib.suppress(anthropic.APIError):
            await reader.read_all()
    elif ending == "close":
        await reader.close()
    elif ending == "drop in a cycle":
        reader.itself = reader
    del reader
    await collect_garbage()

    await until(lambda: telemetry.spans)
    span = telemetry.span
    first = event(span, FIRST_TOKEN)
    assert (span.name, outcome(span)) == ("anthropic.messages.create", expected)
    assert first.attributes["ttfb_ms"] == (first.timestamp - span.start_time) / 1e6
    assert span.start_time <= first.timestamp <= event(span, COMPLETE).timestamp <= span.end_time


@traces_itself
def test_the_sdks_span_of_a_refused_request_is_adopted(server, telemetry, tracing_client):
    server.queue(refusal(429))
    with pytest.raises(anthropic.RateLimitError):
        tracing_client(retries=1).messages.create(**ASK, stream=True)

    assert (telemetry.span.name, outcome(telemetry.span)) == ("anthropic.messages.create", "error")
    assert telemetry.span.attributes["firsttoken.retries"] == 1
    assert telemetry.span.attributes["error.type"] == "api_error"
