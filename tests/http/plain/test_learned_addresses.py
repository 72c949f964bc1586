"""A path that is not known is followed from the start, once it has given a model's stream."""

import asyncio

import pytest

from firsttoken.http.library import MOST_LEARNED_ADDRESSES
from tests.support.plain_http import ASKS, UNKNOWN, each_library
from tests.support.script import MODEL, answer
from tests.support.server import Gate, Response, ScriptedServer, refusal
from tests.support.telemetry import outcome, until, wait_parts
from tests.support.wires import ChatWire, MessagesWire

pytestmark = pytest.mark.usefixtures("plain")
one_library = each_library(lambda library: library.name == "urllib3")
NO_FLAG = {"model": MODEL, "question": "Why?"}
PROGRESS = Response([b'data: {"percent": 50}\n\n'] * 5)


def outcomes(telemetry):
    return [outcome(span) for span in telemetry.spans]


@each_library()
async def test_the_second_stream_has_every_part_of_the_wait(library, server, telemetry):
    server.queue(ChatWire.response(*answer()))
    await library.run(server.url + UNKNOWN + "?attempt=1")
    await library.run(server.url + UNKNOWN + "?attempt=2")

    first, second = telemetry.spans
    assert wait_parts(first).keys() == {"provider", "program"}
    assert wait_parts(second).keys() == {"sdk", "retries", "pool", "connect", "provider", "program"}


@each_library()
async def test_a_refusal_is_an_error_of_the_dialects_provider(library, server, telemetry):
    server.queue(MessagesWire.response(*answer()), refusal(429))
    await library.run(server.url + UNKNOWN)
    await library.run(server.url + UNKNOWN)

    found = telemetry.spans[1].attributes
    assert (found["error.type"], found["gen_ai.provider.name"]) == ("429", "anthropic")
    assert found["gen_ai.request.model"] == MODEL


@each_library(lambda library: library.is_async)
async def test_a_hang_before_the_headers_shows_while_it_hangs(library, server, telemetry):
    gate = Gate()
    server.queue(ChatWire.response(*answer()), ChatWire.response(*answer(), before_headers=gate))
    await library.run(server.url + UNKNOWN)
    calling = asyncio.create_task(library.run(server.url + UNKNOWN))
    await until(gate.reached.is_set)
    await until(lambda: telemetry.open_streams().get("waiting") == 1)
    calling.cancel()
    with pytest.raises(asyncio.CancelledError):
        await calling

    assert outcomes(telemetry) == ["complete", "cancelled"]


@each_library()
async def test_other_streams_at_the_same_address_get_no_span(library, server, telemetry):
    model_stream = ChatWire.response(*answer())
    server.queue(model_stream, PROGRESS, model_stream)
    for _ in range(3):
        await library.run(server.url + UNKNOWN)

    assert outcomes(telemetry) == ["complete", "complete"]


@each_library()
async def test_another_dialect_at_the_same_address_is_read_as_itself(library, server, telemetry):
    server.queue(ChatWire.response(*answer()), MessagesWire.response(*answer()))
    await library.run(server.url + UNKNOWN)
    await library.run(server.url + UNKNOWN)

    providers = [span.attributes["gen_ai.provider.name"] for span in telemetry.spans]
    assert (providers, outcomes(telemetry)) == (["openai", "anthropic"], ["complete"] * 2)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (ASKS, NO_FLAG),
        (ASKS, ASKS | {"stream": False}),
        (ASKS, NO_FLAG | {"options": {"stream": True}}),
        (NO_FLAG, ASKS),
    ],
)
@each_library()
async def test_both_requests_have_to_ask_for_a_stream(library, first, second, server, telemetry):
    server.queue(ChatWire.response(*answer()), refusal(429))
    await library.run(server.url + UNKNOWN, first)
    await library.run(server.url + UNKNOWN, second)

    assert outcomes(telemetry) == ["complete"]


@each_library()
async def test_another_server_or_path_is_not_learned_with_it(library, server, telemetry):
    server.queue(ChatWire.response(*answer()), refusal(429))
    await library.run(server.url + UNKNOWN)
    await library.run(server.url + UNKNOWN + "/more")
    with ScriptedServer() as other:
        other.queue(refusal(429))
        await library.run(other.url + UNKNOWN)

    assert outcomes(telemetry) == ["complete"]


@one_library
async def test_only_so_many_addresses_are_remembered(library, server, telemetry):
    server.queue(*[ChatWire.response(*answer())] * (MOST_LEARNED_ADDRESSES + 1), refusal(429))
    for number in range(MOST_LEARNED_ADDRESSES + 1):
        await library.run(f"{server.url}/threads/{number}")
    for number in (0, MOST_LEARNED_ADDRESSES):
        await library.run(f"{server.url}/threads/{number}")

    assert outcomes(telemetry)[MOST_LEARNED_ADDRESSES:] == ["complete", "error"]
