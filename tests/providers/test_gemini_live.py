"""Gemini's Live API, through the SDK and a real socket."""

import asyncio
import contextlib
import warnings

import pytest

from tests.contract.drivers import google_live
from tests.support.must_run import does_not_apply, need_sdk
from tests.support.sdks import older_than
from tests.support.telemetry import FIRST_TOKEN, event

genai = need_sdk("google.genai")

from tests.support.sockets import (  # noqa: E402
    CLOSE,
    DROP,
    HEAR,
    ScriptedClock,
    SocketServer,
    figures,
    summary,
)

pytestmark = pytest.mark.also_in("genai-oldest")
IS_OLD = older_than("google-genai", "3.12")


def content(**fields):
    return {"serverContent": fields}


def parts(*some):
    return content(modelTurn={"parts": list(some)})


SETUP = [HEAR, {"setupComplete": {}}]
AUDIO = parts({"inlineData": {"mimeType": "audio/pcm;rate=24000", "data": "c2VjcmV0"}})
TEXT, THOUGHT = parts({"text": "Hello"}), parts({"text": "Hmm", "thought": True})
TRANSCRIPT = content(outputTranscription={"text": "secret"})
GENERATED, INTERRUPTED = content(generationComplete=True), content(interrupted=True)
USAGE = {"promptTokenCount": 11, "responseTokenCount": 7, "thoughtsTokenCount": 2}
COMPLETED = {**content(turnComplete=True), "usageMetadata": USAGE}
TOOLS = {"toolCall": {"functionCalls": [{"id": key, "name": "look", "args": {}} for key in "ab"]}}
SPEECH_START = {"voiceActivityDetectionSignal": {"vadSignalType": "VAD_SIGNAL_TYPE_SOS"}}
SPEECH_END = {"voiceActivityDetectionSignal": {"vadSignalType": "VAD_SIGNAL_TYPE_EOS"}}
ACTIVITY_END = {"voiceActivity": {"type": "ACTIVITY_END"}}
ANSWER = [0.25, TRANSCRIPT, 0.5, AUDIO, 0.125, AUDIO, GENERATED, 30, COMPLETED]
SPEECH = [3, SPEECH_START, 4, SPEECH_END]


def ask(session):
    return session.send_client_content(turns={"parts": [{"text": "secret"}]})


def tell(session):
    return session.send_client_content(turns={"parts": [{"text": "secret"}]}, turn_complete=False)


def live(**fields):
    return lambda session: session.send_realtime_input(**fields)


def result(key):
    answer = {"id": key, "name": "look", "response": {}}
    return lambda session: session.send_tool_response(function_responses=answer)


@pytest.fixture(autouse=True)
def instrumentor(instrument):
    return instrument("GoogleGenAIInstrumentor")


@pytest.fixture
def sockets():
    with SocketServer() as running:
        yield running


@pytest.fixture
def clock(sockets, monkeypatch):
    return ScriptedClock(sockets, monkeypatch)


def connect(sockets):
    return google_live.connect(sockets.url, "gemini-live", {"temperature": 0.5})


async def read(session):
    async with contextlib.aclosing(session.receive()) as messages:
        return await anext(messages)


async def play(sockets, *script):
    """Reads each message of the script, and gives the session to each function in it."""
    sockets.queue(*SETUP, *(HEAR if callable(step) else step for step in script))
    seen = []
    async with connect(sockets) as session:
        for step in script:
            if callable(step):
                await step(session)
            elif not isinstance(step, (int, float)):
                seen.append(await read(session))
    return seen


def test_the_scripted_messages_are_of_the_sdks_types():
    if IS_OLD:
        pytest.skip(does_not_apply("this release lacks the signals of speech"))
    for message in [*ANSWER, *SPEECH, TEXT, THOUGHT, INTERRUPTED, TOOLS]:
        if isinstance(message, dict):
            with warnings.catch_warnings():
                warnings.simplefilter("error")  # The SDK only warns of an unknown enum's value.
                assert genai.types.LiveServerMessage.model_validate(message).model_fields_set


async def test_a_response_is_timed_from_its_request(sockets, clock, telemetry):
    await play(sockets, tell, 60, content(), ask, *ANSWER)

    span = telemetry.span
    assert summary(telemetry) == [("request", 0.75, "complete")]
    assert span.name == "generate_content gemini-live"
    assert event(span, FIRST_TOKEN).attributes["kind"] == "audio"
    assert figures(span, "longest_gap", "stalls", "app_time") == (0.125, 0, 0)
    assert span.attributes.items() >= {
        ("gen_ai.provider.name", "gcp.gemini"),
        ("gen_ai.request.temperature", 0.5),
        ("gen_ai.usage.input_tokens", 11),
        ("gen_ai.usage.output_tokens", 9),
        ("server.port", sockets.port),
    }
    assert "secret" not in span.to_json()


