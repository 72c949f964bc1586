"""`with_raw_response` and `with_streaming_response`, parsed or read as bytes by a relay."""

import contextlib
import gzip
import inspect

import pytest

from tests.contract.driver import MESSAGES, PROMPT, Reader
from tests.support.must_run import does_not_apply, need_sdk
from tests.support.script import MODEL, Failure, Finish, Opening, Text, Usage, answer, words
from tests.support.sdks import anthropic_client, older_than, openai_client
from tests.support.server import Cut, Gate, Pause, Response
from tests.support.telemetry import COMPLETE, FIRST_TOKEN, collect_garbage, event, outcome, until
from tests.support.wires import ChatWire, MessagesWire, ResponsesWire

pytestmark = pytest.mark.also_in("anthropic-oldest")


class Api:
    def __init__(self, name, is_async, server, instrument, telemetry):
        self.is_async, self.server = is_async, server
        self.arguments = {"model": MODEL, "stream": True}
        if name.startswith("messages"):
            need_sdk("anthropic")
            instrument("AnthropicInstrumentor")
            options = {}
            if name == "messages-adopted":
                if older_than("anthropic", "2.25"):
                    pytest.skip(does_not_apply("makes no span of its own"))
                options["open_telemetry"] = {"tracer_provider": telemetry.tracer_provider}
            self.resource = anthropic_client(server.url, is_async, **options).messages
            self.wire = MessagesWire
            self.arguments |= {"messages": MESSAGES, "max_tokens": 50}
            return
        need_sdk("openai")
        instrument("OpenAIInstrumentor")
        client = openai_client(server.url, is_async)
        if name == "chat":
            self.resource, self.wire = client.chat.completions, ChatWire
            self.arguments["messages"] = MESSAGES
        elif hasattr(client, "responses"):
            self.resource, self.wire = client.responses, ResponsesWire
            self.arguments["input"] = PROMPT
        else:
            pytest.skip(does_not_apply("no Responses API yet"))

    @contextlib.asynccontextmanager
    async def streaming(self, response):
        self.server.queue(response)
        manager = self.resource.with_streaming_response.create(**self.arguments)
        async with contextlib.AsyncExitStack() as stack:
            yield await resolved(
                (stack.enter_async_context if self.is_async else stack.enter_context)(manager)
            )

    def reader(self, iterable):
        return Reader(iterable, self.is_async)


async def resolved(value):
    return await value if inspect.isawaitable(value) else value


