"""How long a stream takes while the collector is down, slow or refusing."""

import contextlib
import os
import socket
import statistics
import subprocess
import sys

from tests.support.program import INSTRUMENT
from tests.support.server import Pause, Response, ScriptedServer, refusal

ROUNDS = 9
# For each line that it reads, the program makes 60 streams and prints the median of their times.
PROGRAM = """
import os, statistics, sys, timeit, openai
create = openai.OpenAI(base_url=sys.argv[1], api_key="none").chat.completions.create
def stream(): list(create(model="complete:20:0", messages=[], stream=True))
for _ in sys.stdin:
    print(statistics.median(timeit.repeat(stream, number=1, repeat=60)), flush=True)
os._exit(0)
"""
ANSWERS = {
    "healthy": Response([]),
    "slow": Response([], before_headers=Pause(8)),
    "refusing": refusal(503),
}


def with_a_bad_collector(url, _):
    with contextlib.ExitStack() as stack:
        not_listening = stack.enter_context(socket.socket())
        not_listening.bind(("127.0.0.1", 0))
        endpoints = {"down": f"http://127.0.0.1:{not_listening.getsockname()[1]}"}
        for name, answer in ANSWERS.items():
            collector = stack.enter_context(ScriptedServer())
            collector.queue(answer)
            endpoints[name] = collector.url
        programs = {
            name: stack.enter_context(_start(url, endpoint)) for name, endpoint in endpoints.items()
        }
        rounds = [
            {name: _time(program) for name, program in programs.items()} for _ in range(ROUNDS + 1)
        ][1:]
    ratios = {
        name: round(statistics.median(times[name] / times["healthy"] for times in rounds), 2)
        for name in ("down", "slow", "refusing")
    }
    print(f"a stream's time beside a bad collector, over its time beside a healthy one: {ratios}")


def _start(url, endpoint):
    environment = {
        **os.environ,
        "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint,
        "OTEL_BSP_SCHEDULE_DELAY": "200",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(
        [*INSTRUMENT, sys.executable, "-c", PROGRAM, url], env=environment, text=True, **pipes
    )


def _time(program):
    print(file=program.stdin, flush=True)
    return float(program.stdout.readline())
