"""One response on a WebSocket of its own, read as a program does: up to its last event."""

from importlib.util import find_spec

from tests.contract.driver import PROMPT, Driver
from tests.contract.sockets import SOCKET_OPTIONS, SOCKETS_LACK, Events
from tests.support.script import MODEL
from tests.support.sdks import older_than, openai_client
from tests.support.wires import ResponsesWire

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_OPTIONS = {"websocket_connection_options": SOCKET_OPTIONS}


def _is_last(event):
    if event.type == "error":
        raise RuntimeError("refused")
    return event.type in _LAST_EVENTS


def _request(model):
    return {"type": "response.create", "model": model, "input": PROMPT, "max_output_tokens": 50}


def respond(url, model=MODEL):
    connection = openai_client(url).responses.connect(**_OPTIONS).enter()
    connection.send(_request(model))
    return Events(connection, _is_last)


async def respond_async(url, model=MODEL):
    connection = await openai_client(url, True).responses.connect(**_OPTIONS).enter()
    await connection.send(_request(model))
    return Events(connection, _is_last)


DRIVERS = [
    Driver(
        "openai-responses-socket",
        "openai",
        "OpenAIInstrumentor",
        ResponsesWire,
        call,
        is_async,
        "openai",
        lacks=SOCKETS_LACK,
        refused_as="api_error",
    )
    for call, is_async in ((respond, False), (respond_async, True))
    if find_spec("websockets") and not older_than("openai", "3.76")
]
