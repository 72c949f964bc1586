"""Gemini Live, which has no sync form."""

from functools import partial
from importlib.util import find_spec

from tests.contract.driver import PROMPT, Driver
from tests.contract.drivers.google_genai import CONFIG, client
from tests.contract.sockets import SOCKET_OPTIONS, SOCKETS_LACK, Events, Refused
from tests.support.script import MODEL
from tests.support.voice_wires import GeminiLiveAudioWire, GeminiLiveTextWire


def connect(url, model=MODEL, config=CONFIG):
    aio = client(url, True)
    # The SDK always asks for TLS, which a server on loopback has no certificate for.
    aio._api_client._websocket_base_url = lambda *_: url.replace("http", "ws", 1)
    aio._api_client._websocket_ssl_ctx = dict(SOCKET_OPTIONS)
    return aio.live.connect(model=model, config=config)


class Connection:
    """A program inside the SDK's `async with`, which it leaves by `close`."""

    def __init__(self, manager, session):
        self._manager, self._session = manager, session

    async def __aiter__(self):
        try:
            async for message in self._session.receive():
                yield message
        except Exception as error:
            # The SDK raises even if the server closes in good order, where OpenAI's loop ends.
            if not str(error).removeprefix("received ").startswith("1000 "):
                raise

    async def close(self):
        await self._manager.__aexit__(None, None, None)


def _is_last(message):
    if not message.model_dump(exclude_none=True):
        raise Refused  # Old releases turn an error into an empty message.
    return message.tool_call  # The SDK's own loop stops at the end of a turn.


async def respond(modality, url, model=MODEL):
    manager = connect(url, model, {**CONFIG, "response_modalities": [modality]})
    session = await manager.__aenter__()
    await session.send_client_content(turns={"parts": [{"text": PROMPT}]})
    return Events(Connection(manager, session), _is_last)


DRIVERS = [
    Driver(
        f"google-live-{modality.lower()}",
        "google.genai",
        "GoogleGenAIInstrumentor",
        wire,
        partial(respond, modality),
        True,
        "gcp.gemini",
        "generate_content",
        SOCKETS_LACK | lacks,
        refused_as="api_error",
    )
    for modality, wire, lacks in (
        ("TEXT", GeminiLiveTextWire, set()),
        ("AUDIO", GeminiLiveAudioWire, {"text", "words"}),
    )
    if find_spec("websockets")
]
