"""WebSockets that a program opens itself, with aiohttp or `websockets` and no SDK."""

import asyncio
import contextlib
import inspect
import json
import warnings

import pytest

import firsttoken
from firsttoken.dialects.socket_recognition import (
    MOST_MESSAGES_ON_KNOWN_PATH,
    MOST_MESSAGES_TO_LOOK_AT,
)
from tests.support.must_run import does_not_apply, need_sdk
from tests.support.openai_events import AUDIO, Live, Realtime, Responses, event
from tests.support.sdks import older_than, openai_client
from tests.support.telemetry import until

need_sdk("websockets")

from tests.support.sockets import (  # noqa: E402
    CLOSE,
    DROP,
    HEAR,
    ScriptedClock,
    SocketServer,
    figures,
    summary,
)

ASK = {"type": "response.create"}
ASK_RESPONSES = {**ASK, "model": "gpt-5", "input": "A secret question", "temperature": 0.5}
SESSION = event("session.created", session={"type": "realtime", "model": "gpt-realtime"})
GEMINI_PATH = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
GEMINI_SETUP = {"setup": {"model": "models/gemini-live", "generationConfig": {"temperature": 0.5}}}
GEMINI_AUDIO = {"inlineData": {"mimeType": "audio/pcm", "data": AUDIO}}


async def settled(result):
    return await result if inspect.isawaitable(result) else result


class Client:
    """One socket of any of the libraries. `recv` gives None once the socket is over."""

    def __init__(self, socket):
        self.socket, self.is_aiohttp = socket, hasattr(socket, "receive")

    async def send(self, message):
        if self.is_aiohttp:
            return await self.socket.send_json(message)
        return await settled(self.socket.send(json.dumps(message)))

    async def recv(self):
        if self.is_aiohttp:
            message = await self.socket.receive()
            return message.data if message.type.name == "TEXT" else None
        with contextlib.suppress(need_sdk("websockets.exceptions").ConnectionClosed):
            return await settled(self.socket.recv())

    async def read(self, count):
        return [await self.recv() for _ in range(count)]

    @property
    def is_tapped(self):
        return "close" in vars(self.socket)


@pytest.fixture
def sockets():
    with SocketServer() as running:
        yield running


@pytest.fixture(params=["aiohttp", "sync", "asyncio", "legacy"])
def library(request):
    return request.param


@pytest.fixture
def instrumentor(library, instrument):
    if library == "aiohttp":
        need_sdk("aiohttp")
        return instrument("AiohttpInstrumentor")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        need_sdk(f"websockets.{library}.client")
    return instrument("WebsocketsInstrumentor")


@pytest.fixture
def connect(library, instrumentor, sockets):
    @contextlib.asynccontextmanager
    async def connected(path, *script):
        sockets.queue(*script)
        url = f"ws://127.0.0.1:{sockets.port}{path}"
        async with contextlib.AsyncExitStack() as stack:
            if library == "aiohttp":
                session = await stack.enter_async_context(need_sdk("aiohttp").ClientSession())
                manager = session.ws_connect(url)
            else:
                manager = need_sdk(f"websockets.{library}.client").connect(url)
            enter = stack.enter_context if library == "sync" else stack.enter_async_context
            yield Client(await settled(enter(manager)))

    return connected


@pytest.fixture
def clock(sockets, monkeypatch):
    return ScriptedClock(sockets, monkeypatch)


def described(span):
    names = ("provider.name", "request.model", "usage.output_tokens", "request.temperature")
    return tuple(span.attributes.get(f"gen_ai.{name}") for name in names)


@pytest.mark.parametrize("path", ["/v1/responses", "/gateway"])
async def test_responses(connect, clock, sockets, telemetry, path):
    answer = [0.1, Responses.created(), 0.3, Responses.output(), Responses.done()]
    async with connect(path, HEAR, *answer, HEAR, *answer) as client:
        for _ in range(2):
            await client.send(ASK_RESPONSES)
            got = await client.read(3)
            clock.now += 5

    assert got == [json.dumps(step) for step in answer if isinstance(step, dict)]
    assert sockets.heard == [json.dumps(ASK_RESPONSES)] * 2
    assert summary(telemetry) == [("request", 0.4, "complete")] * 2
    span = telemetry.spans[0]
    assert described(span) == ("openai", "gpt-5", 7, 0.5)
    assert (span.attributes["server.address"], span.attributes["server.port"]) == (
        "127.0.0.1",
        sockets.port,
    )
    assert "secret" not in span.to_json()


