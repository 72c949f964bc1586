"""OpenAI's streamed transcriptions, and its speech, as raw audio and as events."""

import json
from functools import partial

from tests.contract.driver import PROMPT, Driver
from tests.support.script import MODEL
from tests.support.sdks import older_than, openai_client
from tests.support.voice_wires import RawSpeechWire, SpeechEventsWire, TranscriptionWire

# With a random boundary, no two requests would be the same.
_FORM = {"Content-Type": "multipart/form-data; boundary=between-the-parts"}


def transcribe(is_async, url, model=MODEL, **options):
    transcriptions = openai_client(url, is_async, **options).audio.transcriptions
    return transcriptions.create(
        model=model, file=("a.wav", b"sound"), prompt=PROMPT, stream=True, extra_headers=_FORM
    )


class Audio:
    def __init__(self, response):
        self._pieces, self.close = response.iter_bytes(), response.close

    def __iter__(self):
        return self._pieces

    __aiter__ = __iter__


class Events:
    """The SDK leaves the events of speech for the program to parse."""

    def __init__(self, response):
        self._lines, self.close = response.iter_lines(), response.close

    def __iter__(self):
        for line in self._lines:
            if line.startswith("data: "):
                yield json.loads(line[6:])

    async def __aiter__(self):
        async for line in self._lines:
            if line.startswith("data: "):
                yield json.loads(line[6:])


def _speech(kind, client, model):
    # Old releases have no parameter for the format of the stream.
    more = {"extra_body": {"stream_format": "sse"}} if kind is Events else {}
    create = client.audio.speech.with_streaming_response.create
    return create(model=model, voice="alloy", input=PROMPT, response_format="pcm", **more)


def speak(kind, url, model=MODEL, **options):
    return kind(_speech(kind, openai_client(url, **options), model).__enter__())


async def speak_async(kind, url, model=MODEL, **options):
    return kind(await _speech(kind, openai_client(url, True, **options), model).__aenter__())


_ALL_LACK = {"reasoning", "tools", "cached_tokens", "length_limit"}
_RAW_LACKS = {"text", "words", "usage", "finish", "in_stream_errors", "events"}
_APIS = [
    (name, wire, partial(call, kind), is_async, lacks | more)
    for name, wire, kind, lacks in (
        ("speech-raw", RawSpeechWire, Audio, _RAW_LACKS),
        ("speech-events", SpeechEventsWire, Events, {"text", "words"}),
    )
    # httpx closes a response whose sync iterator is dropped.
    for call, is_async, more in ((speak, False, {"collected"}), (speak_async, True, set()))
]
_APIS += [
    ("transcription", TranscriptionWire, partial(transcribe, is_async), is_async, set())
    for is_async in (False, True)
    if not older_than("openai", "1.68")
]

DRIVERS = [
    Driver(
        f"openai-{name}",
        "openai",
        "OpenAIInstrumentor",
        wire,
        call,
        is_async,
        "openai",
        "generate_content",
        _ALL_LACK | lacks,
    )
    for name, wire, call, is_async, lacks in _APIS
]
