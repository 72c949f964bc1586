"""What firsttoken and its peers add to a stream, measured in interleaved rounds.

Each figure is the median of the rounds, and `±` is half the distance between their quartiles.
"""

import argparse
import itertools
import random
import resource
import statistics
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from firsttoken.cli.terminal import table
from tests.benchmarks import server
from tests.benchmarks.cost.contenders import (
    BARE,
    BARE_UNSAMPLED,
    CONTENDERS,
    EARLIER,
    OURS,
    UNSAMPLED,
    WITH_CHUNK_EVENTS,
)
from tests.benchmarks.cost.feeds import LONG, SDK_OF, SHORT
from tests.benchmarks.cost.processes import ENVIRONMENT, install_commit, install_peers, workers
from tests.support.program import NO_EXPORT
from tests.support.server import Response, ScriptedServer

SHORT_CALLS, TURNS = 20, 9
PEERS = [name for name, contender in CONTENDERS.items() if contender.is_peer]
_order = random.Random(0)


def spread(values, scale=1.0, digits=2):
    low, middle, high = statistics.quantiles(
        [value * scale for value in values], method="inclusive"
    )
    return f"{middle:.{digits}f} ±{(high - low) / 2:.{digits}f}"


def show(title, rows):
    print(f"\n{title}\n{table(rows, right_aligned=range(1, len(rows[0])))}", flush=True)


def in_rounds(rounds, names, measure):
    """`measure(name)` for every name in each round, in an order that changes."""
    results = {name: [] for name in names}
    for _ in range(rounds):
        for name in _order.sample(list(names), len(names)):
            results[name].append(measure(name))
    return results


def minus(these, those):
    return [this - that for this, that in zip(these, those, strict=True)]


def over(these, those):
    return [this / that for this, that in zip(these, those, strict=True)]


def added_in_turns(team, question, turns=TURNS):
    """The seconds that each contender adds to the bare SDK; and the bare SDK's own.

    A shared machine changes speed from one second to the next. So turns are short and many, and
    each is compared with the bare SDK's turn in the same pass.
    """
    times = in_rounds(turns, team, lambda name: team[name].ask(*question))
    added = {
        name: minus(times[name], times[BARE_UNSAMPLED if name == UNSAMPLED else BARE])
        for name in team
    }
    return {name: statistics.median(each) for name, each in (added | {BARE: times[BARE]}).items()}


class Cost(NamedTuple):
    per_chunk: float
    per_call: float
    spans: int
    samples: int


def one_round(team, api, is_async):
    short = added_in_turns(team, ("cpu", api, is_async, SHORT, SHORT_CALLS))
    long = added_in_turns(team, ("cpu", api, is_async, LONG, 1))
    for name, worker in team.items():
        per_chunk = (long[name] - short[name]) / (LONG - SHORT)
        per_call = short[name] - per_chunk * SHORT
        yield name, Cost(per_chunk, per_call, *worker.ask("output", api, is_async))


def show_costs(api, is_async, rounds):
    last = rounds[-1]
    # A peer that makes no span of this API does not cover it.
    covering = [name for name in PEERS if name in last and last[name].spans > last[BARE].spans]
    columns = []
    for figure, digits in (("per_chunk", 2), ("per_call", 0)):
        added = {name: [getattr(costs[name], figure) for costs in rounds] for name in last}
        cheapest = min((added[name] for name in covering), key=statistics.median)
        columns.append({name: spread(added[name], 1e6, digits) for name in last})
        columns.append({name: spread(over(added[name], cheapest)) for name in last} | {BARE: ""})
    rows = [
        (name, *(column[name] for column in columns), str(cost.spans), str(cost.samples))
        for name, cost in last.items()
        if name != BARE_UNSAMPLED
    ]
    header = "", "µs a chunk", "of cheapest", "µs a call", "of cheapest", "spans", "samples"
    show(
        f"{api}, {'async' if is_async else 'sync'}: the bare SDK's CPU, and what is added",
        [header, *rows],
    )


def cpu(pythons, options):
    for sdk in dict.fromkeys(SDK_OF[api] for api in options.apis):
        apis = [api for api in options.apis if SDK_OF[api] == sdk]
        rounds = {way: [] for way in itertools.product(apis, (False, True))}
        for _ in range(options.rounds):
            # New processes for each round: where one's memory lies is worth a few percent.
            with workers(pythons, sdk) as team:
                for way, costs in rounds.items():
                    costs.append(dict(one_round(team, *way)))
        for way, costs in rounds.items():
            show_costs(*way, costs)


def since(pythons, options):
    """Our cost now over our cost at the commit that `--since` names."""
    rows = []
    for api in options.apis if options.since else ():
        rounds = {False: [], True: []}
        for _ in range(options.rounds):
            with workers(pythons, SDK_OF[api], [BARE, OURS, EARLIER]) as team:
                for is_async, costs in rounds.items():
                    costs.append(dict(one_round(team, api, is_async)))
        for is_async, costs in rounds.items():
            ratios = ([each[OURS][i] / each[EARLIER][i] for each in costs] for i in (0, 1))
            rows.append((f"{api}, {'async' if is_async else 'sync'}", *map(spread, ratios)))
    if rows:
        show(
            f"What firsttoken adds, over what it added at {options.since}",
            [("", "a chunk", "a call"), *rows],
        )