@pytest.mark.parametrize("path", ["/v1/realtime", "/gateway"])
async def test_realtime(connect, clock, telemetry, path):
    spoken = [Realtime.speech_stopped, Realtime.created("r2"), 0.25, Realtime.output("r2")]
    asked = [HEAR, Realtime.created(), 0.4, Realtime.output(), Realtime.done()]
    async with connect(path, SESSION, *asked, *spoken, Realtime.done("r2")) as client:
        await client.recv()
        await client.send(ASK)
        await client.read(7)

    assert summary(telemetry) == [("request", 0.4, "complete"), ("speech_end", 0.25, "complete")]
    assert described(telemetry.spans[0]) == ("openai", "gpt-realtime", 7, None)


@pytest.mark.parametrize("path", ["/v1/realtime", "/gateway"])
async def test_realtime_that_is_asked_before_anything_is_read(connect, clock, telemetry, path):
    script = [HEAR, Realtime.created(), 0.4, Realtime.output(), Realtime.done()]
    async with connect(f"{path}?model=gpt-realtime-mini", *script) as client:
        await client.send(ASK)
        await client.read(3)

    assert summary(telemetry) == [("request", 0.4, "complete")]
    assert telemetry.span.name == "chat gpt-realtime-mini"


@pytest.mark.parametrize("path", ["/v1/live/sessions", "/gateway"])
async def test_live(connect, clock, telemetry, path):
    script = [Live.started, Live.user(0, 900), Live.model(1200, 1500), Live.closed("remote_hangup")]
    async with connect(path, *script) as client:
        await client.read(4)

    assert summary(telemetry) == [("speech_end", 0.3, "cancelled")]
    assert telemetry.span.name == "chat gpt-live-1"


async def test_the_path_tells_apart_a_message_that_two_dialects_have(connect, clock, telemetry):
    nested = [Responses.created(), Responses.output(), Responses.done()]
    async with connect(
        "/v1/live/sessions/s/attach", HEAR, 0.4, *map(Live.back_end, nested)
    ) as side:
        await side.send(ASK)
        await side.read(3)

    assert summary(telemetry) == [("request", 0.4, "complete")]


@pytest.mark.parametrize("path", [GEMINI_PATH, "/gateway"])
async def test_gemini_live(connect, clock, telemetry, path):
    sound = {"serverContent": {"modelTurn": {"parts": [GEMINI_AUDIO]}}}
    end = {"serverContent": {"turnComplete": True}, "usageMetadata": {"responseTokenCount": 7}}
    async with connect(path, HEAR, {"setupComplete": {}}, HEAR, 0.4, sound, end) as client:
        await client.send(GEMINI_SETUP)
        await client.recv()
        await client.send({"clientContent": {"turns": [], "turnComplete": True}})
        await client.read(2)

    assert summary(telemetry) == [("request", 0.4, "complete")]
    assert described(telemetry.span) == ("gcp.gemini", "gemini-live", 7, 0.5)


@pytest.mark.parametrize(
    ("last", "expected"), [([CLOSE], "truncated"), ([DROP], "error"), ([], "closed")]
)
async def test_a_socket_that_ends_in_a_response(connect, telemetry, last, expected):
    script = [HEAR, Responses.created(), Responses.output(), HEAR, *last]
    async with connect("/v1/responses", *script) as client:
        await client.send(ASK_RESPONSES)
        await client.read(2)
        await client.send({"type": "ping"})
        if last:
            assert await client.recv() is None
            assert figures(telemetry.span, "outcome") == (expected,)

    assert figures(telemetry.span, "outcome") == (expected,)
    assert ("error.type" in telemetry.span.attributes) == (expected != "closed")
    assert not client.is_tapped and not telemetry.open_streams()


@pytest.mark.parametrize("library", ["aiohttp", "asyncio"])
async def test_one_task_reads_while_another_asks_and_closes(connect, telemetry):
    async with connect("/gateway", HEAR, Responses.created(), Responses.output()) as client:
        reader = asyncio.create_task(client.read(3))
        await asyncio.sleep(0)
        await client.send(ASK_RESPONSES)
        await until(lambda: telemetry.open_streams().get("flowing"))
        await client.socket.close()
        await reader

    assert figures(telemetry.span, "outcome") == ("closed",)


