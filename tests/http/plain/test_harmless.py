"""The program and the server see the same with and without us, and other traffic is left alone."""

import gzip
import json
import re
import socketserver
import threading
from unittest import mock

import pytest

from firsttoken.http import aiohttp as aiohttp_taps
from firsttoken.http import plain_bodies
from firsttoken.timing import clock
from tests.support.must_run import need_sdk
from tests.support.plain_http import (
    ASKS,
    KNOWN,
    UNKNOWN,
    done,
    each_library,
    each_way,
    either_path,
    next_of,
    read_past,
)
from tests.support.script import answer, sse
from tests.support.server import Gate, Response
from tests.support.telemetry import outcome
from tests.support.wires import ChatWire

pytestmark = pytest.mark.also_in("plain-http")
EVENTS = ChatWire.response(*answer()).body
WHOLE = b"".join(EVENTS)


def chunked(*pieces):
    return b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in (*pieces, b""))


def wire(body, *headers, status=b"200 OK"):
    lines = [b"HTTP/1.1 " + status, b"content-type: text/event-stream", b"connection: close"]
    return b"\r\n".join([*lines, *headers, b"", body])


CHUNKED = b"transfer-encoding: chunked"
#: What the server sends before it closes, and the outcomes that would be true of it.
WIRES = {
    "chunked": (wire(chunked(*EVENTS), CHUNKED), "complete"),
    "extension": (wire(chunked(WHOLE).replace(b"\r\n", b";a=b\r\n", 1), CHUNKED), "complete"),
    "with a length": (wire(WHOLE, b"content-length: %d" % len(WHOLE)), "complete"),
    "until the close": (wire(WHOLE), "complete"),
    "gzip": (wire(gzip.compress(WHOLE), b"content-encoding: gzip"), "complete"),
    "empty": (wire(b"", b"content-length: 0"), "truncated"),
    "short": (wire(WHOLE[:500], b"content-length: 9999"), "error"),
    "cut in a chunk": (wire(chunked(*EVENTS)[:500], CHUNKED), "error"),
    "bad chunk size": (wire(chunked(*EVENTS[:2])[:-5] + b"zz\r\n", CHUNKED), "error"),
    "bad gzip": (wire(WHOLE, b"content-encoding: gzip"), "error"),
    "not text": (wire(b"data: \xff\xfe\n\n" + WHOLE), "complete"),
    "refused": (wire(b"no", status=b"429 Slow"), "error"),
    "no answer": (b"", "error"),
}


class WireHandler(socketserver.BaseRequestHandler):
    def handle(self):
        request = b""
        while more := self.request.recv(65536):
            request += more
            if request.endswith(b"0.5}"):
                self.server.request = request
                self.request.sendall(self.server.answer)
                return


class WireServer(socketserver.ThreadingTCPServer):
    """Answers each request with the same bytes, whether or not they are sound HTTP.

    A connection that is not the test's holds up nothing. Tests run side by side, so a client of
    another one may still be trying a port that has since become this server's.
    """

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), WireHandler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.answer, self.request = b"", None
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()


@pytest.fixture
def wire_server():
    with WireServer() as running:
        yield running
        running.shutdown()


async def all_that_is_seen(library, way, server, path):
    seen, server.request = [], None
    try:
        async with library.client() as client:
            response = await library.send(client, server.url + path)
            seen += [type(response), list(response.headers.items())]
            try:
                source = await done(library.ways[way](response))
                source = [source] if isinstance(source, (bytes, str)) else source
                source = aiter(source) if hasattr(source, "__aiter__") else iter(source)
                while (piece := await next_of(source)) is not None:
                    seen.append(piece)
            finally:
                await library.close(response)
    except Exception as error:
        seen += [type(error), re.sub("0x[0-9a-f]+", "", str(error)), type(error.__cause__)]
    assert server.request, f"the request did not reach the server: {seen}"
    return seen, server.request


@each_way()
async def test_same_objects_pieces_errors_and_requests(
    library, way, wire_server, telemetry, switch_on
):
    without_us = {}
    for name, (wire_server.answer, _) in WIRES.items():
        for path in (KNOWN, UNKNOWN):
            without_us[name, path] = await all_that_is_seen(library, way, wire_server, path)
    switch_on()
    for (name, path), expected in without_us.items():
        wire_server.answer, true_outcome = WIRES[name]
        telemetry.exporter.clear()
        seen = await all_that_is_seen(library, way, wire_server, path)

        assert seen == expected, (name, path)
        outcomes = [outcome(span) for span in telemetry.spans]
        if path == KNOWN or true_outcome == "complete":
            assert outcomes == [true_outcome], (name, path)
        assert outcomes in ([], [true_outcome]), (name, path)


@pytest.mark.faults
@either_path
@each_library()
async def test_a_fault_of_ours_does_not_reach_the_program(
    library, path, wire_server, switch_on, warnings_logged, monkeypatch, telemetry
):
    wire_server.answer = WIRES["chunked"][0]
    expected = await all_that_is_seen(library, "lines", wire_server, path)
    switch_on()
    true_clock, readings = clock.now, []

    def failing_clock():
        readings.append(1)
        return true_clock() if len(readings) != failing else 1 / 0

    monkeypatch.setattr(clock, "now", failing_clock)
    for failing in range(1, 16):  # noqa: B007
        readings.clear()
        assert await all_that_is_seen(library, "lines", wire_server, path) == expected
        assert telemetry.open_streams() == {}
    assert warnings_logged


