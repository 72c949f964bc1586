"""One response on a WebSocket of its own, read as a program does: up to its last event."""

import asyncio
from importlib.util import find_spec

from tests.contract.driver import PROMPT, Driver
from tests.support.script import MODEL
from tests.support.sdks import older_than, openai_client
from tests.support.wires import ResponsesWire

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
# A server that waits at a gate does not answer a close.
_OPTIONS = {"websocket_connection_options": {"close_timeout": 0.05}}


def _is_last(event):
    if event.type == "error":
        raise RuntimeError("refused")
    return event.type in _LAST_EVENTS


class Events:
    def __init__(self, connection):
        self._connection, self.close = connection, connection.close

    def __iter__(self):
        for event in self._connection:
            yield event
            if _is_last(event):
                return

    async def __aiter__(self):
        try:
            async for event in self._connection:
                yield event
                if _is_last(event):
                    return
        except asyncio.CancelledError:
            await self.close()  # As the `async with` around a program's loop does
            raise


def _request(model):
    return {"type": "response.create", "model": model, "input": PROMPT, "max_output_tokens": 50}


def respond(url, model=MODEL):
    connection = openai_client(url).responses.connect(**_OPTIONS).enter()
    connection.send(_request(model))
    return Events(connection)


async def respond_async(url, model=MODEL):
    connection = await openai_client(url, True).responses.connect(**_OPTIONS).enter()
    await connection.send(_request(model))
    return Events(connection)


DRIVERS = [
    Driver(
        "openai-responses-socket",
        "openai",
        "OpenAIInstrumentor",
        ResponsesWire,
        call,
        is_async,
        "openai",
        lacks={"retries", "timeout", "visible_http", "untimed_span"},
        refused_as="api_error",
    )
    for call, is_async in ((respond, False), (respond_async, True))
    if find_spec("websockets") and not older_than("openai", "3.76")
]
