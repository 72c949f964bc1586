"""An answer that an SDK puts together from several responses is one stream."""

import asyncio
import contextlib
import inspect
import threading

import pytest

from tests.contract.driver import MESSAGES, Reader
from tests.support.gemini_wire import GeminiWire
from tests.support.must_run import does_not_apply, need_sdk
from tests.support.script import (
    MODEL,
    RESPONSE_MODEL,
    Failure,
    Finish,
    Opening,
    Text,
    Tool,
    Usage,
    answer,
    words,
)
from tests.support.sdks import anthropic_client, older_than
from tests.support.server import Gate, Pause, Response, refusal
from tests.support.telemetry import outcome, until
from tests.support.wires import MessagesWire

LAST_MODEL = "spare-model"
STALL_SECONDS = 0.2


def from_last_model(response):
    response.body = [
        step.replace(RESPONSE_MODEL.encode(), LAST_MODEL.encode())
        if isinstance(step, bytes)
        else step
        for step in response.body
    ]
    return response


def need(module, name):
    if not hasattr(module, name):
        pytest.skip(does_not_apply(f"this release has no {name}"))
    return getattr(module, name)


def stopping(reason, **details):
    """Claude's first response, which has 5 tokens."""
    wire = MessagesWire()
    delta = {"stop_reason": reason, "stop_details": details}
    return Response(
        [
            *wire.opening(None),
            *wire.text(Text("first ")),
            *wire.stop_block(),
            wire.event("message_delta", delta=delta, usage={"output_tokens": 5}),
            wire.event("message_stop"),
        ]
    )


def with_middleware(middleware, url, is_async):
    client = anthropic_client(url, is_async, middleware=[middleware])
    return client.beta.messages.create(model=MODEL, messages=MESSAGES, max_tokens=9, stream=True)


class Resuming:
    instrumentor, wire, retries, output_tokens = "AnthropicInstrumentor", MessagesWire, 0, 5 + 7

    def first(self):
        resumption = {"type": "available", "token": "token-1"}
        return stopping("max_tokens", type="max_tokens", resumption=resumption)

    def call(self, url, is_async):
        middleware = need(need_sdk("anthropic"), "BetaAutoResumeMiddleware")(max_resumes=2)
        return with_middleware(middleware, url, is_async)


class FallingBack(Resuming):
    def first(self):
        return stopping("refusal", type="refusal", fallback_credit_token="token-1")

    def call(self, url, is_async):
        anthropic = need_sdk("anthropic")
        middleware = need(anthropic, "BetaRefusalFallbackMiddleware")([{"model": LAST_MODEL}])
        with anthropic.BetaFallbackState():
            return with_middleware(middleware, url, is_async)


class InThread(Resuming):
    def call(self, url, is_async):
        middleware = need(need_sdk("anthropic"), "BetaAutoResumeMiddleware")(max_resumes=2)
        messages = anthropic_client(url, is_async, middleware=[middleware]).beta.messages
        thread = messages.thread(model=MODEL, max_tokens=9, messages=MESSAGES)
        self.manager = thread.stream()
        return self.manager.__aenter__() if is_async else self.manager.__enter__()


class Continuing:
    instrumentor, wire, retries, output_tokens = "GoogleGenAIInstrumentor", GeminiWire, 0, 5 + 7

    def first(self):
        usage = {"promptTokenCount": 30, "candidatesTokenCount": 5}
        more = {"finishReason": "CONTINUATION", "continuationToken": "dG9rZW4="}
        return Response([GeminiWire().chunk({"text": "first "}, usage=usage, **more)])

    def call(self, url, is_async):
        from tests.contract.drivers.google_genai import generate

        need(need_sdk("google.genai.models").Models, "_generate_content_stream_with_continuation")
        return generate(is_async, url)


class Routing:
    """The first response is a failed attempt. It never counts its output, so no sum is known."""

    instrumentor, wire, retries, output_tokens = "LiteLLMInstrumentor", MessagesWire, 1, None

    def first(self):
        return MessagesWire.response(Opening(), Text("first "), Failure())

    def call(self, url, is_async):
        from tests.contract.drivers.litellm import deployment

        litellm = need_sdk("litellm")
        if older_than("litellm", "1.114") or not is_async:
            pytest.skip(does_not_apply("goes on after output only in async calls, and lately"))
        models = {"first": MODEL, "second": LAST_MODEL}
        router = litellm.Router(
            model_list=[
                {
                    "model_name": name,
                    "litellm_params": deployment("anthropic", url, model),
                    "model_info": {"supports_assistant_prefill": True},
                }
                for name, model in models.items()
            ],
            fallbacks=[{"first": ["second"]}],
            num_retries=0,
            enable_mid_stream_fallback_continuation=True,
        )
        options = {"stream_options": {"include_usage": True}, "max_retries": 0}
        return router.acompletion(model="first", messages=MESSAGES, stream=True, **options)