REPLY = json.dumps({"choices": [{"index": 0, "text": "Hi", "finish_reason": "stop"}]}).encode()
OLLAMA = b'{"model": "m", "response": "Hi", "done": false}\n'
MCP = sse({"jsonrpc": "2.0", "id": 1, "result": {}}, "message")
OTHER_TRAFFIC = [
    (
        "POST",
        "/v1/completions",
        {**ASKS, "stream": False},
        Response([REPLY], 200, "application/json"),
    ),
    ("POST", "/v1/completions", ASKS, Response([REPLY], 200, "application/json")),
    ("POST", UNKNOWN, ASKS, Response([REPLY], 200, "text/plain")),
    ("POST", UNKNOWN, ASKS, Response([OLLAMA.replace(b"false", b"true")], 200, "text/plain")),
    ("POST", "/mcp", {"jsonrpc": "2.0"}, Response([MCP])),
    ("POST", "/api/chat", {"messages": []}, Response([b"no"], 500)),
    ("POST", "/api/chat", ASKS, Response([b"Only words"], 200, "text/plain")),
    ("POST", "/v1/chat", ASKS, Response([sse("Hi"), sse("[DONE]")])),
    ("POST", "/v1/chat", ASKS, Response([sse({"type": "token", "text": "Hi"})] * 9)),
    ("POST", "/api/pull", ASKS, Response([b'{"status": "a"}\n'], 200, "application/x-ndjson")),
    ("GET", "/prices", None, Response([sse({"choices": ["a"], "type": "response.sent"})])),
    ("GET", "/results.ndjson", None, Response([OLLAMA], 200, "application/x-ndjson")),
    ("GET", "/recording.sse", None, Response(EVENTS, 200, "application/octet-stream")),
]


@each_library()
async def test_other_traffic_gets_no_span(library, server, telemetry, plain):
    for method, path, body, response in OTHER_TRAFFIC:
        server.queue(response)
        pieces = await library.run(server.url + path, body, method=method)

        assert b"".join(pieces) == b"".join(response.body)
        assert telemetry.spans == [], path
    assert telemetry.points("firsttoken.streams") == []
    assert telemetry.open_streams() == {}


@each_library()
@pytest.mark.parametrize(
    "start",
    [[MCP], [sse({"price": 1})] * 4, [b": " + b"x" * plain_bodies.MOST_BYTES_TO_LOOK_AT + b"\n"]],
    ids=["mcp", "events", "bytes"],
)
async def test_another_stream_loses_its_tap(library, start, server, telemetry, plain):
    server.queue(Response([*start, b":!\n", gate := Gate(), *EVENTS, b":?\n", Gate()]))
    async with library.client() as client:
        response = await library.send(client, server.url + UNKNOWN)
        await read_past(pieces := library.pieces(response), b"!")
        gate.open()
        with mock.patch.object(plain_bodies.PlainBody, "arrive") as arrive:
            await read_past(pieces, b"?")
        assert id(getattr(response, "content", 0) if library.name == "aiohttp" else 0) not in (
            aiohttp_taps._watched
        )
        await library.close(response)

    assert (arrive.call_count, telemetry.spans) == (0, [])


_FOREIGN_EVENTS = {
    "plain": b'data: {"price": 1}\n\n',
    "crlf": b'event: tick\r\ndata: {"price": 1}\r\n\r\n',
    "two lines": b'data: {"price":\ndata: 1}\n\n',
    "among comments": b': ping\n\nid: 7\ndata: {"price": 1}\n\nretry: 5\n\n',
}


@each_library(lambda library: library.name == "httpx")
@pytest.mark.parametrize("foreign", _FOREIGN_EVENTS.values(), ids=_FOREIGN_EVENTS)
@pytest.mark.parametrize("cut", ["not at all", "by event", "inside an event"])
@pytest.mark.parametrize(("count", "spans"), [(3, 1), (4, 0)])
async def test_a_model_is_looked_for_in_the_first_four_events_however_they_are_cut(
    library, foreign, cut, count, spans, server, telemetry, plain
):
    start = {
        "not at all": [foreign * count],
        "by event": [foreign] * count,
        "inside an event": [foreign, foreign[:-9], foreign[-9:] + foreign * (count - 2)],
    }[cut]
    server.queue(Response([*start, *EVENTS]))

    assert b"".join(await library.run(server.url + UNKNOWN)) == b"".join(start) + WHOLE
    assert [outcome(span) for span in telemetry.spans] == ["complete"] * spans


@pytest.mark.parametrize("package", ["httpx", "httpx2"])
def test_a_transport_that_answers_from_memory(package, telemetry, plain):
    httpx = need_sdk(package)
    transport = httpx.MockTransport(lambda _: httpx.Response(200, content=WHOLE))
    with httpx.Client(transport=transport) as client:
        assert client.post(f"http://127.0.0.1{KNOWN}", json=ASKS).content == WHOLE

    assert outcome(telemetry.span) == "complete"


def test_a_recorder_whose_body_can_be_read_both_ways(telemetry, plain):
    httpx = need_sdk("httpx")

    def replay(client, request):
        return httpx.Response(200, stream=httpx.ByteStream(WHOLE), request=request)

    with mock.patch.object(httpx.Client, "_send_single_request", replay):
        assert httpx.post(f"http://127.0.0.1{KNOWN}", json=ASKS).content == WHOLE

    assert outcome(telemetry.span) == "complete"


async def test_a_warning_of_aiohttps_still_names_the_program(server, plain):
    aiohttp = need_sdk("aiohttp")
    server.queue(Response([]))
    async with aiohttp.ClientSession() as client:
        with pytest.warns(DeprecationWarning) as warned:
            await client.get(server.url, verify_ssl=False)

    assert not [each for each in warned if "firsttoken" in each.filename.split("/")[-3:]]