@pytest.mark.parametrize("library", ["aiohttp", "asyncio"])
async def test_a_read_that_times_out_ends_nothing(connect, telemetry):
    answer = [Responses.created(), Responses.output(), Responses.done()]
    async with connect("/v1/responses", HEAR, HEAR, *answer) as client:
        await client.send(ASK_RESPONSES)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(client.recv(), 0.01)
        await client.send({"type": "ping"})
        await client.read(3)

    assert figures(telemetry.span, "outcome") == ("complete",)


@pytest.mark.parametrize(
    ("path", "most"),
    [("/prices", MOST_MESSAGES_TO_LOOK_AT), ("/realtime", MOST_MESSAGES_ON_KNOWN_PATH)],
)
async def test_any_other_socket_loses_its_tap(connect, telemetry, path, most):
    odd = [{"kind": "session.created"}, '["response.create"', "pong", {"setup": 1}]
    async with connect(path, *odd, *[{"price": 1}] * (most - len(odd)), HEAR, "bye") as client:
        await client.read(most - 1)
        assert client.is_tapped
        await client.recv()
        assert not client.is_tapped
        await client.send(ASK_RESPONSES)
        assert await client.recv() == "bye"

    assert not telemetry.spans


async def test_the_taps_look_like_the_methods(connect):
    async with connect("/v1/realtime") as client:
        socket = client.socket
        tapped = [
            name for name in vars(socket) if inspect.isfunction(getattr(type(socket), name, 0))
        ]
        assert len(tapped) >= 3
        for name in tapped:
            ours, own = getattr(socket, name), getattr(type(socket), name).__get__(socket)
            assert (ours.__name__, inspect.signature(ours)) == (name, inspect.signature(own))
            assert inspect.iscoroutinefunction(ours) == inspect.iscoroutinefunction(own)
        if client.is_aiohttp:
            await socket.send_str(data="by name")
        else:
            await settled(socket.send(message="by name"))


@pytest.mark.parametrize("library", ["sync"])
async def test_a_response_that_is_read_in_fragments_has_no_figures(connect, telemetry):
    async with connect("/v1/responses", HEAR, Responses.created()) as client:
        await client.send(ASK_RESPONSES)
        assert "".join(client.socket.recv_streaming()) == json.dumps(Responses.created())

    assert figures(telemetry.span, "time_to_first_token") == (None,)


async def test_a_response_that_is_timed_by_hand_is_not_timed_again(connect, telemetry):
    script = [HEAR, Responses.created(), Responses.output(), Responses.done()]
    async with connect("/v1/responses", *script) as client:
        with firsttoken.start_generation("chat", model="own", **telemetry.providers) as generation:
            await client.send(ASK_RESPONSES)
            await client.read(3)
            generation.record_chunk("Hello")

    assert telemetry.span.name == "chat own"


async def test_an_open_socket_starts_no_call_after_uninstrument(connect, instrumentor, telemetry):
    async with connect("/v1/responses", HEAR, Responses.done()) as client:
        instrumentor.uninstrument()
        await client.send(ASK_RESPONSES)
        await client.recv()

    assert not telemetry.spans


@pytest.fixture
def openai():
    need_sdk("openai")
    if older_than("openai", "3.76"):
        pytest.skip(does_not_apply("this release lacks these sockets"))


REALTIME_ANSWER = (HEAR, Realtime.created(), Realtime.output(), Realtime.done())


@pytest.mark.parametrize("library", ["sync", "asyncio"])
@pytest.mark.parametrize("is_sdk_hooked", [True, False])
async def test_an_sdks_socket_is_left_to_its_instrumentor(
    openai, library, instrumentor, instrument, sockets, telemetry, is_sdk_hooked
):
    if is_sdk_hooked:
        instrument("OpenAIInstrumentor")
    sockets.queue(*REALTIME_ANSWER)
    manager = openai_client(sockets.url, library == "asyncio").realtime.connect(model="m")
    connection = await settled(manager.enter())
    await settled(connection.response.create())
    for _ in range(3):
        await settled(connection.recv())
    await settled(connection.close())

    assert len(telemetry.spans) == is_sdk_hooked


@pytest.mark.parametrize("library", ["sync"])
async def test_a_socket_that_is_given_to_an_sdk_is_seen_once(
    openai, connect, instrument, telemetry
):
    instrument("OpenAIInstrumentor")
    async with connect("/v1/realtime", *REALTIME_ANSWER) as client:
        connection = need_sdk("openai.resources.realtime.realtime").RealtimeConnection(
            client.socket
        )
        connection.response.create()
        for _ in range(3):
            connection.recv()

    assert figures(telemetry.span, "outcome") == ("complete",)
