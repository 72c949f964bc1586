"""However a plain HTTP stream ends, its span ends once and says how."""

import asyncio
import contextlib
import socket

import pytest

from tests.contract.test_endings import assert_ended
from tests.support.must_run import need_sdk
from tests.support.pauses import tolerance
from tests.support.plain_http import (
    ASKS,
    KNOWN,
    each_library,
    either_path,
    next_of,
    pieces_of,
    read_past,
)
from tests.support.script import Finish, Opening, Text, Usage, answer, words
from tests.support.server import Cut, Gate, refusal
from tests.support.telemetry import collect_garbage, outcome, until
from tests.support.wires import ChatWire

pytestmark = pytest.mark.usefixtures("plain")
asynchronous = each_library(lambda library: library.is_async)


@contextlib.asynccontextmanager
async def half_read(library, server, path, *rest, **options):
    server.queue(ChatWire.response(Opening(), Text("w0"), *rest))
    async with library.client() as client:
        response = await library.send(client, server.url + path, **options)
        await read_past(pieces := library.pieces(response), b"w0")
        yield response, pieces


@either_path
@each_library()
async def test_closing_early(library, path, server, telemetry):
    async with half_read(library, server, path, Gate()) as (response, _):
        assert telemetry.open_streams() == {"paused": 1}
        await library.close(response)

        assert_ended(telemetry, "closed")


@either_path
@each_library()
async def test_a_connection_that_is_cut(library, path, server, telemetry):
    async with half_read(library, server, path, gate := Gate(), Cut()) as (_, pieces):
        gate.open()
        with pytest.raises(Exception):  # noqa: B017
            await pieces_of(pieces)

        assert_ended(telemetry, "error")


@each_library()
async def test_a_timeout_counts_the_wait_that_it_cut_short(library, server, telemetry):
    async with half_read(library, server, KNOWN, Gate(), timeout=0.4) as (_, pieces):
        with pytest.raises(Exception):  # noqa: B017
            await pieces_of(pieces)

        assert_ended(telemetry, "error")
    assert "Timeout" in telemetry.span.attributes["error.type"].replace("timeout", "Timeout")
    with tolerance():
        assert telemetry.span.attributes["firsttoken.longest_gap"] >= 0.2


async def test_aiohttps_total_timeout_is_an_error_with_no_close(server, telemetry):
    aiohttp = need_sdk("aiohttp")
    server.queue(ChatWire.response(Opening(), Text("w0"), Gate()))
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=0.4)) as client:
        with pytest.raises(asyncio.TimeoutError):
            await pieces_of((await client.post(server.url + KNOWN, json=ASKS)).content)

        assert_ended(telemetry, "error")


@either_path
async def test_aiohttps_total_timeout_is_an_error_with_bytes_left_to_read(path, server, telemetry):
    aiohttp = need_sdk("aiohttp")
    server.queue(ChatWire.response(Opening(), *words(), Gate()))
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=0.4)) as client:
        async with client.post(server.url + path, json=ASKS) as response:
            await response.content.readline()
            await asyncio.sleep(0.5)
            with pytest.raises(asyncio.TimeoutError):
                await response.content.readany()

        assert_ended(telemetry, "error")
    assert telemetry.span.attributes["error.type"].endswith("TimeoutError")


@each_library()
async def test_a_body_that_ends_without_a_finish(library, server, telemetry):
    server.queue(ChatWire.response(Opening(), *words()))
    await library.run(server.url + KNOWN)

    assert_ended(telemetry, "truncated")


@each_library()
async def test_stopping_at_the_finish_is_complete(library, server, telemetry):
    async with half_read(library, server, KNOWN, gate := Gate(), Finish(), Gate()) as (r, pieces):
        gate.open()
        await read_past(pieces, b"[DONE]")
        await library.close(r)

        assert_ended(telemetry, "complete")


