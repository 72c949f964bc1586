"""What is particular to Bedrock: its model families, its event stream, and the rest of AWS."""

import io
import json

import pytest
from opentelemetry import trace

from tests.contract.drivers.bedrock import CONVERSATION, LLAMA
from tests.support import bedrock, eventstream
from tests.support.bedrock import ConverseWire, LlamaWire, chunk_frame
from tests.support.must_run import need_sdk
from tests.support.script import Usage, answer
from tests.support.server import Response
from tests.support.telemetry import CHUNK, COMPLETE, FIRST_TOKEN, event, events, outcome

pytestmark = pytest.mark.also_in("bedrock-oldest")
need_sdk("boto3")

METRICS = bedrock.metrics(Usage(input=30, output=7))
GUARDRAIL = {"amazon-bedrock-guardrailAction": "INTERVENED"}


@pytest.fixture(autouse=True)
def _instrumented(instrument):
    instrument("BedrockInstrumentor", trace_chunks=True, sample_rate=1)


def invoke(server, chunks, body="{}"):
    server.queue(Response(list(map(chunk_frame, chunks)), content_type=eventstream.CONTENT_TYPE))
    client = bedrock.client(server.url)
    return list(client.invoke_model_with_response_stream(modelId="arn:m", body=body)["body"])


def choice(**fields):
    return {"choices": [{"index": 0, **fields}]}


def command_r(name, **fields):
    return {"event_type": name, "is_finished": name == "stream-end", **fields}


# In each, the first chunk holds no output, the second holds "Hi", and the third finishes.
FAMILIES = {
    "titan": [
        {"outputText": "", "index": 0, "completionReason": None},
        {"outputText": "Hi", "index": 0, "totalOutputTextTokenCount": None},
        {"outputText": "", "index": 0, "completionReason": "done"},
    ],
    "claude text completion": [
        {"type": "completion", "completion": "", "stop_reason": None},
        {"type": "completion", "completion": "Hi", "stop_reason": None},
        {"type": "completion", "completion": "", "stop_reason": "done"},
    ],
    "mistral text completion": [
        {"outputs": [{"text": "", "stop_reason": None}]},
        {"outputs": [{"text": "Hi", "stop_reason": None}]},
        {"outputs": [{"text": "", "stop_reason": "done"}]},
    ],
    "mistral chat": [
        choice(message={"role": "assistant", "content": ""}, stop_reason=None),
        choice(message={"content": "Hi"}, stop_reason=None),
        choice(message={"content": ""}, stop_reason="done"),
    ],
    "deepseek and writer": [
        choice(text="", stop_reason=None),
        choice(text="Hi", stop_reason=None),
        choice(text="", stop_reason="done"),
    ],
    "jamba, openai and qwen": [
        choice(delta={"role": "assistant"}),
        choice(delta={"content": "Hi"}),
        choice(delta={}, finish_reason="done"),
    ],
    "command": [
        {"text": "<EOS_TOKEN>", "is_finished": False},
        {"text": "Hi", "is_finished": False},
        {"is_finished": True, "finish_reason": "done"},
    ],
    "command, whole generations": [
        {"generations": [{"text": ""}]},
        {"generations": [{"text": "Hi"}]},
        {"generations": [{"text": "", "finish_reason": "done"}]},
    ],
    "command r": [
        command_r("stream-start", generation_id="g"),
        command_r("text-generation", text="Hi"),
        command_r("stream-end", finish_reason="done", response={"text": "Hi"}),
    ],
}


@pytest.mark.parametrize("family", FAMILIES)
def test_each_model_family(family, server, telemetry):
    opening, text, finish = FAMILIES[family]
    invoke(server, [opening, text, {**finish, **METRICS}])

    span, chunks = telemetry.span, events(telemetry.span, CHUNK)
    assert [chunk.attributes["chunk_size"] for chunk in chunks] == [0, 2, 0]
    assert event(span, FIRST_TOKEN).timestamp == chunks[1].timestamp
    assert outcome(span) == "complete"
    assert span.attributes["gen_ai.response.finish_reasons"] == ("done",)
    assert span.attributes["gen_ai.usage.input_tokens"] == 30
    assert span.attributes["gen_ai.usage.output_tokens"] == 7


@pytest.mark.parametrize("family", FAMILIES)
def test_each_model_family_without_its_finish(family, server, telemetry):
    invoke(server, FAMILIES[family][:2])

    assert outcome(telemetry.span) == "truncated"


@pytest.mark.parametrize(
    ("chunk", "kind"),
    [
        (choice(delta={"content": "<reasoning>hm</reasoning>"}), "reasoning"),
        (choice(delta={"content": "<reasoning>hm</reasoning>so"}), "text"),
        (choice(message={"tool_calls": [{"function": {"name": "f"}}]}), "tool_call"),
        (command_r("tool-calls-chunk", text="I will look it up."), "reasoning"),
        (command_r("tool-calls-chunk", tool_call_delta={"index": 0, "name": "f"}), "tool_call"),
        (command_r("tool-calls-generation", tool_calls=[{"name": "f"}]), "tool_call"),
        ({"contentBlockDelta": {"delta": {"image": {"source": {"bytes": "AA=="}}}}}, "image"),
    ],
)
def test_kinds_of_output(chunk, kind, server, telemetry):
    invoke(server, [chunk, b'"[DONE]"'])

    assert event(telemetry.span, FIRST_TOKEN).attributes["kind"] == kind
    assert outcome(telemetry.span) == "complete"


