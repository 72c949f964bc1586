"""What a request that is no model's stream costs with us, beside OpenTelemetry's HTTP instrumentor.

Run `python -m tests.benchmarks.plain_http`. Each contender has a process of its own. The servers
answer from memory, so a figure is the CPU time of the client alone: the least of several rounds.
"""

import argparse
import asyncio
import importlib
import io
import itertools
import json
import os
import subprocess
import sys
import time

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider

import firsttoken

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
#: The method, the path, the request's body, and the response's type and body.
SCENES = {
    "download": ("GET", "/file", None, "application/octet-stream", b"x" * 2000),
    "JSON reply": ("POST", "/v1/chat/completions", BODY, "application/json", b"{}"),
    "MCP stream": ("POST", "/mcp", RPC, "text/event-stream", b"data: %s\n\n" % RPC),
    "other events": ("POST", "/prices", BODY, "text/event-stream", b'data: {"price": 1}\n\n' * 4),
}
MODEL_STREAM = ("POST", "/v1/chat/completions", b'{"stream": true}', "text/event-stream", CHUNK)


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

    close = abort = pause_reading = resume_reading = Wire._nothing


def sender(library):
    module = importlib.import_module(library)
    if library == "aiohttp":

        class Connector(module.BaseConnector):
            async def _create_connection(self, *_):
                protocol = self._factory()
                protocol.connection_made(Transport(protocol))
                return protocol

        session = module.ClientSession(connector=Connector())

        async def send(method, url, body):
            async with session.request(method, url, data=body) as response:
                await response.read()

        return send
    if library == "httpx":
        backend = importlib.import_module("httpcore").SyncBackend
        backend.connect_tcp = lambda *_, **__: Wire()
        client = module.Client(trust_env=False)
        return lambda method, url, body: client.request(method, url, content=body)
    connection = importlib.import_module("urllib3.connection").HTTPConnection
    connection._new_conn, connection.is_connected = (lambda _: Wire()), True
    if library == "requests":
        (session := module.Session()).trust_env = False
        return lambda method, url, body: session.request(method, url, data=body)
    pool = module.PoolManager()
    return lambda m, url, body: pool.request(m, url, body=body, preload_content=False).read()


async def seconds_each(send, scene, count):
    method, path, body, kind, content = scene
    head = f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: {len(content)}\r\n\r\n"
    Wire.answer, start = head.encode() + content, time.process_time()
    for _ in range(count):
        if asyncio.iscoroutine(sending := send(method, URL + path, body)):
            await sending
    return (time.process_time() - start) / count


async def work(library, contender, count):
    """Times one round of each scene for each line of input."""
    reader = InMemoryMetricReader()
    providers = {"tracer_provider": TracerProvider(), "meter_provider": MeterProvider([reader])}
    if contender == "ours":
        for name in THEIRS:
            getattr(firsttoken, f"{name.title()}Instrumentor")().instrument(**providers)
    elif contender == "theirs":
        module, name = THEIRS[library]
        package = importlib.import_module(f"opentelemetry.instrumentation.{module}")
        getattr(package, name)().instrument(**providers)
    send = sender(library)
    # Some hooks go in only with the first stream, and every later request passes them.
    await seconds_each(send, MODEL_STREAM, 1)
    assert (reader.get_metrics_data() is None) == (contender == "none")
    for _ in sys.stdin:
        print(json.dumps([await seconds_each(send, s, count) for s in SCENES.values()]), flush=True)
    os._exit(0)


def time_rounds(library, rounds, count):
    command = [sys.executable, "-m", __spec__.name, "--count", str(count), "--work", library]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    workers = [subprocess.Popen([*command, who], **pipes) for who in ("none", "ours", "theirs")]
    times = [[] for _ in workers]
    for _ in range(rounds):
        for worker, own in zip(workers, times, strict=True):
            worker.stdin.write("\n")
            own.append(json.loads(worker.stdout.readline()))
    for worker in workers:
        worker.communicate()
    return times


def compare(library, options):
    # New processes each time: where one's memory lies is worth tens of microseconds.
    runs = [time_rounds(library, options.rounds, options.count) for _ in range(options.processes)]
    times = [list(itertools.chain(*own)) for own in zip(*runs, strict=True)]
    for index, scene in enumerate(SCENES):
        none, ours, theirs = (min(each[index] for each in own) * 1e6 for own in times)
        added = f"{ours - none:.0f} | {theirs - none:.0f} | {(ours - none) / (theirs - none):.2f}"
        print(f"| {library} | {scene} | {none:.0f} | {added} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=6, help="for each contender")
    parser.add_argument("--rounds", type=int, default=100, help="in each process")
    parser.add_argument("--count", type=int, default=10, help="requests in a round")
    parser.add_argument("--work", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        asyncio.run(work(*options.work, options.count))
    print("| library | request | alone, µs | we add | OpenTelemetry adds | ratio |")
    for library in THEIRS:
        compare(library, options)


if __name__ == "__main__":
    main()
