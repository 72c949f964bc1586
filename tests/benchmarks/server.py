"""A chat server for thousands of streams at once, in a process of its own, on loopback.

The request's model says what to send: `ENDING:CHUNKS:SECONDS_BETWEEN_CHUNKS`. `GET /` answers with
the number of streams whose client is still connected.
"""

import asyncio
import contextlib
import json
import resource
import subprocess
import sys

from tests.support.script import Failure, Finish, Opening, Text, Usage
from tests.support.wires import ChatWire

_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
_LAST = b"0\r\n\r\n"
_HANG_SECONDS = 120
_open_streams = set()


def _framed(*steps):
    return b"".join(b"%x\r\n%s\r\n" % (len(p), p) for p in ChatWire.response(*steps).body)


_OPENING, _WORD = _framed(Opening()), _framed(Text(" word"))
_ENDINGS = {
    "complete": _framed(Finish(Usage())) + _LAST,
    "error": _framed(Failure()) + _LAST,
    "truncated": _LAST,
    "hang": b"",
}


def allow_many_sockets():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65_536), most))


async def _stream(model, reader, writer):
    ending, chunks, pause = model.split(":")
    writer.write(_HEAD + _OPENING)
    for _ in range(int(chunks)):
        if float(pause):
            await asyncio.sleep(float(pause))
        writer.write(_WORD)
        await writer.drain()
    writer.write(_ENDINGS[ending])
    if ending == "hang":
        await asyncio.wait_for(reader.read(), _HANG_SECONDS)


async def _connection(reader, writer):
    with contextlib.suppress(OSError, EOFError, asyncio.TimeoutError), contextlib.closing(writer):
        while head := (await reader.readuntil(b"\r\n\r\n")).lower():
            if head.startswith(b"get"):
                writer.write(b"HTTP/1.0 200 OK\r\n\r\n%d" % len(_open_streams))
                return
            length = int(head.partition(b"content-length:")[2].split()[0])
            model = json.loads(await reader.readexactly(length))["model"]
            _open_streams.add(writer)
            try:
                await _stream(model, reader, writer)
            finally:
                _open_streams.discard(writer)


async def _serve():
    server = await asyncio.start_server(_connection, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)  # It stops when its parent does.


@contextlib.contextmanager
def serving():
    command = [sys.executable, "-m", "tests.benchmarks.server"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.terminate()


if __name__ == "__main__":
    allow_many_sockets()
    asyncio.run(_serve())