@pytest.fixture(params=["chat", "responses", "messages", "messages-adopted"])
def name(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def api(request, name, server, instrument, telemetry):
    return Api(name, request.param, server, instrument, telemetry)


def paused(wire):
    return wire.response(
        Opening(), Pause(0.1), *words(), Finish(Usage()), headers={"x-kept": "yes"}
    )


def assert_measured(telemetry, chunks):
    assert outcome(telemetry.span) == "complete"
    assert event(telemetry.span, FIRST_TOKEN).attributes["ttfb_ms"] >= 100
    assert event(telemetry.span, COMPLETE).attributes["total_chunks"] == chunks
    assert event(telemetry.span, COMPLETE).attributes["total_tokens"] == 7


def bytes_of(response):
    return b"".join(piece for piece in response.body if isinstance(piece, bytes))


async def test_a_raw_response_keeps_its_headers_and_parses(api, server, telemetry):
    server.queue(paused(api.wire))
    response = await resolved(api.resource.with_raw_response.create(**api.arguments))
    assert response.headers["x-kept"] == "yes"

    assert_measured(telemetry, len(await api.reader(await resolved(response.parse())).read_all()))


async def test_a_streaming_response_keeps_its_headers_and_parses(api, telemetry):
    async with api.streaming(paused(api.wire)) as response:
        assert response.headers["x-kept"] == "yes"
        chunks = await api.reader(await resolved(response.parse())).read_all()

    assert_measured(telemetry, len(chunks))


@pytest.mark.parametrize("how", ["iter_bytes", "iter_lines", "iter_text", "read", "sized", "raw"])
async def test_a_relay_gets_the_same_telemetry(api, telemetry, how):
    scripted = paused(api.wire)
    async with api.streaming(scripted) as response:
        if how == "read":
            got = await resolved(response.read())
        elif how == "iter_lines":
            got = "".join(
                f"{line}\n" for line in await api.reader(response.iter_lines()).read_all()
            ).encode()
        elif how == "iter_text":
            got = "".join(await api.reader(response.iter_text()).read_all()).encode()
        elif how == "raw":
            http = response.http_response
            got = b"".join(
                await api.reader(http.aiter_raw() if api.is_async else http.iter_raw()).read_all()
            )
        else:
            got = b"".join(
                await api.reader(response.iter_bytes(7 if how == "sized" else None)).read_all()
            )

    assert got == bytes_of(scripted)
    assert_measured(telemetry, got.count(b"data: "))


@pytest.mark.parametrize("size", [1, 13])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
async def test_a_relays_bytes_may_be_split_anywhere(api, telemetry, size, newline):
    before, after = (
        bytes_of(Response(part)).replace(b"\n", newline)
        for part in _around_pause(paused(api.wire).body)
    )
    body = [*_split(before, size), Pause(0.1), *_split(after, size)]
    async with api.streaming(Response(body)) as response:
        got = b"".join(await api.reader(response.iter_bytes()).read_all())

    assert got == before + after
    assert_measured(telemetry, got.count(b"data: "))


def _around_pause(body):
    at = body.index(Pause(0.1))
    return body[:at], body[at + 1 :]


def _split(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


async def test_a_compressed_body(api, telemetry):
    plain = bytes_of(paused(api.wire))
    body = [Pause(0.1), *_split(gzip.compress(plain), 50)]
    async with api.streaming(Response(body, headers={"content-encoding": "gzip"})) as response:
        assert await resolved(response.read()) == plain

    assert_measured(telemetry, plain.count(b"data: "))


async def test_an_encoding_that_is_no_compression(api, telemetry):
    plain = bytes_of(paused(api.wire))
    served = Response([Pause(0.1), plain], headers={"content-encoding": "none"})
    async with api.streaming(served) as response:
        assert await resolved(response.read()) == plain

    assert_measured(telemetry, plain.count(b"data: "))


async def test_a_compression_that_nothing_can_undo_gives_no_figures(api, telemetry):
    served = Response([b"\x1f\x9d\x90"], headers={"content-encoding": "compress"})
    async with api.streaming(served) as response:
        assert await resolved(response.read()) == b"\x1f\x9d\x90"

    assert outcome(telemetry.span) == "complete"
    assert "firsttoken.time_to_first_token" not in telemetry.span.attributes


@pytest.mark.parametrize(
    ("last", "expected"),
    [([], "truncated"), ([Failure()], "error"), ([Pause(0.02), Cut()], "error")],
)
async def test_a_relayed_stream_that_ends_badly(api, telemetry, last, expected):
    async with api.streaming(api.wire.response(Opening(), *words(), *last)) as response:
        with contextlib.suppress(Exception):
            await api.reader(response.iter_lines()).read_all()

    assert outcome(telemetry.span) == expected


@pytest.mark.parametrize("reads", [False, True])
async def test_a_relay_that_stops_early(api, telemetry, reads):
    async with api.streaming(api.wire.response(Opening(), Text("w0"), Gate())) as response:
        if reads:
            await api.reader(response.iter_lines()).read_past("w0")

    assert outcome(telemetry.span) == "closed"


async def test_a_raw_response_that_is_never_parsed(api, server, telemetry):
    server.queue(api.wire.response(*answer()))
    await resolved(api.resource.with_raw_response.create(**api.arguments))
    await collect_garbage()

    await until(lambda: telemetry.spans)
    assert outcome(telemetry.span) == "abandoned"
