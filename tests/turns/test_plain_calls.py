"""A model call that does not stream has no span, but it is a part of the user's wait."""

import contextlib
import importlib
import inspect

import pytest

import firsttoken
from tests.contract.driver import MESSAGES
from tests.contract.drivers import cohere, google_genai, groq, mistral, ollama, watsonx
from tests.contract.drivers.litellm import deployment
from tests.support import bedrock
from tests.support.must_run import need_sdk
from tests.support.script import MODEL
from tests.support.sdks import anthropic_client, openai_client
from tests.support.server import Pause, refusal
from tests.support.telemetry import events

pytestmark = pytest.mark.also_in("other-sdks")
CHAT = {"model": MODEL, "messages": MESSAGES, "max_tokens": 5}
TEXT = {"model": MODEL, "input": "text"}
DOCUMENTS = {"query": "a", "documents": ["b"]}


def litellm(function, prefix, url, **arguments):
    call = getattr(importlib.import_module("litellm"), function)
    return call(**deployment(prefix, url), **arguments, max_retries=0)


async def aiobotocore(url):
    await (await bedrock.async_client(url)).converse(modelId=MODEL)


INSTRUMENTORS = {
    "openai": "OpenAI",
    "anthropic": "Anthropic",
    "groq": "Groq",
    "litellm": "LiteLLM",
    "cohere": "Cohere",
    "mistralai": "Mistral",
    "ollama": "Ollama",
    "boto3": "Bedrock",
    "aiobotocore": "Bedrock",
    "google.genai": "GoogleGenAI",
    "ibm_watsonx_ai": "Watsonx",
}
CALLS = [
    ("openai", "chat", lambda url: openai_client(url).chat.completions.create(**CHAT)),
    ("openai", "chat", lambda url: openai_client(url, True).responses.create(**TEXT)),
    ("openai", "embeddings", lambda url: openai_client(url, True).embeddings.create(**TEXT)),
    ("openai", "moderation", lambda url: openai_client(url).moderations.create(**TEXT)),
    ("anthropic", "chat", lambda url: anthropic_client(url).messages.create(**CHAT)),
    ("groq", "chat", lambda url: groq.client(url, True).chat.completions.create(**CHAT)),
    ("litellm", "chat", lambda url: litellm("completion", "openai", url, messages=MESSAGES)),
    ("litellm", "chat", lambda url: litellm("acompletion", "openai", url, messages=MESSAGES)),
    ("litellm", "embeddings", lambda url: litellm("aembedding", "openai", url, input=["a"])),
    ("litellm", "rerank", lambda url: litellm("rerank", "cohere", url, **DOCUMENTS)),
    ("cohere", "chat", lambda url: cohere.client(url).chat(**CHAT)),
    ("cohere", "rerank", lambda url: cohere.client(url, True).rerank(model=MODEL, **DOCUMENTS)),
    ("mistralai", "chat", lambda url: mistral.client(url).chat.complete_async(**CHAT)),
    (
        *("mistralai", "embeddings"),
        lambda url: mistral.client(url).embeddings.create(model=MODEL, inputs="a"),
    ),
    ("ollama", "chat", lambda url: ollama.client(url, True).chat(MODEL, MESSAGES)),
    ("ollama", "embeddings", lambda url: ollama.client(url).embed(**TEXT)),
    ("boto3", "chat", lambda url: bedrock.client(url).converse(modelId=MODEL)),
    ("aiobotocore", "chat", aiobotocore),
    (
        *("google.genai", "generate_content"),
        lambda url: google_genai.client(url).models.generate_content(model=MODEL, contents="a"),
    ),
    (
        *("google.genai", "embeddings"),
        lambda url: google_genai.client(url, True).models.embed_content(model=MODEL, contents="a"),
    ),
    ("ibm_watsonx_ai", "chat", lambda url: watsonx.inference(url).chat(MESSAGES)),
    ("ibm_watsonx_ai", "text_completion", lambda url: watsonx.inference(url).generate_text("a")),
]


@pytest.mark.parametrize(("sdk", "operation", "call"), CALLS)
async def test_it_is_one_earlier_call(sdk, operation, call, server, telemetry, instrument):
    need_sdk(sdk)
    for name in {"OpenAI", INSTRUMENTORS[sdk]}:
        instrument(f"{name}Instrumentor")
    server.queue(slow := refusal(400))  # A refusal has one shape in every SDK.
    slow.before_headers = Pause(0.1)
    with firsttoken.start_turn("bot", **telemetry.providers):
        with contextlib.suppress(Exception):
            if inspect.isawaitable(result := call(server.url)):
                await result
        list(firsttoken.observe(["Hello"], **telemetry.providers))
        firsttoken.record_first_word()

    _, turn = telemetry.spans
    plain, _ = (dict(event.attributes) for event in events(turn, "firsttoken.turn.call"))
    earlier = turn.attributes["firsttoken.turn.wait.earlier_calls"]
    assert 0.1 <= earlier == pytest.approx(plain.pop("duration"))
    assert plain == {
        "gen_ai.operation.name": operation,
        "gen_ai.request.model": MODEL,
        "streamed": False,
    }


def test_a_request_that_asks_no_model_is_the_programs_time(server, telemetry, instrument):
    need_sdk("openai")
    instrument("OpenAIInstrumentor")
    with firsttoken.start_turn("bot", **telemetry.providers):
        with contextlib.suppress(Exception):
            openai_client(server.url).batches.cancel("batch-1")
        firsttoken.record_first_word()

    assert len(server.requests) == 1
    assert telemetry.span.attributes["firsttoken.turn.calls"] == 0
