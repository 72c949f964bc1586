"""A stream that an SDK's instrumentor or the program itself answers for is not seen again."""

import pytest
from opentelemetry.instrumentation.utils import suppress_instrumentation

import firsttoken
from tests.contract.drivers import all_drivers
from tests.support.must_run import need_sdk
from tests.support.plain_http import ASKS, KNOWN, UNKNOWN, each_library, either_path, pieces_of
from tests.support.script import answer
from tests.support.telemetry import outcome
from tests.support.wires import ChatWire

pytestmark = [pytest.mark.also_in("plain-http"), pytest.mark.usefixtures("plain")]


@pytest.fixture
def url(server):
    server.queue(ChatWire.response(*answer()))
    return server.url


def assert_only_the_programs_own(telemetry):
    assert (telemetry.span.name, outcome(telemetry.span)) == ("chat mine", "complete")
    assert [point.value for point in telemetry.points("firsttoken.streams")] == [1]


# One for each SDK and each of its HTTP libraries. The rest of its calls take the same way.
_FIRST_OF_SDK = {each.sdk: each.name for each in reversed(all_drivers())}


@pytest.mark.drivers("sdk", only=lambda driver: driver.name in _FIRST_OF_SDK.values())
async def test_an_sdk_has_one_span_if_it_is_on_and_none_if_it_is_off(
    driver, server, telemetry, instrument
):
    await driver.run(server, *answer())
    assert telemetry.spans == []

    instrument(driver.instrumentor)
    await driver.run(server, *answer())
    assert outcome(telemetry.span) == "complete"


@each_library()
async def test_a_library_that_is_off_stays_untraced(library, url, telemetry, plain):
    (own,) = [each for each in plain if library.package.startswith(each._module)]
    own.uninstrument()
    await library.run(url + KNOWN)
    await library.run(url + UNKNOWN)

    assert telemetry.spans == []


@either_path
@each_library()
async def test_suppressed_instrumentation(library, path, url, telemetry):
    with suppress_instrumentation():
        await library.run(url + path)

    assert telemetry.spans == []


@either_path
@each_library()
async def test_observing_a_response_that_is_there(library, path, url, telemetry):
    async with library.client() as client:
        response = await library.send(client, url + path)
        lines = library.ways["lines"](response)
        await pieces_of(firsttoken.observe(lines, repr, model="mine", **telemetry.providers))

    assert_only_the_programs_own(telemetry)


@either_path
@each_library()
async def test_observing_the_code_that_sends(library, path, url, telemetry):
    async def stream():
        for piece in await library.run(url + path):
            yield piece

    await pieces_of(firsttoken.observe(stream(), repr, model="mine", **telemetry.providers))

    assert_only_the_programs_own(telemetry)


@each_library()
@pytest.mark.parametrize("start", ["start_generation", "start_as_current_generation"])
async def test_a_generation_around_the_request(library, start, url, telemetry):
    with getattr(firsttoken, start)(model="mine", **telemetry.providers) as generation:
        for line in await library.run(url + KNOWN):
            generation.record_chunk(repr(line))

    assert_only_the_programs_own(telemetry)
    await library.run(url + KNOWN)
    assert len(telemetry.streams) == 2


@each_library()
async def test_a_generation_around_the_reading(library, url, telemetry):
    async with library.client() as client:
        response = await library.send(client, url + KNOWN)
        with firsttoken.start_generation(model="mine", **telemetry.providers):
            await pieces_of(library.pieces(response))

    assert_only_the_programs_own(telemetry)


@either_path
def test_a_transport_that_sends_through_another_client(path, url, telemetry):
    httpx = need_sdk("httpx")
    with httpx.Client() as inner:
        transport = httpx.MockTransport(lambda request: inner.send(request, stream=True))
        httpx.Client(transport=transport).post(url + path, json=ASKS)

    assert outcome(telemetry.span) == "complete"


@either_path
@each_library(lambda library: not library.name.startswith("httpx2"))
async def test_opentelemetrys_http_spans_stay_as_they_are(library, path, url, telemetry, plain):
    module, name = {
        "httpx": ("httpx", "HTTPXClientInstrumentor"),
        "requests": ("requests", "RequestsInstrumentor"),
        "urllib3": ("urllib3", "URLLib3Instrumentor"),
        "aiohttp": ("aiohttp_client", "AioHttpClientInstrumentor"),
    }[library.package]
    theirs = getattr(need_sdk(f"opentelemetry.instrumentation.{module}"), name)()
    theirs.instrument(**telemetry.providers)
    try:
        with telemetry.tracer.start_as_current_span("request"):
            await library.run(url + path)
            for instrumentor in plain:
                instrumentor.uninstrument()
            await library.run(url + path)
    finally:
        theirs.uninstrument()

    with_us, without_us = [
        (span.name, span.parent, dict(span.attributes), span.status.status_code, span.events)
        for span in telemetry.spans
        if span.instrumentation_scope.name.startswith("opentelemetry")
    ]
    assert with_us == without_us
    assert len(telemetry.streams) == 1
