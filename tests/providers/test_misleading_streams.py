"""Streams that look like something they are not, through the real SDKs."""

import gzip
import threading
import zlib

import pytest

from tests.support.gemini_wire import GeminiWire
from tests.support.must_run import does_not_apply
from tests.support.pauses import tolerance
from tests.support.script import Finish, Opening, Reasoning, Text, Usage, answer, sse, words
from tests.support.server import Gate, Pause, Response
from tests.support.telemetry import FIRST_TOKEN, event, outcome
from tests.support.wires import ChatWire, MessagesWire, ResponsesWire

pytestmark = [pytest.mark.also_in("each-sdk"), pytest.mark.usefixtures("instrumented")]
PACE = "firsttoken.time_per_output_token"
DONE = sse("[DONE]")
NATIVE = {"native_finish_reason": "NO_IMAGE"}
chat = ChatWire()


def through(*names):
    return pytest.mark.drivers(only=lambda driver: driver.name in names and not driver.is_async)


def paced(count):
    return [step for word in words(count) for step in (Pause(0.04), word)]


def with_reason(wire, usual, reason):
    response = wire.response(*answer())
    assert any(usual.encode() in step for step in response.body)
    response.body = [step.replace(usual.encode(), reason.encode()) for step in response.body]
    return response


# Failures with status 200


@through("openai-chat", "openai-completions", "groq", "litellm-openai", "watsonx-chat")
@pytest.mark.parametrize(
    ("reason", "error"),
    [
        ("abort", "abort"),
        ("insufficient_system_resource", "insufficient_system_resource"),
        ("network_error", "network_error"),
        ("content_filter", None),
        ("length", None),
    ],
)
async def test_a_server_that_gave_up(driver, server, telemetry, reason, error):
    server.queue(with_reason(driver.wire, '"stop"', f'"{reason}"'))
    try:
        await driver.run(server)
    except Exception as raised:  # LiteLLM notices some of these itself.
        assert error and telemetry.span.attributes["error.type"].endswith(type(raised).__name__)
        return

    assert outcome(telemetry.span) == ("error" if error else "complete")
    assert telemetry.span.attributes.get("error.type") == error
    assert telemetry.span.attributes["gen_ai.response.finish_reasons"] == (reason,)


@through("openai-chat")
@pytest.mark.parametrize(
    ("last", "error"),
    [
        (sse({"object": "error", "message": "no", "type": "BadRequestError", "code": 400}), "400"),
        (sse({"code": "Throttling", "message": "no"}), "Throttling"),
        (chat.chunk(choices=None, base_resp={"status_code": 1002}), "_OTHER"),
        (b'error: {"code": 500, "message": "%s"}\n\n' % (b"no " * 40), "_OTHER"),
        (chat.delta({"type": "abort", "message": "no"}), "abort"),
        (
            chat.chunk(choices=[{"finish_reason": "stop", "native_finish_reason": "MALFORMED"}]),
            "MALFORMED",
        ),
        (
            chat.chunk(choices=[{"finish_reason": "stop", "provider_specific_fields": NATIVE}]),
            "NO_IMAGE",
        ),
        (chat.delta("abort") + chat.delta("stop"), "abort"),
    ],
)
async def test_a_failure_that_the_sdk_does_not_raise(driver, server, telemetry, last, error):
    await driver.run(server, Opening(), *words(), last, DONE)

    assert (outcome(telemetry.span), telemetry.span.attributes["error.type"]) == ("error", error)


def compressed(encoding, plain):
    if encoding == "br":
        return pytest.importorskip("brotli", reason=does_not_apply("no Brotli")).compress(plain)
    if encoding == "deflate":
        return zlib.compress(plain)[2:-4]  # Some servers leave zlib's frame out.
    return gzip.compress(gzip.compress(plain))


@through("openai-chat")
@pytest.mark.parametrize("encoding", ["br", "deflate", "gzip, gzip"])
@pytest.mark.parametrize(("last", "expected"), [(b"", "truncated"), (DONE, "complete")])
async def test_an_encoded_body_ends_as_a_plain_one_does(
    driver, server, telemetry, encoding, last, expected
):
    body = compressed(encoding, chat.delta(content="a") + last)
    server.queue(Response([body[:9], body[9:]], headers={"content-encoding": encoding}))
    await driver.run(server)

    assert outcome(telemetry.span) == expected


# Placeholders


@through("openai-chat")
async def test_no_placeholder_displaces_a_fact(driver, server, telemetry):
    zeros = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    keep_alive = {"id": "keep-alive", "model": "keep-alive", "choices": [{"delta": {}}]}
    *real, _ = ChatWire.response(Finish(Usage(cached=8), at_limit=True)).body
    stop = chat.chunk(choices=[{"index": 0, "delta": {}, "finish_reason": "stop"}], usage=zeros)
    await driver.run(server, sse(keep_alive), chat.delta("null", content="a"), *real, stop, DONE)

    assert {
        name.removeprefix("gen_ai."): value
        for name, value in telemetry.span.attributes.items()
        if name.startswith(("gen_ai.usage", "gen_ai.response")) and "time" not in name
    } == {
        "response.id": "response-1",
        "response.model": "test-model-0613",
        "response.finish_reasons": ("length",),
        "usage.input_tokens": 30,
        "usage.output_tokens": 7,
        "usage.cache_read.input_tokens": 8,
    }


@through("openai-chat")
async def test_a_placeholder_for_a_finish_reason_hides_no_truncation(driver, server, telemetry):
    await driver.run(server, chat.delta("null", content="a"))

    assert outcome(telemetry.span) == "truncated"


