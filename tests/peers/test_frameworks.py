"""LLM spans that are not current while the SDK is called: LangChain's and LlamaIndex's."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult

from tests.contract.driver import API_KEY, MESSAGES
from tests.peers.packages import require
from tests.support.script import MODEL, Failure, Finish, Opening, Usage, answer, words
from tests.support.sdks import openai_client
from tests.support.server import Gate, Pause, refusal
from tests.support.telemetry import COMPLETE, FIRST_TOKEN, Telemetry, event, outcome, until
from tests.support.wires import ChatWire, MessagesWire

pytestmark = pytest.mark.only_in("peer-langchain", "peer-llamaindex")
OPENINFERENCE_LANGCHAIN = "openinference.instrumentation.langchain", "LangChainInstrumentor"
OPENINFERENCE_LLAMA_INDEX = "openinference.instrumentation.llama_index", "LlamaIndexInstrumentor"
OTHER_LANGCHAIN_PEERS = [
    ("opentelemetry.instrumentation.langchain", "LangchainInstrumentor"),
    ("opentelemetry.instrumentation.genai.langchain", "LangChainInstrumentor"),
]


@contextlib.contextmanager
def active(peer, telemetry):
    instrumentor = getattr(require(peer[0]), peer[1])()
    instrumentor.instrument(**telemetry.providers)
    try:
        yield
    finally:
        instrumentor.uninstrument()


class LangChain:
    peer = OPENINFERENCE_LANGCHAIN
    wire = ChatWire

    def __init__(self, url):
        self.model = require("langchain_openai").ChatOpenAI(
            model=MODEL, base_url=f"{url}/v1", api_key=API_KEY, max_retries=0
        )

    def stream(self, prompt):
        return self.model.stream(prompt)

    async def astream(self, prompt):
        return self.model.astream(prompt)


class LangChainAnthropic(LangChain):
    wire = MessagesWire

    def __init__(self, url):
        self.model = require("langchain_anthropic").ChatAnthropic(
            model=MODEL, base_url=url, api_key=API_KEY, max_retries=0, max_tokens=50
        )


class LangChainSyncOnly(LangChain):
    """A model with no async code, as Bedrock's is: `astream` runs it in an executor."""

    def __init__(self, url):
        from langchain_core.language_models import BaseChatModel
        from langchain_core.messages import AIMessageChunk
        from langchain_core.outputs import ChatGenerationChunk

        class SyncOnly(BaseChatModel):
            _llm_type = property(lambda _: "sync-only")

            def _generate(self, *_, **__):
                raise NotImplementedError

            def _stream(self, messages, stop=None, run_manager=None, **_):
                said = [{"role": "user", "content": messages[0].content}]
                chat = openai_client(url).chat.completions
                with chat.create(model=MODEL, messages=said, stream=True) as stream:
                    for chunk in stream:
                        text = "".join(choice.delta.content or "" for choice in chunk.choices)
                        yield ChatGenerationChunk(message=AIMessageChunk(text))

        self.model = SyncOnly()


class LlamaIndex:
    peer = OPENINFERENCE_LLAMA_INDEX
    wire = ChatWire

    def __init__(self, url):
        self.message = require("llama_index.core.llms").ChatMessage
        self.model = require("llama_index.llms.openai_like").OpenAILike(
            model=MODEL, api_base=f"{url}/v1", api_key=API_KEY, is_chat_model=True, max_retries=0
        )

    def stream(self, prompt):
        return self.model.stream_chat([self.message(content=prompt)])

    async def astream(self, prompt):
        return await self.model.astream_chat([self.message(content=prompt)])


class LlamaIndexComplete(LlamaIndex):
    def stream(self, prompt):
        return self.model.stream_complete(prompt)

    async def astream(self, prompt):
        return await self.model.astream_complete(prompt)


FRAMEWORKS = {
    "langchain": LangChain,
    "langchain-anthropic": LangChainAnthropic,
    "langchain-executor": LangChainSyncOnly,
    "llama_index": LlamaIndex,
    "llama_index-complete": LlamaIndexComplete,
}
only_langchain = pytest.mark.parametrize("framework", ["langchain"], indirect=True)
both_ways = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


@pytest.fixture(params=FRAMEWORKS)
def framework(request, server, telemetry, instrument):
    kind = FRAMEWORKS[request.param]
    with active(kind.peer, telemetry):
        instrument("OpenAIInstrumentor")
        instrument("AnthropicInstrumentor")
        yield kind(server.url)


async def read(framework, is_async, prompt="hello"):
    if is_async:
        return [chunk async for chunk in await framework.astream(prompt)]
    return list(framework.stream(prompt))


def adopted(telemetry):
    (span,) = telemetry.streams
    assert span.attributes["openinference.span.kind"] == "LLM"
    assert "firsttoken" not in {span.instrumentation_scope.name for span in telemetry.spans}
    return span


@both_ways
async def test_the_marker_lands_on_the_llm_span(framework, server, telemetry, is_async):
    server.queue(framework.wire.response(Opening(), Pause(0.05), *words(), Finish(Usage())))
    await read(framework, is_async)
    span = adopted(telemetry)
    first, last = event(span, FIRST_TOKEN), event(span, COMPLETE)
    assert first.attributes["ttfb_ms"] == (first.timestamp - span.start_time) / 1e6 >= 50
    assert first.timestamp <= last.timestamp
    assert (outcome(span), last.attributes["total_tokens"]) == ("complete", Usage().output)
    assert telemetry.samples("firsttoken.time_to_first_token") == 1


@pytest.mark.parametrize("framework", ["langchain", "llama_index"], indirect=True)
async def test_a_long_stream_keeps_both_events(framework, server, telemetry):
    server.queue(framework.wire.response(*answer(3000)))
    await read(framework, False)
    span = adopted(telemetry)
    assert event(span, FIRST_TOKEN).attributes["kind"] == "text"
    assert event(span, COMPLETE).attributes["total_chunks"] == 3003


