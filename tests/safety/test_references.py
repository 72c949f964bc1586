"""What the program drops is freed as soon as without us, with no need of a garbage collection."""

import asyncio
import gc
import json
import weakref

import pytest

from tests.support.must_run import need_sdk
from tests.support.plain_http import ASKS, INSTRUMENTORS, KNOWN, UNKNOWN
from tests.support.script import answer
from tests.support.server import Gate, Response, refusal

pytestmark = pytest.mark.also_in("each-sdk")


@pytest.fixture(autouse=True)
def no_collections():
    gc.disable()
    yield
    gc.enable()


async def is_freed(driver, server, **options):
    reader = await driver.open(server, *answer(), **options)
    await reader.read_past("w0")
    stream = weakref.ref(reader.stream)
    del reader
    await asyncio.sleep(0.05)
    return stream() is None


@pytest.mark.drivers(only=lambda driver: not driver.is_async)
async def test_a_dropped_stream(driver, server, instrumented):
    with_us = await is_freed(driver, server)
    instrumented.uninstrument()

    assert with_us or not await is_freed(driver, server)


@pytest.mark.drivers("retries")
async def test_a_stream_dropped_after_a_retry(driver, server, instrumented):
    server.queue(refusal(429))
    with_us = await is_freed(driver, server, retries=1)
    instrumented.uninstrument()
    server.queue(refusal(429))

    assert with_us or not await is_freed(driver, server, retries=1)


@pytest.mark.parametrize("path", [KNOWN, UNKNOWN])
def test_a_response_dropped_after_urllib3_has_tried_again(path, server, instrument):
    urllib3 = need_sdk("urllib3")
    once_more = urllib3.Retry(read=1, allowed_methods=None)

    def is_response_freed():
        server.queue(Response([], before_headers=Gate()))
        server.queue(Response([b"\n", Gate()]))
        with urllib3.connection_from_url(server.url, retries=once_more, timeout=1) as pool:
            response = pool.urlopen("POST", path, json.dumps(ASKS), preload_content=False)
            assert len(response.retries.history) == 1
            dropped = weakref.ref(response)
            del response
            return dropped() is None

    without_us = is_response_freed()
    for name in INSTRUMENTORS:
        instrument(name)

    assert (without_us, is_response_freed()) == (True, True)
