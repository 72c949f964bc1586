"""Requests made with each HTTP library and no SDK, behind one interface, sync or async."""

import contextlib
import importlib
import inspect
import json
import os
from typing import ClassVar

import pytest

from tests.contract.driver import MESSAGES
from tests.support.must_run import needs_sdk
from tests.support.script import MODEL
from tests.support.sdks import _tls

#: Every library meets every recording and every way of reading, which takes a minute longer.
IN_FULL = bool(os.environ.get("FIRSTTOKEN_TEST_PLAIN_HTTP_IN_FULL"))
INSTRUMENTORS = [f"{name}Instrumentor" for name in ("Aiohttp", "Httpx", "Requests", "Urllib3")]
ASKS = {"model": MODEL, "messages": MESSAGES, "stream": True, "temperature": 0.5}
#: A path that says what the request is, and one that leaves it to the response.
KNOWN, UNKNOWN = "/v1/chat/completions", "/gateway/ask"


async def done(result):
    return await result if inspect.isawaitable(result) else result


async def pieces_of(source):
    """Everything that a way of reading gives."""
    source = await done(source)
    if isinstance(source, (bytes, str)):
        return [source]
    return [each async for each in source] if hasattr(source, "__aiter__") else list(source)


async def next_of(pieces):
    return await anext(pieces, None) if hasattr(pieces, "__anext__") else next(pieces, None)


async def read_past(pieces, text):
    while text not in (piece := await next_of(pieces)):
        assert piece is not None


def _until_empty(read, *size):
    return iter(lambda: read(*size), b"")


async def _until_empty_async(read, *size):
    while piece := await read(*size):
        yield piece


class Library:
    """`ways` are the ways to read a response. `pieces` gives bytes as they come."""

    is_async = False

    def __init__(self, package):
        self.package = self.name = package

    @property
    def module(self):
        return importlib.import_module(self.package)

    def pieces(self, response):
        return self.ways["pieces"](response)

    async def close(self, response):
        await done(response.close())

    async def run(self, url, body=ASKS, way="pieces", **options):
        async with self.client() as client:
            response = await self.send(client, url, body, **options)
            try:
                return await pieces_of(self.ways[way](response))
            finally:
                await self.close(response)


class Httpx(Library):
    ways: ClassVar = {
        "pieces": lambda r: r.iter_bytes(),
        "lines": lambda r: r.iter_lines(),
        "text": lambda r: r.iter_text(),
        "raw": lambda r: r.iter_raw(7),
        "whole": lambda r: r.read(),
    }

    @contextlib.asynccontextmanager
    async def client(self):
        with self.module.Client(verify=_tls()) as client:
            yield client

    async def send(self, client, url, body=ASKS, method="POST", timeout=20):
        content = {"json" if isinstance(body, dict) else "content": body}
        request = client.build_request(method, url, timeout=timeout, **content)
        return await done(client.send(request, stream=True, follow_redirects=True))


class AsyncHttpx(Httpx):
    is_async = True
    ways: ClassVar = {
        "pieces": lambda r: r.aiter_bytes(),
        "lines": lambda r: r.aiter_lines(),
        "text": lambda r: r.aiter_text(),
        "raw": lambda r: r.aiter_raw(7),
        "whole": lambda r: r.aread(),
    }

    def __init__(self, package):
        self.package, self.name = package, f"{package}-async"

    def client(self):
        return self.module.AsyncClient(verify=_tls())

    async def close(self, response):
        await response.aclose()


class Requests(Library):
    ways: ClassVar = {
        "pieces": lambda r: r.iter_content(None),
        "lines": lambda r: r.iter_lines(),
        "bytes": lambda r: r.iter_content(),
        "raw": lambda r: _until_empty(r.raw.read, 4096),
        "whole": lambda r: r.text,
    }

    @contextlib.asynccontextmanager
    async def client(self):
        with self.module.Session() as client:
            yield client

    async def send(self, client, url, body=ASKS, method="POST", timeout=20):
        content = {"json" if isinstance(body, dict) else "data": body}
        return client.request(method, url, stream=True, timeout=timeout, **content)


class Urllib3(Library):
    ways: ClassVar = {
        "pieces": lambda r: r.stream(None, decode_content=True),
        "lines": iter,
        # Release 1 has no `read1`.
        "read1": lambda r: _until_empty(getattr(r, "read1", r.read), 4096),
        "whole": lambda r: r.read(),
    }

    @contextlib.asynccontextmanager
    async def client(self):
        with self.module.PoolManager() as client:
            yield client

    async def send(self, client, url, body=ASKS, method="POST", timeout=20):
        body = json.dumps(body) if isinstance(body, dict) else body
        return client.request(method, url, body=body, preload_content=False, timeout=timeout)


class Aiohttp(Library):
    is_async = True
    ways: ClassVar = {
        "pieces": lambda r: r.content.iter_any(),
        "lines": lambda r: r.content,
        "bytes": lambda r: _until_empty_async(r.content.read, 7),
        "whole": lambda r: r.text(),
    }

    def client(self):
        return self.module.ClientSession()

    async def send(self, client, url, body=ASKS, method="POST", timeout=20):
        content = {"json" if isinstance(body, dict) else "data": body}
        limits = self.module.ClientTimeout(sock_read=timeout)
        return await client.request(method, url, timeout=limits, **content)


LIBRARIES = [
    *(kind(package) for package in ("httpx", "httpx2") for kind in (Httpx, AsyncHttpx)),
    *(Requests("requests"), Urllib3("urllib3"), Aiohttp("aiohttp")),
]


def each_library(only=lambda library: True):
    cases = [
        pytest.param(each, id=each.name, marks=needs_sdk(each.package))
        for each in LIBRARIES
        if only(each)
    ]
    return pytest.mark.parametrize("library", cases)


def each_way():
    cases = [
        pytest.param(each, way, id=f"{each.name}-{way}", marks=needs_sdk(each.package))
        for each in LIBRARIES
        # Every way of httpx's draws on the same iterator.
        for way in (each.ways if IN_FULL or not isinstance(each, Httpx) else ["lines"])
    ]
    return pytest.mark.parametrize(("library", "way"), cases)


either_path = pytest.mark.parametrize("path", [KNOWN, UNKNOWN], ids=["known", "unknown"])