@both_ways
async def test_an_error_in_the_stream(framework, server, telemetry, is_async):
    server.queue(framework.wire.response(Opening(), *words(), Failure()))
    with pytest.raises(Exception, match="fell over"):
        await read(framework, is_async)
    assert outcome(adopted(telemetry)) == "error"


def test_closing_early(framework, server, telemetry):
    server.queue(framework.wire.response(Opening(), *words(5), Gate()))
    stream = framework.stream("hello")
    for _ in range(4):
        next(stream)
    stream.close()
    span = adopted(telemetry)
    assert event(span, FIRST_TOKEN)
    assert outcome(span) in ("closed", "abandoned")


@both_ways
async def test_concurrent_calls_each_find_their_own(framework, server, telemetry, is_async):
    """All are open at once, and the server's token count tells which prompt it answered."""
    prompts, gate = [f"prompt-{number}" for number in range(3, 8)], Gate()

    def reply(request):
        server.requests.append(request)
        (number,) = [n for n, prompt in enumerate(prompts, 3) if prompt.encode() in request.body]
        steps = Opening(), *words(), Finish(Usage(output=number))
        return framework.wire.response(*steps, before_headers=gate)

    server.answer = reply
    with ThreadPoolExecutor(len(prompts)) as pool:
        asyncio.get_running_loop().set_default_executor(pool)
        reading = asyncio.gather(
            *(
                read(framework, True, p)
                if is_async
                else asyncio.to_thread(list, framework.stream(p))
                for p in prompts
            )
        )
        await until(lambda: len(server.requests) == len(prompts))
        gate.open()
        await reading
    assert len(telemetry.streams) == len(prompts)
    for span in telemetry.streams:
        number = event(span, COMPLETE).attributes["total_tokens"]
        assert f"prompt-{number}" in span.attributes["input.value"]


@only_langchain
@both_ways
async def test_langchain_invoke_that_streams_inside_a_chain(framework, server, telemetry, is_async):
    from langchain_core.output_parsers import StrOutputParser

    server.queue(ChatWire.response(*answer()))
    chain = framework.model.bind(stream=True) | StrOutputParser()
    assert (await chain.ainvoke("hello") if is_async else chain.invoke("hello")) == "w0 w1 w2 "
    assert outcome(adopted(telemetry)) == "complete"


@only_langchain
def test_langchain_chain_span_is_not_adopted(framework, server, telemetry):
    from langchain_core.runnables import RunnableLambda

    def call_the_sdk(_):
        chat = openai_client(server.url).chat.completions
        return list(chat.create(model=MODEL, messages=MESSAGES, stream=True))

    server.queue(ChatWire.response(*answer()))
    RunnableLambda(call_the_sdk).invoke("hello")
    assert [span.instrumentation_scope.name for span in telemetry.streams] == ["firsttoken"]


def test_a_direct_call_between_two_chunks_has_its_own_span(framework, server, telemetry):
    server.queue(framework.wire.response(*answer()), ChatWire.response(*answer()))
    stream = framework.stream("hello")
    next(stream)
    chat = openai_client(server.url).chat.completions
    list(chat.create(model=MODEL, messages=MESSAGES, stream=True))
    list(stream)
    scopes = [span.instrumentation_scope.name for span in telemetry.streams]
    assert scopes == ["firsttoken", framework.peer[0]]


@only_langchain
def test_langchain_fallback_is_a_stream_for_each_model(framework, server, telemetry):
    server.queue(refusal(500), ChatWire.response(*answer()))
    list(framework.model.with_fallbacks([framework.model]).stream("hello"))
    assert [outcome(span) for span in telemetry.streams] == ["error", "complete"]
    assert {span.attributes["openinference.span.kind"] for span in telemetry.streams} == {"LLM"}


class OnlyOurs(Sampler):
    def should_sample(self, parent_context, trace_id, name, *_, **__):
        ours = name == f"chat {MODEL}"
        return SamplingResult(Decision.RECORD_AND_SAMPLE if ours else Decision.DROP)

    def get_description(self):
        return "only ours"


def test_an_unsampled_langchain_span_is_not_replaced(server, instrument):
    telemetry, kind = Telemetry(sampler=OnlyOurs()), LangChain
    instrument("OpenAIInstrumentor", **telemetry.providers)
    server.queue(ChatWire.response(*answer()))
    with active(kind.peer, telemetry):
        list(kind(server.url).stream("hello"))
    assert telemetry.spans == []
    assert telemetry.samples("firsttoken.time_to_first_token") == 1


@both_ways
@pytest.mark.parametrize("peer", OTHER_LANGCHAIN_PEERS, ids=["openllmetry", "otel"])
async def test_other_langchain_instrumentors(
    peer, server, telemetry, instrument, is_async, monkeypatch
):
    # OpenLLMetry's `uninstrument` leaves its wrapper of this in place.
    managers = require("langchain_core.callbacks").BaseCallbackManager
    monkeypatch.setattr(managers, "__init__", vars(managers)["__init__"])
    instrument("OpenAIInstrumentor")
    server.queue(ChatWire.response(*answer()))
    with active(peer, telemetry):
        await read(LangChain(server.url), is_async)
    (span,) = telemetry.spans
    assert span.instrumentation_scope.name != "firsttoken"
    assert event(span, FIRST_TOKEN)
    assert telemetry.samples("gen_ai.client.operation.duration") == 1
    assert telemetry.samples("gen_ai.client.token.usage") == 2
    assert telemetry.samples("gen_ai.client.operation.time_to_first_chunk") == 1
