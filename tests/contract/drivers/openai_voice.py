"""OpenAI's Realtime, and the two kinds of response in Live: speech, and the back end's."""

from functools import partial
from importlib.util import find_spec

from tests.contract.driver import PROMPT, Driver
from tests.contract.sockets import SOCKET_OPTIONS, SOCKETS_LACK, Events, Refused
from tests.support.script import MODEL
from tests.support.sdks import older_than, openai_client
from tests.support.voice_wires import (
    LiveBackEndWire,
    LiveSpeechWire,
    RealtimeAudioWire,
    RealtimeTextWire,
)

_OPTIONS = {"websocket_connection_options": SOCKET_OPTIONS}
_LAST_EVENTS = (
    *("response.done", "response.completed", "response.incomplete", "response.failed"),
    *("session.input_transcript.delta", "session.closed"),
)


def _is_last(event):
    if event.type == "error":
        raise Refused
    return (event.event["type"] if event.type == "response.event" else event.type) in _LAST_EVENTS


# Each of these gives the SDK's manager, the settings of a session to start, and the request.


def _realtime(modality, client, model):
    response = {"instructions": PROMPT, "max_output_tokens": 50, "output_modalities": [modality]}
    request = {"type": "response.create", "response": response}
    return client.realtime.connect(model=model, **_OPTIONS), None, request


def _live_speech(client, model):
    request = {"type": "session.commentary.append", "content": PROMPT, "delegation_id": None}
    return client.live.connect(**_OPTIONS), {"model": model}, request


def _live_back_end(client, model):
    back_end = {"model": model, "instructions": PROMPT, "max_output_tokens": 50}
    session = {"model": "live", "delegation": {"type": "responses", "responses": back_end}}
    return client.live.connect(**_OPTIONS), session, {"type": "response.create"}


def respond(api, url, model=MODEL):
    manager, session, request = api(openai_client(url), model)
    connection = manager.enter()
    if session:
        connection.session.start(session=session)
        connection.recv()
    connection.send(request)
    return Events(connection, _is_last)


async def respond_async(api, url, model=MODEL):
    manager, session, request = api(openai_client(url, True), model)
    connection = await manager.enter()
    if session:
        await connection.session.start(session=session)
        await connection.recv()
    await connection.send(request)
    return Events(connection, _is_last)


_LIVE_SPEECH_LACKS = {
    *("text", "reasoning", "tools", "usage", "cached_tokens", "length_limit", "finish"),
    "span_before_output",  # The model is free to say nothing of a commentary.
}
_APIS = (
    ("realtime-text", partial(_realtime, "text"), RealtimeTextWire, {"reasoning"}),
    (
        "realtime-audio",
        partial(_realtime, "audio"),
        RealtimeAudioWire,
        {"reasoning", "text", "words"},
    ),
    ("live-speech", _live_speech, LiveSpeechWire, _LIVE_SPEECH_LACKS),
    ("live-back-end", _live_back_end, LiveBackEndWire, set()),
)

DRIVERS = [
    Driver(
        f"openai-{name}",
        "openai",
        "OpenAIInstrumentor",
        wire,
        partial(respond_async if is_async else respond, api),
        is_async,
        "openai",
        lacks=SOCKETS_LACK | lacks,
        refused_as="api_error",
        events_after_end=1 if wire is LiveSpeechWire else 0,
    )
    for name, api, wire, lacks in _APIS
    # One form is enough for Realtime's audio: both feed the same reader as its text does.
    for is_async in ((True,) if wire is RealtimeAudioWire else (False, True))
    if find_spec("websockets") and not older_than("openai", "3.76")
]