def test_an_unknown_family_has_its_counts_but_no_first_token(server, telemetry):
    invoke(server, [{"novel": "Hi"}, {"novel": "", **METRICS}])

    assert outcome(telemetry.span) == "complete"
    assert events(telemetry.span, FIRST_TOKEN) == []
    assert event(telemetry.span, COMPLETE).attributes["total_tokens"] == 7


def test_a_request_that_a_guardrail_blocks_is_not_truncated(server, telemetry):
    invoke(server, [{"generation": "Blocked.", **GUARDRAIL}])

    assert outcome(telemetry.span) == "complete"


@pytest.mark.faults
def test_a_chunk_that_is_not_json_reaches_the_program(server, telemetry, warnings_logged):
    chunks = invoke(server, [b"<p>", b"<p>", {"generation": "late"}])

    assert len(chunks) == 3
    assert events(telemetry.span, FIRST_TOKEN) == []
    assert len(warnings_logged) == 1


@pytest.mark.parametrize(
    ("body", "operation"),
    [
        (
            {"inputText": "x", "textGenerationConfig": {"maxTokenCount": 9, "topP": 0.5}},
            "text_completion",
        ),
        ({"prompt": "x", "max_tokens_to_sample": 9, "top_p": 0.5}, "text_completion"),
        ({"message": "x", "max_tokens": 9, "p": 0.5}, "chat"),
        ({"messages": [], "inferenceConfig": {"max_new_tokens": 9, "topP": 0.5}}, "chat"),
    ],
)
def test_each_familys_settings(body, operation, server, telemetry):
    invoke(server, [METRICS], json.dumps(body).encode())

    attributes = telemetry.span.attributes
    assert telemetry.span.name == f"{operation} arn:m"
    assert (attributes["gen_ai.request.max_tokens"], attributes["gen_ai.request.top_p"]) == (9, 0.5)


def test_a_body_that_is_a_file_is_sent_whole(server, telemetry):
    body = json.dumps(LLAMA).encode()
    invoke(server, [METRICS], io.BytesIO(body))

    assert server.requests[0].body == body
    assert outcome(telemetry.span) == "complete"


def test_a_second_loop_goes_on_where_the_first_stopped(server, telemetry):
    server.queue(LlamaWire.response(*answer()))
    client = bedrock.client(server.url)
    stream = client.invoke_model_with_response_stream(modelId="m", body="{}")["body"]
    next(iter(stream))
    assert telemetry.spans == []

    assert len(list(stream)) == 4
    assert outcome(telemetry.span) == "complete"
    assert event(telemetry.span, COMPLETE).attributes["total_chunks"] == 5


def test_the_span_is_current_while_the_request_is_sent(server, telemetry):
    server.queue(ConverseWire.response(*answer()))
    client, current = bedrock.client(server.url), []
    client.meta.events.register("before-send", lambda **_: current.append(trace.get_current_span()))
    list(client.converse_stream(modelId="m", **CONVERSATION)["stream"])

    assert [span.get_span_context() for span in current] == [telemetry.span.context]


def test_a_request_made_while_signing_is_not_a_retry(server, telemetry):
    server.queue(Response([b"{}"], content_type="application/json"))
    server.queue(ConverseWire.response(*answer()))
    client, other = bedrock.client(server.url), bedrock.client(server.url, "dynamodb")
    client.meta.events.register("before-sign", lambda **_: other.list_tables())
    list(client.converse_stream(modelId="m", **CONVERSATION)["stream"])

    assert len(server.requests) == 2
    assert telemetry.span.attributes["firsttoken.retries"] == 0


def test_invalid_parameters_raise_botocores_own_error(server, telemetry):
    from botocore.exceptions import ParamValidationError

    with pytest.raises(ParamValidationError):
        bedrock.client(server.url).converse_stream(modelId=3, inferenceConfig="hot")

    assert outcome(telemetry.span) == "error"


def test_a_stubbed_answer_is_passed_on(server, telemetry):
    from botocore.stub import Stubber

    client, stubbed = bedrock.client(server.url), {"stream": {}}
    with Stubber(client) as stubber:
        stubber.add_response("converse_stream", stubbed)
        assert client.converse_stream(modelId="m", **CONVERSATION) == stubbed

    assert events(telemetry.span, FIRST_TOKEN) == []


def test_other_calls_and_other_event_streams_are_left_alone(server, telemetry):
    server.queue(ConverseWire.response(*answer()))
    client = bedrock.client(server.url)
    list(client.converse_stream(modelId="m", **CONVERSATION)["stream"])
    server.queue(Response([b"{}"], content_type="application/json"))
    client.converse(modelId="m", **CONVERSATION)
    assert client.invoke_model(modelId="m", body="{}")["body"].read() == b"{}"
    part = eventstream.frame("PayloadChunk", b"part")
    server.queue(Response([part], content_type=eventstream.CONTENT_TYPE))
    answered = bedrock.client(server.url, "lambda").invoke_with_response_stream(FunctionName="f")
    parts = iter(answered["EventStream"])

    assert parts.gi_code.co_filename.endswith("eventstream.py")
    assert list(parts) == [{"PayloadChunk": {"Payload": b"part"}}]
    assert len(telemetry.spans) == 1


async def test_other_async_calls_are_left_alone(server, telemetry):
    need_sdk("aiobotocore")
    server.queue(Response([b'{"TableNames": ["one"]}'], content_type="application/json"))
    client = await bedrock.async_client(server.url, "dynamodb")

    assert (await client.list_tables())["TableNames"] == ["one"]
    assert telemetry.spans == []
