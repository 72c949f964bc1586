"""A client such as a program writes for itself, on each HTTP library."""

import asyncio
import importlib
import json
from functools import partial

from tests.contract.driver import API_KEY, MESSAGES, Driver
from tests.support.plain_http import KNOWN, done
from tests.support.script import MODEL
from tests.support.sdks import _tls
from tests.support.wires import ChatWire

HEADERS = {"authorization": f"Bearer {API_KEY}"}


def _body(model):
    return {"model": model, "messages": MESSAGES, "stream": True, "max_tokens": 50}


def _events_in(line):
    line = line.decode() if isinstance(line, bytes) else line
    return [json.loads(line[6:])] if line.startswith("data: {") else []


class Events:
    def __init__(self, lines, close):
        self._lines, self.close = lines, close

    def __iter__(self):
        for line in self._lines:
            yield from _events_in(line)

    async def __aiter__(self):
        try:
            async for line in self._lines:
                for event in _events_in(line):
                    yield event
        except asyncio.CancelledError:
            await done(self.close())  # As the `async with` around a program's loop does
            raise


def _httpx_request(kind, url, model, timeout):
    client = getattr(importlib.import_module("httpx"), kind)(verify=_tls(), timeout=timeout)
    request = client.build_request("POST", url + KNOWN, json=_body(model), headers=HEADERS)
    return client.send(request, stream=True)


def with_httpx(url, model=MODEL, timeout=20):
    response = _httpx_request("Client", url, model, timeout)
    response.raise_for_status()
    return Events(response.iter_lines(), response.close)


async def with_async_httpx(url, model=MODEL, timeout=20):
    response = await _httpx_request("AsyncClient", url, model, timeout)
    response.raise_for_status()
    return Events(response.aiter_lines(), response.aclose)


def with_requests(url, model=MODEL, timeout=20):
    post = partial(importlib.import_module("requests").post, stream=True, timeout=timeout)
    response = post(url + KNOWN, json=_body(model), headers=HEADERS)
    response.raise_for_status()
    return Events(response.iter_lines(None), response.close)


def with_urllib3(url, model=MODEL, timeout=20, retries=0):
    urllib3 = importlib.import_module("urllib3")
    response = urllib3.PoolManager(timeout=timeout).request(
        "POST",
        url + KNOWN,
        body=json.dumps(_body(model)),
        headers=HEADERS,
        preload_content=False,
        retries=urllib3.Retry(retries, allowed_methods=None, status_forcelist=range(400, 600)),
    )
    return Events(response, response.close)


async def with_aiohttp(url, model=MODEL, timeout=20):
    aiohttp = importlib.import_module("aiohttp")
    session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_read=timeout))
    try:
        response = await session.post(url + KNOWN, json=_body(model), headers=HEADERS)
    finally:
        session.detach()  # The response outlives this function, and has no further use for it.
    response.raise_for_status()
    return Events(response.content, response.close)


DRIVERS = [
    Driver(
        f"plain-{library}",
        library,
        f"{library.title()}Instrumentor",
        ChatWire,
        call,
        is_async,
        "openai",
        lacks={"sdk", "untimed_span", *lacks},
        refused_as=None if library == "urllib3" else "400",
    )
    for library, call, is_async, lacks in (
        ("httpx", with_httpx, False, {"retries"}),
        ("httpx", with_async_httpx, True, {"retries"}),
        # urllib3 closes a response whose iterator is dropped.
        ("requests", with_requests, False, {"retries", "collected"}),
        ("urllib3", with_urllib3, False, {"collected"}),
        # The event loop holds aiohttp's response for as long as its connection is open.
        ("aiohttp", with_aiohttp, True, {"retries", "collected"}),
    )
]
