"""Finds, starts and stops the real programs that these tests talk to."""

import contextlib
import json
import os
import shutil
import subprocess
import time
import urllib.request
from importlib import metadata

import pytest

from tests.support.program import ROOT

MONITORING = ROOT / "docs" / "monitoring"
PATIENCE = 240


def _require(found, what, environment):
    if not found:
        stop = (
            pytest.fail if os.environ.get("FIRSTTOKEN_TEST_BACKEND") == environment else pytest.skip
        )
        stop(f"needs {what}: see `tox -e {environment}`")
    return found


def program(environment, *names):
    """The path of a program, by any of its names. Only its tox environment insists on it."""
    found = next(filter(None, map(shutil.which, names)), None)
    return _require(found, f"{names[0]} on PATH", environment)


def packages(environment, *names):
    for name in names:
        _require(list(metadata.distributions(name=name)), f"the package {name}", environment)


@contextlib.contextmanager
def running(command, log, env=None, **options):
    with log.open("w") as file:
        options = {"stdout": file, "stderr": file, "cwd": log.parent, "text": True, **options}
        process = subprocess.Popen(command, env={**os.environ, **(env or {})}, **options)
    with process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()
            print(log.read_text()[-3000:])


def fetch(url):
    with urllib.request.urlopen(url, timeout=60) as response:
        return response.read().decode()


def fetch_json(url):
    return json.loads(fetch(url))


def eventually(look, process=None):
    """The first true value of `look`, which may fail to connect until then."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        assert process is None or process.poll() is None, f"{process.args[0]} has exited"
        with contextlib.suppress(OSError):
            if seen := look():
                return seen
        time.sleep(0.25)
    raise AssertionError(f"still not so after {PATIENCE} s")
