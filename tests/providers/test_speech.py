"""Speech, transcriptions and images over HTTP."""

import contextlib
import inspect
import io
import wave

import pytest

import firsttoken
from tests.dialects.sdk_types import models, named
from tests.support.must_run import does_not_apply, need_sdk, needs_sdk
from tests.support.script import sse
from tests.support.sdks import older_than, openai_client
from tests.support.server import Gate, Pause, Response, refusal
from tests.support.telemetry import FIRST_TOKEN, event, events, outcome

pytestmark = pytest.mark.also_in("openai-oldest")
need_sdk("openai")

each_form = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
needs_events = pytest.mark.skipif(
    older_than("openai", "3.76"), reason=does_not_apply("this release lacks these streams")
)
WAIT = 0.3
SOUND = b"\x01\x02secret" * 200
USAGE = {"input_tokens": 11, "output_tokens": 7, "total_tokens": 18}
SPOKEN = sse({"type": "speech.audio.delta", "audio": "c2VjcmV0"})
SPEECH_DONE = sse({"type": "speech.audio.done", "usage": USAGE})
DELTA = {"type": "transcript.text.delta", "delta": "secret"}
SEGMENT = {"type": "transcript.text.segment", "id": "s", "start": 0.0, "end": 1.0}
SEGMENT |= {"speaker": "A", "text": "secret"}
DONE = {"type": "transcript.text.done", "text": "secret", "usage": {"type": "tokens", **USAGE}}
IMAGE = {"b64_json": "c2VjcmV0", "background": "auto", "created_at": 1, "output_format": "png"}
IMAGE |= {"quality": "low", "size": "auto"}
DRAFT = {"type": "image_generation.partial_image", "partial_image_index": 0, **IMAGE}
IMAGE_USAGE = {**USAGE, "input_tokens_details": {"image_tokens": 0, "text_tokens": 11}}
PICTURE = {"type": "image_generation.completed", "usage": IMAGE_USAGE, **IMAGE}


def wav_header():
    with wave.open(written := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 24000, 0, "NONE", ""))
    return written.getvalue()


def audio(*body):
    return Response(list(body), content_type="audio/mpeg")


@pytest.fixture(autouse=True)
def instrumentor(instrument):
    return instrument("OpenAIInstrumentor")


async def settled(result):
    return await result if inspect.isawaitable(result) else result


async def everything(items):
    return [item async for item in items] if hasattr(items, "__aiter__") else list(items)


@contextlib.asynccontextmanager
async def speaking(client):
    manager = client.audio.speech.with_streaming_response.create(
        model="tts", voice="alloy", input="secret"
    )
    async with contextlib.AsyncExitStack() as stack:
        is_async = hasattr(manager, "__aenter__")
        yield await settled(
            (stack.enter_async_context if is_async else stack.enter_context)(manager)
        )


async def speak(client):
    async with speaking(client) as response:
        return type(response), b"".join(await everything(response.iter_bytes()))


def provider_wait(span):
    return span.attributes["firsttoken.time_to_first_token"]


@each_form
@pytest.mark.parametrize(
    "response",
    [audio(Pause(WAIT), SOUND, SOUND), Response([Pause(WAIT), SPOKEN, SPOKEN, SPEECH_DONE])],
    ids=["audio", "events"],
)
async def test_speech_is_timed_to_its_first_audio(
    server, telemetry, instrumentor, response, is_async
):
    server.queue(refusal(429), response)
    heard = await speak(openai_client(server.url, is_async, retries=1))

    span = telemetry.span
    assert (span.name, outcome(span)) == ("generate_content tts", "complete")
    assert event(span, FIRST_TOKEN).attributes["kind"] == "audio"
    assert WAIT <= provider_wait(span) == span.attributes["firsttoken.time_to_first_text"]
    assert span.attributes["firsttoken.retry_reasons"] == ("429",)
    has_usage = response.content_type == "text/event-stream"
    assert span.attributes.get("gen_ai.usage.output_tokens") == (7 if has_usage else None)
    assert "firsttoken.time_per_output_token" not in span.attributes
    assert "secret" not in span.to_json()

    instrumentor.uninstrument()
    server.queue(Response(response.body[1:], content_type=response.content_type))
    assert heard == await speak(openai_client(server.url, is_async))
    assert server.requests[0] == server.requests[2]


