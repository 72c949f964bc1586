"""Installs each peer apart, on the same SDK versions as ours, and talks to the workers."""

import contextlib
import json
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from tests.benchmarks.cost.contenders import CONTENDERS, PACKAGES
from tests.support.program import ROOT, find_uv

# One hash seed, so that no worker's dictionaries are laid out more luckily than another's.
ENVIRONMENT = {**os.environ, "LITELLM_LOCAL_MODEL_COST_MAP": "True", "PYTHONHASHSEED": "0"}


def _as_ours(*names):
    return [f"{name}=={metadata.version(name)}" for name in names]


def install_commit(folder, commit):
    """Gives a Python that is ours, but for finding firsttoken as it was at `commit`."""
    home = Path(folder, f"firsttoken-{commit}").absolute()
    home.mkdir(parents=True, exist_ok=True)
    source = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", home], input=source, check=True)
    python = home / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH="{home}/src" exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    return str(python)


def install_peers(folder, environments=PACKAGES, also=()):
    """Gives the Python of each environment, and prints the version of each peer."""
    uv = find_uv()
    sdks = _as_ours("openai", "anthropic", "litellm", *also)
    telemetry = _as_ours("opentelemetry-sdk", "opentelemetry-instrumentation")
    pythons = {"firsttoken": sys.executable}
    print(*sdks, *telemetry)
    for name in environments:
        packages = PACKAGES[name]
        home = Path(folder, name).absolute()
        python = pythons[name] = str(home / "bin" / "python")
        if not home.exists():
            subprocess.run([uv, "venv", "-q", "-p", sys.executable, home], check=True)
        # Logfire pins an OpenTelemetry of its own choice.
        wanted = [*packages, *sdks, *(telemetry if name != "logfire" else ())]
        subprocess.run([uv, "pip", "install", "-q", "-p", python, *wanted], check=True)
        frozen = subprocess.check_output([uv, "pip", "freeze", "-q", "-p", python], text=True)
        print(*(line for line in frozen.split() if line.partition("==")[0] in packages))
    return pythons


class Worker:
    def __init__(self, process):
        self._process = process

    def move_to_shared_core(self):
        """The cores of a virtual machine do not run at one speed, and only one worker runs."""
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(self._process.pid, {max(os.sched_getaffinity(0))})

    def ask(self, *question):
        print(json.dumps(question), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        assert answer, f"{self._process.args} has failed"
        return json.loads(answer)


@contextlib.contextmanager
def workers(pythons, sdk, names=CONTENDERS):
    """A warmed-up worker for each of the named contenders that covers `sdk`."""
    with contextlib.ExitStack() as stack:
        started = {}
        for name in (name for name in names if CONTENDERS[name].covers(sdk)):
            if (python := pythons.get(CONTENDERS[name].environment)) is None:
                continue
            command = [python, "-W", "ignore", "-m", "tests.benchmarks.cost.worker", name, sdk]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = subprocess.Popen(command, cwd=ROOT, env=ENVIRONMENT, **pipes)
            started[name] = Worker(stack.enter_context(process))
        for worker in started.values():
            worker.ask("start")
            worker.move_to_shared_core()
        yield started
