"""Runs an unchanged service on a real server, and times it as its user would."""

import contextlib
import http.client
import os
import signal
import subprocess
import sys
import time
import zlib

import pytest

from tests.support.pauses import at_best as at_best
from tests.support.pauses import tolerance
from tests.support.ports import free_port
from tests.support.program import INSTRUMENT, NO_EXPORT, ROOT, spans_in

TURN = "firsttoken.turn."
PATIENCE = 120
#: How far a turn's figure may be from the user's stopwatch, and a part from its planted delay.
STOPWATCH_TOLERANCE, PART_TOLERANCE = 0.025, 0.1

SERVERS = {
    "uvicorn": "uvicorn --port {port} --log-level warning {app}",
    "hypercorn": "hypercorn --workers 0 --bind 127.0.0.1:{port} {app}",
    "granian": "granian --interface asgi --port {port} {app}",
    "gunicorn": "gunicorn --bind 127.0.0.1:{port} --log-level warning {app}",
}
SERVERS["gunicorn-threads"] = SERVERS["gunicorn"] + " --threads 4"
SERVERS["gunicorn-gevent"] = SERVERS["gunicorn"] + " --worker-class gevent"


class Service:
    def __init__(self, port, folder):
        self.port, self.trace_file, self.log = port, folder / "traces.jsonl", folder / "log"
        self._taken = set()

    def spans(self):
        with contextlib.suppress(FileNotFoundError, ValueError):  # A line may be half written.
            return spans_in(self.trace_file)
        return []

    def turns(self, route, count=1):
        """Waits for the route's next turns."""
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            new = [
                span
                for span in self.spans()
                if span["name"] == (f"turn {route}" if route else "turn")
                and span["spanId"] not in self._taken
            ]
            if len(new) >= count:
                assert len(new) == count
                self._taken.update(span["spanId"] for span in new)
                return new
            time.sleep(0.05)
        pytest.fail(f"no turn of {route} in {[span['name'] for span in self.spans()]}")

    def connect(self):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        connection.connect()
        return connection

    def stopwatch(self, path, word, body=None, headers=None):
        """Seconds until the body holds `word`. It is then read to its end."""
        headers = {"Accept-Encoding": "gzip", "Content-Type": "application/json", **(headers or {})}
        with contextlib.closing(self.connect()) as connection:
            start = time.perf_counter()
            connection.request("POST" if body else "GET", path, body, headers)
            response = connection.getresponse()
            is_packed = response.getheader("Content-Encoding") == "gzip"
            unpack, seen = zlib.decompressobj(31).decompress if is_packed else bytes, b""
            while word.encode() not in seen:
                piece = response.read1()
                assert piece, seen
                seen += unpack(piece)
            seconds = time.perf_counter() - start
            response.read()
        return seconds

    def hang_up(self, path, after):
        with contextlib.closing(self.connect()) as connection:
            connection.request("GET", path)
            time.sleep(after)


@contextlib.contextmanager
def running(server, name, model, folder, launcher=INSTRUMENT, **environment):
    """`server` is a key of `SERVERS`, or else a command line of Python's after `-m`."""
    service = Service(free_port(), folder)
    line = SERVERS.get(server, server)
    arguments = line.format(port=service.port, app=f"tests.turns.services.{name}:app").split()
    environment = {
        **os.environ,
        **NO_EXPORT,
        "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": "django,fastapi,flask,openai",  # Other tools.
        "PYTHONPATH": str(ROOT),
        "MODEL_URL": model.url,
        "XDG_RUNTIME_DIR": str(folder),
        "_FIRSTTOKEN_TRACE_FILE": str(service.trace_file),
        **environment,
    }
    with open(service.log, "w") as log:
        process = subprocess.Popen(
            [*launcher, sys.executable, "-m", *arguments],
            cwd=folder,
            env=environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        _wait_for(service, process)
        yield service
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    assert "firsttoken failed" not in service.log.read_text()


def _wait_for(service, process):
    deadline = time.monotonic() + PATIENCE
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), contextlib.closing(service.connect()) as connection:
            connection.request("GET", "/health")
            connection.getresponse().read()
            return
        time.sleep(0.05)
    pytest.fail(f"the service did not start:\n{service.log.read_text()}")


def figures(turn):
    return {name.removeprefix(TURN): value for name, value in turn["attributes"].items()}


def check_wait(turn, stopwatch, **planted):
    """The wait is the user's, each planted delay is in its own part, and the parts add up."""
    found = figures(turn)
    parts = {name[5:]: value for name, value in found.items() if name.startswith("wait.")}
    assert found["outcome"] == "answered"
    assert found["time_to_first_word"] <= stopwatch
    assert sum(parts.values()) == pytest.approx(found["time_to_first_word"], abs=0.001)
    names = ("earlier_calls", "program", "first_token", "reasoning", "delivery")
    assert parts.keys() == set(names) | planted.keys()
    with tolerance():
        assert stopwatch - found["time_to_first_word"] < STOPWATCH_TOLERANCE
        assert parts == pytest.approx(dict.fromkeys(names, 0) | planted, abs=PART_TOLERANCE)