@through("openai-responses")
async def test_no_reasoning_tokens_beside_reasoning_is_no_count(driver, server, telemetry):
    await driver.run(server, Opening(), Reasoning("hm"), *words(), Finish(Usage()))

    assert "gen_ai.usage.reasoning.output_tokens" not in telemetry.span.attributes


# Hidden tokens


@through("google-gemini")
async def test_geminis_summary_of_thoughts_is_in_no_pace(driver, server, telemetry):
    usage = {"promptTokenCount": 3, "candidatesTokenCount": 11, "thoughtsTokenCount": 1000}
    last = GeminiWire().chunk({"text": ""}, usage=usage, finishReason="STOP")
    await driver.run(server, Reasoning("In short"), Pause(0.3), *paced(11), last)

    with tolerance():
        assert telemetry.span.attributes[PACE] == pytest.approx(0.04, rel=0.3)


@through("anthropic-messages")
@pytest.mark.parametrize("hidden", [3, 1000])
@pytest.mark.parametrize("is_counted", [False, True])
async def test_claudes_withheld_thinking_is_in_no_pace(
    driver, server, telemetry, hidden, is_counted
):
    wire = MessagesWire()
    body = [next(wire.opening(None)), *wire.block("thinking", thinking="", signature="")]
    body += [wire.delta(type="signature_delta", signature="c2ln")]
    body += [piece for word in words(8) for piece in (*wire.text(word), Pause(0.04))]
    details = {"output_tokens_details": {"thinking_tokens": hidden}} if is_counted else {}
    usage = {"output_tokens": 8 + hidden, **details}
    await driver.run(
        server, *body, wire.event("message_delta", delta={"stop_reason": "end_turn"}, usage=usage)
    )

    assert (PACE in telemetry.span.attributes) is is_counted
    if is_counted:
        with tolerance():
            assert telemetry.span.attributes[PACE] == pytest.approx(0.04, rel=0.3)


# A provider at work


def hosted_search(silence):
    wire = ResponsesWire()
    yield from wire.opening(None)
    yield wire.add(type="web_search_call")
    yield wire.event("response.web_search_call.searching", **wire.place())
    yield from silence
    yield wire.event("response.web_search_call.completed", **wire.place())
    yield from wire.text(Text("found"))
    yield from wire.finish(Finish(Usage()))


def server_tool(silence):
    wire = MessagesWire()
    yield from wire.opening(None)
    yield from wire.block("server_tool_use", id="call-1", name="web_search", input={})
    yield from wire.stop_block()
    yield wire.event("ping")
    yield from silence
    result = {"type": "web_search_tool_result", "tool_use_id": "call-1", "content": []}
    wire.blocks.append(result["type"])
    yield wire.event("content_block_start", index=2, content_block=result)
    yield from wire.text(Text("found"))
    yield from wire.finish(Finish(Usage()))


def running_code(silence):
    wire = GeminiWire()
    yield wire.chunk({"executableCode": {"language": "PYTHON", "code": "1 + 1"}})
    yield from silence
    yield wire.chunk({"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "2"}})
    yield from wire.text(Text("found"))
    yield from wire.finish(Finish(Usage()))


@through("openai-responses", "anthropic-messages", "google-gemini")
async def test_the_providers_own_tool_is_no_stall(driver, server, telemetry, instrument):
    script = {ResponsesWire: hosted_search, MessagesWire: server_tool, GeminiWire: running_code}
    await driver.run(server, *script[driver.wire]([]))  # The SDK's first parsing is slow.
    instrument(driver.instrumentor, stall_seconds=0.3)
    gate, states = Gate(), []

    def look():
        gate.reached.wait(10)
        states.append(telemetry.open_streams())
        gate.open()

    threading.Thread(target=look).start()
    await driver.run(server, *script[driver.wire]([Pause(0.5), gate]))

    attributes = telemetry.streams[-1].attributes
    assert states == [{"flowing": 1}]
    assert attributes["firsttoken.stalls"] == 0
    with tolerance():
        assert max(attributes["firsttoken.longest_gap"], attributes["firsttoken.app_time"]) < 0.3
    assert PACE not in attributes


@through("anthropic-beta")
@pytest.mark.parametrize(("estimate", "stalls"), [(50, 0), (None, 1)])
async def test_progress_of_hidden_thinking_is_no_stall(
    driver, server, telemetry, instrument, estimate, stalls
):
    instrument(driver.instrumentor, stall_seconds=0.4)
    wire = MessagesWire()
    body = [*wire.opening(None), *wire.text(Text("So")), *wire.block("thinking", thinking="")]
    progress = wire.delta(type="thinking_delta", thinking="", estimated_tokens=estimate)
    body += [Pause(0.1), wire.event("ping"), progress] * 6
    body += [*wire.text(Text("then")), *wire.finish(Finish(Usage()))]
    # The SDK takes as long as a stall over its first event of each shape.
    await driver.run(server, *(step for step in body if not isinstance(step, Pause)))
    await driver.run(server, *body)

    assert telemetry.streams[-1].attributes["firsttoken.stalls"] == stalls


@through("openai-responses")
async def test_a_request_for_approval_is_a_tool_call(driver, server, telemetry):
    wire = ResponsesWire()
    item = wire.add(type="mcp_approval_request", name="f", arguments="{}", server_label="s")
    await driver.run(server, item, *wire.finish(Finish(Usage())))

    assert event(telemetry.span, FIRST_TOKEN).attributes["kind"] == "tool_call"
