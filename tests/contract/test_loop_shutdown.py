"""An event loop that shuts down closes its async generators, in an order that addresses decide."""

import asyncio
import sys

import pytest

from firsttoken.telemetry import open_streams
from tests.support.must_run import does_not_apply
from tests.support.script import Opening, Text
from tests.support.sdks import older_than
from tests.support.server import Gate
from tests.support.telemetry import outcome

pytestmark = [
    pytest.mark.usefixtures("instrumented"),
    pytest.mark.drivers(only=lambda driver: driver.is_async),
]


def note_generators():
    """A list that gets each generator that the running loop is told of."""
    generators, hooks = [], sys.get_asyncgen_hooks()

    def first_step(generator):
        generators.append(generator)
        hooks.firstiter(generator)

    sys.set_asyncgen_hooks(first_step, hooks.finalizer)
    return generators


async def close_as_a_loop_does(generators, first):
    generators = generators[first:] + generators[:first]
    await asyncio.gather(*(each.aclose() for each in generators), return_exceptions=True)


async def relay(reader):
    try:
        yield
    finally:
        await reader.close()


async def outcomes_in_every_order(driver, server, telemetry, *, relayed=False, **options):
    generators, first = note_generators(), 0
    while True:
        reader = await driver.open(server, Opening(), Text("w0"), Gate(), **options)
        await reader.read_past("w0")
        if relayed:
            await anext(relay(reader))
        suspended = [each for each in generators if each.ag_frame is not None]
        await close_as_a_loop_does(suspended, first)
        open_streams.abandon_all()  # As at exit
        if (first := first + 1) >= len(suspended):
            return [outcome(span) for span in telemetry.streams], first


async def test_a_stream_that_is_left_open_is_abandoned(driver, server, telemetry):
    outcomes, orders = await outcomes_in_every_order(driver, server, telemetry)

    assert outcomes == ["abandoned"] * orders


@pytest.mark.drivers(only=lambda driver: driver.sdk == "anthropic")
async def test_so_is_one_on_the_sdks_own_span(driver, server, telemetry):
    if older_than("anthropic", "2.25"):
        pytest.skip(does_not_apply("makes no span of its own"))
    tracing = {"tracer_provider": telemetry.tracer_provider}
    outcomes, orders = await outcomes_in_every_order(
        driver, server, telemetry, open_telemetry=tracing
    )

    assert outcomes == ["abandoned"] * orders
    assert "firsttoken" not in {span.instrumentation_scope.name for span in telemetry.spans}


@pytest.mark.drivers("close")
async def test_so_is_one_that_a_generator_left_open_would_close(driver, server, telemetry):
    outcomes, orders = await outcomes_in_every_order(driver, server, telemetry, relayed=True)

    assert outcomes == ["abandoned"] * orders


@pytest.mark.drivers("close")
async def test_a_generator_that_the_program_closes_closes_its_stream(driver, server, telemetry):
    reader = await driver.open(server, Opening(), Text("w0"), Gate())
    await reader.read_past("w0")
    await anext(relaying := relay(reader))
    await relaying.aclose()

    assert outcome(telemetry.span) == "closed"
