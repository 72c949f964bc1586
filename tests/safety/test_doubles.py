"""A program's own tests patch and fake the SDKs. That works as it does without us."""

import warnings
from types import SimpleNamespace
from unittest import mock

import pytest

from tests.support.must_run import does_not_apply, need_sdk, needs_sdk
from tests.support.script import MODEL, answer
from tests.support.sdks import anthropic_client, older_than, openai_client
from tests.support.wires import ChatWire, MessagesWire

pytestmark = pytest.mark.also_in("each-sdk")
SDKS = {
    "openai": ("OpenAI", openai_client, ChatWire, lambda client: client.chat.completions),
    "anthropic": ("Anthropic", anthropic_client, MessagesWire, lambda client: client.messages),
}
ASK = {"model": MODEL, "messages": [], "max_tokens": 5, "stream": True}


@pytest.fixture(params=[pytest.param(name, marks=needs_sdk(name)) for name in SDKS])
def sdk(request, server):
    name, make, wire, resource = SDKS[request.param]
    server.queue(wire.response(*answer()))
    return SimpleNamespace(
        instrumentor=f"{name}Instrumentor",
        kind=getattr(need_sdk(request.param), name),
        client=lambda: make(server.url),
        is_faked=lambda client: resource(client).create(**ASK) == "fake",
    )


def made_inside_a_patch(sdk):
    with mock.patch.object(sdk.kind, "post", autospec=True, return_value="fake"):
        client = sdk.client()
        inside = sdk.is_faked(client)
    return inside, sdk.is_faked(client), sdk.is_faked(sdk.client())


def class_patched_after_use(sdk):
    client = sdk.client()
    before = sdk.is_faked(client)
    with mock.patch.object(sdk.kind, "post", return_value="fake"):
        return before, sdk.is_faked(client), sdk.is_faked(sdk.client())


def client_patched_after_use(sdk):
    client = sdk.client()
    before = sdk.is_faked(client)
    with mock.patch.object(client, "post", return_value="fake"):
        return before, sdk.is_faked(client)


def client_patched_before_use(sdk):
    client = sdk.client()
    with mock.patch.object(client, "post", return_value="fake"):
        inside = sdk.is_faked(client)
    return inside, sdk.is_faked(client)


@pytest.mark.parametrize(
    "scene",
    [
        made_inside_a_patch,
        class_patched_after_use,
        client_patched_after_use,
        client_patched_before_use,
    ],
)
def test_a_patch_of_a_client_reaches_the_same_calls(scene, sdk, server, instrument):
    without_us = scene(sdk), len(server.requests)
    server.requests.clear()
    instrument(sdk.instrumentor)

    assert (scene(sdk), len(server.requests)) == without_us


def test_a_fake_http_client_under_ollama_is_no_fault(instrument, warnings_logged):
    ollama = need_sdk("ollama")
    instrument("OllamaInstrumentor")
    with mock.patch("httpx.Client") as fake:
        response = fake.return_value.stream.return_value.__enter__.return_value
        response.iter_lines.return_value = ['{"message": {"role": "assistant", "content": "Hi"}}']
        chunks = list(ollama.Client().chat(MODEL, [], stream=True))

    assert [chunk.message.content for chunk in chunks] == ["Hi"]
    assert warnings_logged == []


@pytest.mark.parametrize("double", [SimpleNamespace, mock.Mock, mock.MagicMock])
def test_a_stream_built_on_a_fake_response_is_no_fault(double, server, instrument, warnings_logged):
    openai = need_sdk("openai")
    instrument("OpenAIInstrumentor")
    body = ChatWire.response(*answer()).body
    response = double(iter_bytes=lambda: iter(body), close=lambda: None)
    stream = openai.Stream(cast_to=object, response=response, client=openai_client(server.url))

    assert len(list(stream)) == len(body) - 1
    stream.close()
    assert warnings_logged == []


@pytest.mark.parametrize("stream", [False, True])
def test_a_deprecation_warning_is_blamed_on_the_program(stream, server, instrument):
    openai = need_sdk("openai")
    if older_than("openai", "2.16"):
        pytest.skip(does_not_apply("this release has no such warning"))
    instrument("OpenAIInstrumentor")
    server.queue(ChatWire.response(*answer()))
    client, options = openai_client(server.url), {"stream_cls": openai.Stream[object]}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        client.post("/chat/completions", cast_to=object, body=b"{}", stream=stream, **options)

    assert [each.filename for each in caught if each.category is DeprecationWarning] == [__file__]


def test_an_async_method_rejects_a_bad_argument_before_it_is_awaited(server, instrument):
    need_sdk("google.genai")
    from tests.contract.drivers.google_genai import client

    instrument("GoogleGenAIInstrumentor")
    stream = client(server.url, is_async=True).models.generate_content_stream
    for _ in range(2):  # Arguments that fit must not let a later call's pass.
        stream(model="m", contents="Hi").close()
        with pytest.raises(TypeError, match="colour"):
            stream(model="m", colour="red")