@pytest.mark.parametrize(
    "header", [wav_header(), b"OggS" + bytes(24) + b"OpusHead" + bytes(11)], ids=["wav", "opus"]
)
async def test_a_formats_header_is_not_the_first_audio(server, telemetry, header):
    server.queue(audio(header, gate := Gate(), SOUND))
    async with speaking(openai_client(server.url)) as response:
        pieces = response.iter_bytes()
        assert next(pieces) == header
        with telemetry.tracer.start_as_current_span("opening") as opening:
            gate.open()
        list(pieces)

    assert event(telemetry.span, FIRST_TOKEN).timestamp > opening.start_time


@each_form
async def test_speech_without_any_audio_is_truncated(server, telemetry, is_async):
    server.queue(audio())
    await speak(openai_client(server.url, is_async))

    assert outcome(telemetry.span) == "truncated"


@each_form
async def test_speech_that_the_program_leaves(server, telemetry, is_async):
    server.queue(audio(SOUND, Gate()))
    async with speaking(openai_client(server.url, is_async)) as response:
        pieces = response.iter_bytes()
        await anext(pieces) if is_async else next(pieces)

    assert outcome(telemetry.span) == "closed"


@each_form
async def test_speech_counts_once_in_a_turn_streamed_or_not(server, telemetry, is_async):
    server.queue(audio(SOUND))
    client = openai_client(server.url, is_async)
    with firsttoken.start_turn("call", **telemetry.providers):
        await settled(client.audio.speech.create(model="tts", voice="alloy", input=""))
        await speak(client)
        firsttoken.record_first_word()

    _, turn = telemetry.spans
    assert turn.attributes["firsttoken.turn.calls"] == 2
    assert [e.attributes["streamed"] for e in events(turn, "firsttoken.turn.call")] == [False, True]


@needs_sdk("groq")
async def test_groqs_speech(server, telemetry, instrument):
    import groq

    if older_than("groq", "1.7"):
        pytest.skip(does_not_apply("this release lacks speech"))
    instrument("GroqInstrumentor")
    server.queue(audio(Pause(WAIT), SOUND))
    await speak(groq.Groq(base_url=server.url, api_key="none"))

    assert provider_wait(telemetry.span) >= WAIT
    assert telemetry.span.attributes["gen_ai.provider.name"] == "groq"


@needs_events
def test_the_scripted_events_are_of_the_sdks_types():
    roots = ("openai.types.audio:TranscriptionStreamEvent", "openai.types:ImageGenStreamEvent")
    found = [model for root in roots for model in models(named(root))]
    types = {m.model_fields["type"].annotation.__args__[0]: m for m in found}
    for each in (DELTA, SEGMENT, DONE, DRAFT, PICTURE):
        assert not types[each["type"]].model_validate(each).model_extra


async def transcribe(server, is_async, *body):
    server.queue(Response([sse(step) if isinstance(step, dict) else step for step in body]))
    transcriptions = openai_client(server.url, is_async).audio.transcriptions
    stream = transcriptions.create(model="stt", file=("a.wav", SOUND), stream=True)
    return await everything(await settled(stream))


@needs_events
@pytest.mark.parametrize(
    ("script", "is_async"),
    [([DELTA, DELTA, DONE], False), ([SEGMENT, DONE], True), ([DONE], False)],
    ids=["deltas", "segments", "all at once"],
)
async def test_a_transcription_is_timed_to_its_first_text(server, telemetry, script, is_async):
    seen = await transcribe(server, is_async, {**DELTA, "delta": ""}, Pause(WAIT), *script)

    span = telemetry.span
    assert len(seen) == len(script) + 1
    assert (span.name, outcome(span)) == ("generate_content stt", "complete")
    assert event(span, FIRST_TOKEN).attributes["kind"] == "text"
    assert WAIT <= provider_wait(span) == span.attributes["firsttoken.time_to_first_text"]
    assert span.attributes["gen_ai.usage.input_tokens"] == 11
    assert "secret" not in span.to_json()


@needs_events
def test_an_image_is_timed_to_its_first_draft(server, telemetry, instrument):
    instrument("OpenAIInstrumentor", stall_seconds=WAIT / 2)
    server.queue(Response([sse(DRAFT), Pause(WAIT), sse(PICTURE)]))
    images = openai_client(server.url).images
    assert len(list(images.generate(model="image", prompt="secret", stream=True))) == 2

    span = telemetry.span
    assert (outcome(span), event(span, FIRST_TOKEN).attributes["kind"]) == ("complete", "image")
    assert span.attributes["firsttoken.stalls"] == 0
    assert span.attributes["gen_ai.usage.output_tokens"] == 7