def whole_sdk(pythons, options):
    rows = []
    with workers(pythons, "openai", [OURS], models_built=True) as team:
        for call, words in (("a stream of 1,000 chunks", LONG), ("a call that does not stream", 0)):
            for is_async in (False, True):
                bare, ratios = team[OURS].ask("on_over_off", is_async, words, options.rounds)
                added = spread([ratio - 1 for ratio in ratios], 100)
                rows.append(
                    (f"{call}, {'async' if is_async else 'sync'}", f"{bare * 1e6:.0f}", added)
                )
    title = "firsttoken on the whole of OpenAI's SDK, switched on and off in one process"
    show(title, [("", "the SDK's µs", "% added"), *rows])


def memory(pythons, _):
    sizes = ((10, 50), (10_000, 4), (100_000, 2))
    with workers(pythons, "openai", [BARE, OURS, WITH_CHUNK_EVENTS, *PEERS]) as team:
        held = {
            name: [
                worker.ask("held", "chat", *size)
                for size in (sizes[:2] if name in PEERS else sizes)
            ]
            for name, worker in team.items()
        }
    rows = [
        (
            name,
            *[
                *(
                    f"{(kept - bare) / 1000:.1f}"
                    for kept, bare in zip(held[name], held[BARE], strict=False)
                ),
                "-",
            ][:3],
        )
        for name in team
        if name != BARE
    ]
    show(
        "kB added to an open stream, after so many chunks",
        [("", *(f"{words:,}" for words, _ in sizes)), *rows],
    )


def growth(pythons, options):
    with workers(pythons, "openai", [BARE, OURS]) as team:

        def added(*question):
            return [added_in_turns(team, question, 3)[OURS] for _ in range(options.rounds)]

        rows = [
            (
                f"µs a chunk, in a stream of {words:,}",
                spread(added("cpu", "chat", False, words, 1), 1e6 / words),
            )
            for words in (1_000, 10_000, 50_000)
        ] + [
            (
                f"µs a 50-chunk stream, with {count:,} open",
                spread(added("among_open", count, 50), 1e6, 0),
            )
            for count in (100, 300, 1_000)
        ]
    show("What firsttoken adds as streams grow in length and in number", rows)


def start_up(pythons, options):
    with ScriptedServer() as collector:
        collector.queue(Response([]))
        _start_up(pythons, options, collector)


def _start_up(pythons, options, collector):
    ours = metadata.distribution("firsttoken").entry_points.select(
        group="opentelemetry_instrumentor"
    )
    off = {"OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": ",".join(ours.names)}
    exporting = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
    cases = {
        "our instrumentors off": ("firsttoken", exporting | off),
        OURS: ("firsttoken", exporting),
    }
    cases |= {
        name: (CONTENDERS[name].environment, NO_EXPORT) for name in PEERS if name != "Logfire"
    }

    def measure(name):
        python = pythons[cases[name][0]]
        command = [Path(python).with_name("opentelemetry-instrument"), python, "-c", "pass"]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, env=ENVIRONMENT | cases[name][1], check=True, capture_output=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    times = in_rounds(options.rounds, list(cases)[:2], measure) | in_rounds(
        2, list(cases)[2:], measure
    )
    base = statistics.median(times["our instrumentors off"])
    rows = [(name, spread(times[name], 1e3, 0), spread(times[name], 1 / base)) for name in cases]
    show("An empty program under opentelemetry-instrument", [("", "ms of CPU", "ratio"), *rows])


def socket(pythons, _):
    names = [BARE, OURS, *PEERS]
    with server.serving() as url, workers(pythons, "openai", names, models_built=True) as team:
        times = in_rounds(3, team, lambda name: team[name].ask("over_socket", url, 1000, 60))
    rows = [
        (name, spread(times[name], 1e6, 1), spread(over(times[name], times[BARE])))
        for name in names
    ]
    title = "1,000 concurrent streams of 60 words over a socket, the cost of the calls included"
    show(title, [("", "µs of CPU a chunk", "ratio"), *rows])


PARTS = {part.__name__: part for part in (cpu, since, whole_sdk, memory, growth, start_up, socket)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--apis", nargs="+", choices=SDK_OF, default=list(SDK_OF))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--peers-in", default=".tox/peers", help="where to install the peers")
    parser.add_argument("--since", metavar="COMMIT", help="also measure firsttoken as it was then")
    options = parser.parse_args()
    alone = options.parts == ["since"]
    pythons = {"firsttoken": sys.executable} if alone else install_peers(options.peers_in)
    if options.since:
        pythons["earlier"] = install_commit(options.peers_in, options.since)
    for name in options.parts:
        PARTS[name](pythons, options)


main()
