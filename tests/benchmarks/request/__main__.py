"""The CPU of a whole request to a chat service: bare, with firsttoken, and with three peers.

A machine's speed drifts, so all five run on one core over the same seconds.
"""

import argparse
import contextlib
import json
import os
import subprocess

from firsttoken.cli.terminal import table
from tests.benchmarks.cost.contenders import BARE, CONTENDERS, OURS
from tests.benchmarks.cost.processes import ENVIRONMENT, install_peers
from tests.support.program import ROOT

PEERS = ("OpenInference", "OpenLLMetry", "OpenTelemetry")


def run_together(pythons, seconds):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as stack:
        services = {}
        for name in (BARE, OURS, *PEERS):
            python = pythons[CONTENDERS[name].environment]
            command = [python, "-W", "ignore", "-m", "tests.benchmarks.request.service", name]
            process = subprocess.Popen(command, cwd=ROOT, env=ENVIRONMENT, **pipes)
            services[name] = stack.enter_context(process)
            os.sched_setaffinity(process.pid, {max(os.sched_getaffinity(0))})
        for name, service in services.items():
            assert service.stdout.readline() == "ready\n", f"{name} has failed"
        for service in services.values():
            print(seconds, file=service.stdin, flush=True)
        return {name: json.loads(service.stdout.readline()) for name, service in services.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers-in", required=True, help="a folder for the peers' environments")
    parser.add_argument("--seconds", type=float, default=40)
    given = parser.parse_args()
    web = ("fastapi", "starlette", "opentelemetry-instrumentation-asgi")
    environments = [CONTENDERS[name].environment for name in PEERS]
    found = run_together(install_peers(given.peers_in, environments, web), given.seconds)

    cost = {name: each["cpu"] / each["requests"] * 1000 for name, each in found.items()}
    added = {name: each - cost[BARE] for name, each in cost.items()}
    cheapest = min(added[name] for name in PEERS)
    rows = [("", "requests", "spans each", "ms each", "added", "of bare", "of the cheapest peer")]
    for name, each in found.items():
        figures = cost[name], added[name], added[name] / cost[BARE], added[name] / cheapest
        spans = f"{each['spans'] / each['requests']:.1f}"
        rows.append((name, str(each["requests"]), spans, *(f"{x:.2f}" for x in figures)))
    print(table(rows, right_aligned=range(1, 7)))


main()
