"""What a request that is no model's stream costs with us, beside OpenTelemetry's HTTP instrumentor.

Run `python -m tests.benchmarks.plain_http`. The servers answer from memory, so a figure is the CPU
time of the client alone. In each round the contenders are switched on in turn, in one process:
between two processes, the same request differs by more than we add to it.
"""

import argparse
import asyncio
import contextlib
import importlib
import io
import json
import random
import statistics
import time

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider

import firsttoken
from tests.benchmarks.cost.counting import SPANS

THEIRS = {
    "httpx": ("httpx", "HTTPXClientInstrumentor"),
    "requests": ("requests", "RequestsInstrumentor"),
    "urllib3": ("urllib3", "URLLib3Instrumentor"),
    "aiohttp": ("aiohttp_client", "AioHttpClientInstrumentor"),
}
URL = "http://127.0.0.1:9"
BODY = json.dumps({"model": "m", "messages": [{"role": "user", "content": "word " * 200}]}).encode()
RPC = b'{"method": "tools/list", "id": 1, "jsonrpc": "2.0"}'
CHUNK = b'data: {"choices": [{"delta": {"content": "a"}, "finish_reason": "stop"}]}\n\n'
PRICE = b'data: {"price": 1}\n\n'


def whole(kind, content):
    return b"content-type: %s\r\ncontent-length: %d\r\n\r\n%s" % (kind, len(content), content)


def events(*pieces):
    """As servers send them: with no length, and each in an HTTP chunk of its own."""
    head = b"content-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
    return head + b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in (*pieces, b""))


#: The method, the path, the request's body, and the response after its status line.
SCENES = {
    "download": ("GET", "/file", None, whole(b"application/octet-stream", b"x" * 2000)),
    "JSON reply": ("POST", "/v1/chat/completions", BODY, whole(b"application/json", b"{}")),
    "MCP stream": ("POST", "/mcp", RPC, events(b"data: %s\n\n" % RPC)),
    "other events": ("POST", "/prices", BODY, events(*[PRICE] * 4)),
}
MODEL_STREAM = ("POST", "/v1/chat/completions", b'{"stream": true}', events(CHUNK))
WARM_UP = 30


class Wire:
    """Stands for a connection on which each request gets `answer`."""

    answer = b""

    # As a socket, for http.client
    def makefile(self, *_):
        return io.BufferedReader(io.BytesIO(Wire.answer))

    # As a network stream, for httpcore
    def read(self, *_, **__):
        return Wire.answer

    def _nothing(self, *_, **__):
        return None

    sendall = settimeout = close = write = get_extra_info = _nothing


class Transport(asyncio.Transport):
    """The same for aiohttp."""

    def __init__(self, protocol):
        self._protocol = protocol

    def write(self, data):
        if bytes(data[:4]) in (b"GET ", b"POST"):
            asyncio.get_running_loop().call_soon(self._protocol.data_received, Wire.answer)

    def is_closing(self):
        return False

    def get_extra_info(self, name, default=None):
        return default

    def close(self):
        self._protocol.connection_lost(None)

    abort = close
    pause_reading = resume_reading = Wire._nothing


def sender(library, closing):
    module = importlib.import_module(library)
    if library == "aiohttp":

        class Connector(module.BaseConnector):
            async def _create_connection(self, *_):
                protocol = self._factory()
                protocol.connection_made(Transport(protocol))
                return protocol

        session = module.ClientSession(connector=Connector())
        closing.push_async_callback(session.close)

        async def send(method, url, body):
            async with session.request(method, url, data=body) as response:
                await response.read()

        return send
    if library == "httpx":
        backend = importlib.import_module("httpcore").SyncBackend
        backend.connect_tcp = lambda *_, **__: Wire()
        client = module.Client(trust_env=False, verify=False)
        return lambda method, url, body: client.request(method, url, content=body)
    connection = importlib.import_module("urllib3.connection").HTTPConnection
    connection._new_conn, connection.is_connected = (lambda _: Wire()), True
    if library == "requests":
        (session := module.Session()).trust_env = False
        return lambda method, url, body: session.request(method, url, data=body)
    pool = module.PoolManager()
    return lambda m, url, body: pool.request(m, url, body=body, preload_content=False).read()


async def seconds_each(send, scene, count):
    method, path, body, answer = scene
    Wire.answer, times = b"HTTP/1.1 200 OK\r\n" + answer, []
    for _ in range(count):
        start = time.thread_time()
        if asyncio.iscoroutine(sending := send(method, URL + path, body)):
            await sending
        times.append(time.thread_time() - start)
    return statistics.median(times)


async def time_scenes(library, instrumentors, providers, count):
    async with contextlib.AsyncExitStack() as closing:
        for instrumentor in instrumentors:
            instrumentor.instrument(**providers)
            closing.callback(instrumentor.uninstrument)
        send, spans = sender(library, closing), SPANS.ended
        # Some hooks go in only with the first stream, and every later request passes them.
        await seconds_each(send, MODEL_STREAM, 1)
        assert SPANS.ended - spans == bool(instrumentors)
        times = {}
        for name, scene in SCENES.items():
            await seconds_each(send, scene, WARM_UP)  # Python specialises patched code anew.
            times[name] = await seconds_each(send, scene, count)
        return times


async def compare(library, options):
    module, name = THEIRS[library]
    package = importlib.import_module(f"opentelemetry.instrumentation.{module}")
    contenders = {
        "none": [],
        "ours": [getattr(firsttoken, f"{each.title()}Instrumentor")() for each in THEIRS],
        "theirs": [getattr(package, name)()],
    }
    (tracing := TracerProvider()).add_span_processor(SPANS)
    metering = MeterProvider([InMemoryMetricReader()])
    providers = {"tracer_provider": tracing, "meter_provider": metering}
    order, rounds = random.Random(0), []
    for _ in range(options.rounds):
        rounds.append(
            {
                who: await time_scenes(library, contenders[who], providers, options.count)
                for who in order.sample(list(contenders), len(contenders))
            }
        )
    for scene in SCENES:
        alone = statistics.median(each["none"][scene] for each in rounds) * 1e6
        ours, theirs = (
            statistics.median(each[who][scene] - each["none"][scene] for each in rounds) * 1e6
            for who in ("ours", "theirs")
        )
        added = f"{ours:.0f} | {theirs:.0f} | {ours / theirs:.2f}"
        print(f"| {library} | {scene} | {alone:.0f} | {added} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--libraries", nargs="+", choices=THEIRS, default=list(THEIRS))
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--count", type=int, default=21, help="timed requests of a kind in a round")
    options = parser.parse_args()
    print("| library | request | alone, µs | we add | OpenTelemetry adds | ratio |")
    for library in options.libraries:
        asyncio.run(compare(library, options))


if __name__ == "__main__":
    main()
