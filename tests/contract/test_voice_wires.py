"""The scripted events of voice are what the SDKs' types describe. Those of speech have no type."""

import json
import warnings

import pytest

from tests.dialects.sdk_types import models, named
from tests.support import voice_wires as wires
from tests.support.must_run import does_not_apply
from tests.support.script import Failure, Finish, Opening, Reasoning, Text, Tool, Usage
from tests.support.sdks import older_than

OPENAI_TYPES = {
    wires.RealtimeTextWire: "openai.types.realtime:RealtimeServerEvent",
    wires.RealtimeAudioWire: "openai.types.realtime:RealtimeServerEvent",
    wires.LiveSpeechWire: "openai.types.live:ServerEvent",
    wires.LiveBackEndWire: "openai.types.live:ServerEvent",
    wires.TranscriptionWire: "openai.types.audio:TranscriptionStreamEvent",
}


def every_event(driver):
    steps = [Opening(), Text("w0"), Finish(Usage()), Finish(at_limit=True)]
    steps += [Reasoning("hm")] if driver.has("reasoning") else []
    steps += [Tool()] if driver.has("tools") else []
    # Over HTTP, the SDK raises an error before it looks for a type.
    steps += [] if driver.has("http") else [Failure()]
    pieces = (piece for piece in driver.wire.response(*steps).body if isinstance(piece, bytes))
    return [json.loads(piece.removeprefix(b"data: ")) for piece in pieces]


@pytest.mark.drivers(only=lambda driver: driver.wire in OPENAI_TYPES and driver.is_async)
def test_openais_events(driver):
    if older_than("openai", "3.76"):
        pytest.skip(does_not_apply("this release lacks some of the fields"))
    found = models(named(OPENAI_TYPES[driver.wire]))
    types = {model.model_fields["type"].annotation.__args__[0]: model for model in found}
    for each in every_event(driver):
        assert not types[each["type"]].model_validate(each).model_extra


@pytest.mark.drivers(only=lambda driver: issubclass(driver.wire, wires.GeminiLiveTextWire))
def test_geminis_messages(driver):
    message_type = named("google.genai.types:LiveServerMessage")
    for each in every_event(driver):
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # The SDK only warns of an unknown enum's value.
            assert message_type.model_validate_json(json.dumps(each)).model_fields_set