ASKED = ("request", 0.75, "complete")
SPOKEN = ("speech_end", 0.75, "complete")
UNKNOWN = ("unknown", None, "complete")
CANCELLED = ("request", 0.75, "cancelled")
SOUND = live(audio={"data": b"sound", "mime_type": "audio/pcm"})
SCENES = {
    "speech": ([SOUND, *SPEECH, *ANSWER] * 2, [SPOKEN] * 2),
    "voice activity": ([1, ACTIVITY_END, *ANSWER], [SPOKEN]),
    "speech whose end is not told": ([SOUND, *ANSWER], [UNKNOWN]),
    "speech that has no answer": ([*SPEECH, COMPLETED, *ANSWER], [UNKNOWN]),
    "live text": ([live(text="secret"), *ANSWER], [ASKED]),
    "the program hears the speech end": (
        [live(activity_start={}), live(activity_end={}), SPEECH_START, SPEECH_END, *ANSWER],
        [ASKED],
    ),
    "an interruption": (
        [ask, *ANSWER[:4], SPEECH_START, INTERRUPTED, COMPLETED, 1, SPEECH_END, *ANSWER],
        [CANCELLED, SPOKEN],
    ),
    "an interruption in the playing": ([ask, *ANSWER[:7], 9, INTERRUPTED, COMPLETED], [CANCELLED]),
    "a request that interrupts": (
        [ask, *ANSWER[:4], ask, INTERRUPTED, COMPLETED, *ANSWER],
        [CANCELLED, ASKED],
    ),
    "a request in place of another": (
        [ask, 5, content(), ask, 1, INTERRUPTED, COMPLETED, *ANSWER],
        [("request", None, "cancelled"), ("request", 1.75, "complete")],
    ),
    "tools": ([ask, 0.75, TOOLS, result("a"), 5, content(), result("b"), *ANSWER], [ASKED] * 2),
    "tools, and a turn that completes late": (
        [ask, 0.75, TOOLS, result("a"), result("b"), COMPLETED, *ANSWER],
        [ASKED] * 2,
    ),
    "tools, and no answer to their results": (
        [ask, 0.75, TOOLS, result("a"), result("b"), 1, COMPLETED, 60, *ANSWER[1:]],
        [ASKED, ("request", None, "complete"), UNKNOWN],
    ),
    "a program that leaves in the playing": ([ask, *ANSWER[:7]], [ASKED]),
}


@pytest.mark.parametrize("scene", SCENES)
async def test_what_a_response_is_timed_from(sockets, clock, telemetry, scene):
    script, expected = SCENES[scene]
    if IS_OLD and any(step in script for step in (SPEECH_END, ACTIVITY_END)):
        pytest.skip(does_not_apply("this release lacks the signals of speech"))
    await play(sockets, *script)

    assert summary(telemetry) == expected
    assert not any(figures(span, "stalls")[0] for span in telemetry.streams)


async def test_thoughts_come_before_the_first_text(sockets, clock, telemetry):
    await play(sockets, ask, 0.5, THOUGHT, 1, TEXT, COMPLETED)

    assert event(telemetry.span, FIRST_TOKEN).attributes["kind"] == "reasoning"
    assert figures(telemetry.span, "time_to_first_token", "time_to_first_text") == (0.5, 1.5)


@pytest.mark.parametrize(("last", "outcome"), [(DROP, "error"), (CLOSE, "truncated")])
async def test_a_server_that_stops_in_mid_response(sockets, telemetry, instrumentor, last, outcome):
    async def run():
        with pytest.raises(Exception, match=r"1006|1000|no close frame") as raised:
            await play(sockets, ask, AUDIO, last)
        return raised.type, str(raised.value), sockets.heard[-2:], type(connect(sockets))

    watched = await run()
    instrumentor.uninstrument()

    assert watched == await run()
    assert figures(telemetry.span, "outcome") == (outcome,)


async def test_a_cancelled_task(sockets, telemetry):
    async def wait(session):
        asyncio.current_task().cancel()
        await read(session)

    await asyncio.wait([asyncio.create_task(play(sockets, ask, AUDIO, wait))])

    assert figures(telemetry.span, "outcome") == ("cancelled",)


@pytest.mark.parametrize("error", [{"code": 500}, {"error": {"code": 500, "message": "secret"}}])
async def test_an_error_that_comes_as_a_message(sockets, telemetry, error):
    with contextlib.suppress(Exception):  # What the SDK raises, if anything, varies by release.
        await play(sockets, ask, AUDIO, error)

    assert figures(telemetry.span, "outcome") == ("error",)
    assert telemetry.span.attributes["error.type"] == "500"