@pytest.fixture(
    params=[Resuming, InThread, FallingBack, Continuing, Routing], ids=lambda way: way.__name__
)
def way(request, instrument):
    instrument(request.param.instrumentor, stall_seconds=STALL_SECONDS)
    return request.param()


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def start(request, way, server):
    async def open_with(second):
        server.queue(way.first(), second)
        stream = way.call(server.url, request.param)
        return Reader(await stream if inspect.isawaitable(stream) else stream, request.param)

    return open_with


async def test_one_span_with_the_last_model_and_the_sum(way, start, server, telemetry):
    paced = [step for word in words(7) for step in (Pause(0.01), word)]
    second = way.wire.response(Opening(), Pause(0.1), *paced, Finish(Usage()))
    await (await start(from_last_model(second))).read_all()

    attributes = telemetry.span.attributes
    assert (len(server.requests), outcome(telemetry.span)) == (2, "complete")
    assert attributes["gen_ai.response.model"] == LAST_MODEL
    assert attributes["gen_ai.response.finish_reasons"][0].lower() in ("stop", "end_turn")
    assert attributes["gen_ai.usage.input_tokens"] == 30 + 30
    assert attributes.get("gen_ai.usage.output_tokens") == way.output_tokens
    assert attributes["firsttoken.retries"] == way.retries
    assert "firsttoken.time_per_output_token" not in attributes
    assert telemetry.samples("firsttoken.time_to_first_token") == 1


async def test_a_second_response_that_fails(way, start, telemetry):
    reader = await start(way.wire.response(Opening(), Text("more"), Failure()))
    with pytest.raises(Exception, match="fell over"):
        await reader.read_all()

    assert outcome(telemetry.span) == "error"


async def test_a_second_request_that_is_refused(way, start, telemetry):
    """The middleware for refusals then gives the program the first response's refusal."""
    is_fallback = isinstance(way, FallingBack)
    reader = await start(refusal(400))
    with contextlib.nullcontext() if is_fallback else pytest.raises(Exception):
        await reader.read_all()

    assert outcome(telemetry.span) == ("complete" if is_fallback else "error")


async def test_a_second_response_that_hangs(way, start, telemetry):
    second = way.wire.response(Opening(), *words(), Finish(Usage()))
    gate = second.before_headers = Gate()
    reader, seen = await start(second), []

    def watch():
        try:
            gate.reached.wait(10)
            asyncio.run(until(lambda: telemetry.open_streams() == {"stalled": 1}))
            seen.append("stalled")
        finally:
            gate.open()

    threading.Thread(target=watch).start()
    await reader.read_all()

    assert seen == ["stalled"]
    assert telemetry.span.attributes["firsttoken.stalls"] >= 1


def test_the_rounds_of_a_tool_loop_stay_separate_calls(server, telemetry, instrument):
    anthropic = need_sdk("anthropic")
    middleware = need(anthropic, "BetaAutoResumeMiddleware")(max_resumes=2)
    instrument("AnthropicInstrumentor")

    @anthropic.beta_tool
    def look_up(city: str) -> str:
        """Looks a city up."""
        return city

    calling = MessagesWire.response(Opening(), Tool(), Finish(Usage()))
    calling.body = [step.replace(b"end_turn", b"tool_use") for step in calling.body]
    server.queue(calling, Resuming().first(), MessagesWire.response(*answer()))
    messages = anthropic_client(server.url, middleware=[middleware]).beta.messages
    ask = {"model": MODEL, "messages": MESSAGES, "max_tokens": 9}
    messages.tool_runner(**ask, tools=[look_up], stream=True).until_done()

    counts = [span.attributes["gen_ai.usage.output_tokens"] for span in telemetry.streams]
    assert (len(server.requests), counts) == (3, [7, 5 + 7])
