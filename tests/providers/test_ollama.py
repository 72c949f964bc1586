import importlib
import json

import pytest

from tests.contract.driver import MESSAGES
from tests.contract.drivers.ollama import client
from tests.support.must_run import need_sdk
from tests.support.ollama_wire import OllamaChatWire
from tests.support.script import MODEL, answer
from tests.support.server import Response
from tests.support.telemetry import outcome

pytestmark = pytest.mark.also_in("ollama-oldest")
need_sdk("ollama")


def test_the_modules_own_functions(server, telemetry, instrument, monkeypatch):
    sdk = importlib.import_module("ollama")
    monkeypatch.setattr(sdk.chat.__self__._client, "base_url", server.url)
    instrument("OllamaInstrumentor")
    server.queue(OllamaChatWire.response(*answer()))
    list(sdk.chat(MODEL, MESSAGES, stream=True, options=sdk.Options(temperature=0.5)))

    assert outcome(telemetry.span) == "complete"
    assert telemetry.span.attributes["gen_ai.request.temperature"] == 0.5


def test_downloads_and_whole_answers_are_left_alone(server, telemetry, instrument):
    instrument("OllamaInstrumentor")
    whole = {"message": {"role": "assistant", "content": "hi"}, "done": True}
    server.queue(Response([b'{"status": "success"}\n']), Response([json.dumps(whole).encode()]))

    assert [step.status for step in client(server.url).pull(MODEL, stream=True)] == ["success"]
    assert client(server.url).chat(MODEL, MESSAGES).message.content == "hi"
    assert telemetry.spans == []