@either_path
@each_library()
async def test_the_end_marker_ends_a_response_that_is_kept_open(library, path, server, telemetry):
    async with half_read(library, server, path, gate := Gate(), Finish(), Gate()) as (_, pieces):
        gate.open()
        await read_past(pieces, b"[DONE]")

        assert_ended(telemetry, "complete")


@each_library()
async def test_a_response_that_is_dropped_unread(library, server, telemetry):
    server.queue(ChatWire.response(*answer()))
    async with library.client() as client:
        await library.send(client, server.url + KNOWN)
    del client
    await collect_garbage()

    await until(lambda: telemetry.spans)
    assert_ended(telemetry, "abandoned")


@each_library()
async def test_a_refusal(library, server, telemetry):
    server.queue(refusal(429))
    await library.run(server.url + KNOWN)

    assert_ended(telemetry, "error")
    assert telemetry.span.attributes["error.type"] == "429"


async def test_a_refusal_that_the_client_raises(server, telemetry):
    aiohttp, httpx = need_sdk("aiohttp"), need_sdk("httpx")
    server.queue(refusal(429))
    async with aiohttp.ClientSession(raise_for_status=True) as client:
        with pytest.raises(aiohttp.ClientResponseError):
            await client.post(server.url + KNOWN, json=ASKS)
    hooks = {"response": [httpx.Response.raise_for_status]}
    with httpx.Client(event_hooks=hooks) as client, pytest.raises(httpx.HTTPStatusError):
        client.post(server.url + KNOWN, json=ASKS)

    assert [span.attributes["error.type"] for span in telemetry.spans] == ["429", "429"]


@each_library()
async def test_a_server_that_is_down(library, telemetry):
    with socket.socket() as not_listening, pytest.raises(Exception) as raised:
        not_listening.bind(("127.0.0.1", 0))
        await library.run(f"http://127.0.0.1:{not_listening.getsockname()[1]}{KNOWN}")

    assert_ended(telemetry, "error")
    assert telemetry.span.attributes["error.type"].endswith(type(raised.value).__name__)


@asynchronous
async def test_cancelling_before_the_headers(library, server, telemetry):
    server.queue(ChatWire.response(*answer(), before_headers=(gate := Gate())))
    calling = asyncio.create_task(library.run(server.url + KNOWN))
    await until(gate.reached.is_set)
    await until(lambda: telemetry.open_streams() == {"waiting": 1})
    calling.cancel()
    with pytest.raises(asyncio.CancelledError):
        await calling

    assert_ended(telemetry, "cancelled")


@asynchronous
async def test_cancelling_a_read(library, server, telemetry):
    async with half_read(library, server, KNOWN, Gate()) as (response, pieces):
        reading = asyncio.create_task(pieces_of(pieces))
        await until(lambda: telemetry.open_streams() == {"flowing": 1})
        reading.cancel()
        with pytest.raises(asyncio.CancelledError):
            await reading
        await library.close(response)

        assert_ended(telemetry, "cancelled")


@each_library(lambda library: library.name == "aiohttp")
async def test_reading_on_after_a_read_that_was_given_up(library, server, telemetry):
    async with half_read(library, server, KNOWN, gate := Gate(), Finish(Usage())) as (_, pieces):
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(next_of(pieces), 0.02)
        gate.open()
        await pieces_of(pieces)

        assert_ended(telemetry, "complete")


@each_library()
async def test_a_stream_outlives_uninstrument(library, server, telemetry, plain):
    async with half_read(library, server, KNOWN, gate := Gate(), Finish(Usage())) as (_, pieces):
        for instrumentor in plain:
            instrumentor.uninstrument()
        gate.open()
        await pieces_of(pieces)
    server.queue(ChatWire.response(*answer()))
    await library.run(server.url + KNOWN)

    assert outcome(telemetry.span) == "complete"


@each_library()
async def test_an_inner_field_does_not_hide_that_a_request_asks_for_a_stream(
    library, server, telemetry
):
    server.queue(refusal(429))
    await library.run(server.url + KNOWN, {"metadata": {"stream": False}, **ASKS})

    assert telemetry.span.attributes["error.type"] == "429"
