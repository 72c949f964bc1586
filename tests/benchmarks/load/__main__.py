"""firsttoken under load, on loopback. Prints its figures, and fails if a promise does not hold."""

import argparse
import json
import subprocess
import sys

from tests.benchmarks import server
from tests.benchmarks.load import collector, service


def in_own_process(*arguments):
    command = [sys.executable, "-m", "tests.benchmarks.load.streams", *map(str, arguments)]
    return json.loads(subprocess.check_output(command))


def many(style, url, options):
    ours = in_own_process(style, url, "on", options.streams, options.open)
    bare = in_own_process(style, url, "off", min(options.streams, 5 * options.open), options.open)
    print(f"{style}: {json.dumps(ours)}\n  without us: {json.dumps(bare)}")
    assert ours["spans"] == ours["counted"] == ours["expected"]
    assert ours["wrong_parents"] == ours["open_streams_after"] == 0
    assert ours["connections_after"] <= bare["connections_after"]
    # Room for caches and connection pools. It does not grow with the number of streams.
    assert ours["blocks_gained"] < 3000 + 10 * options.open


def on_asyncio(url, options):
    many("asyncio", url, options)


def on_threads(url, options):
    many("threads", url, options)


def long_stream(url, options):
    found = in_own_process("long", url, "on", options.chunks, 1)
    print(f"one long stream: {json.dumps(found)}")
    assert found["milestones"] == ["gen_ai.first_token", "gen_ai.stream_complete"]
    assert (found["total_chunks"], found["dropped_events"]) == (options.chunks + 3, 0)
    assert found["blocks_gained"] < 2000


PARTS = {
    "asyncio": on_asyncio,
    "threads": on_threads,
    "long": long_stream,
    "gunicorn": service.relay_to_clients_who_hang_up,
    "collector": collector.with_a_bad_collector,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--streams", type=int, default=100_000)
    parser.add_argument("--open", type=int, default=1_000, help="streams open at once")
    parser.add_argument("--chunks", type=int, default=1_000_000, help="of the one long stream")
    options = parser.parse_args()
    with server.serving() as url:
        for name in options.parts:
            PARTS[name](url, options)
            sys.stdout.flush()


main()
