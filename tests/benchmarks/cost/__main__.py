"""What firsttoken and its peers add to a stream, measured in interleaved rounds.

A figure with `±` is the median of the rounds, and half the distance between their quartiles. The
CPU of a chunk and a call is also given by the quickest turns, which noise can only make slower.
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
from tests.benchmarks.cost.contenders import (
    BARE,
    CONTENDERS,
    EARLIER,
    OURS,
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


def in_turns(team, question, turns=TURNS):
    """A shared machine changes speed from one second to the next, so turns are short and many."""
    return in_rounds(turns, team, lambda name: team[name].ask(*question))


def added(times):
    """The seconds that each contender adds to the bare SDK in the same pass; and the SDK's own."""
    more = {name: minus(times[name], times[BARE]) for name in times}
    return {name: statistics.median(each) for name, each in (more | {BARE: times[BARE]}).items()}


def per_chunk_and_call(short, long):
    per_chunk = (long - short) / (LONG - SHORT)
    return per_chunk, short - per_chunk * SHORT


class Cost(NamedTuple):
    per_chunk: float
    per_call: float
    #: The quickest turn of a short and of a long stream, with the SDK's own time.
    least: tuple
    spans: int
    samples: int


def one_round(team, api, is_async):
    short = in_turns(team, ("cpu", api, is_async, SHORT, SHORT_CALLS))
    long = in_turns(team, ("cpu", api, is_async, LONG, 1))
    for name, worker in team.items():
        costs = per_chunk_and_call(added(short)[name], added(long)[name])
        least = min(short[name]), min(long[name])
        yield name, Cost(*costs, least, *worker.ask("output", api, is_async))


def by_least_turns(rounds, name):
    """What is added to a chunk and to a call, by each side's quickest turns in all rounds."""
    own, bare = (
        [min(costs[each].least[index] for costs in rounds) for index in (0, 1)]
        for each in (name, BARE)
    )
    return per_chunk_and_call(*(own if name == BARE else minus(own, bare)))


def show_costs(api, is_async, rounds):
    last = rounds[-1]
    # A peer that makes no span of this API does not cover it.
    covering = [name for name in PEERS if name in last and last[name].spans > last[BARE].spans]
    columns = []
    for index, digits in enumerate((2, 0)):
        least = {name: by_least_turns(rounds, name)[index] for name in last}
        lowest = min(least[name] for name in covering)
        columns.append({name: f"{least[name] * 1e6:.{digits}f}" for name in last})
        columns.append({name: f"{least[name] / lowest:.2f}" for name in last} | {BARE: ""})
        each = {name: [costs[name][index] for costs in rounds] for name in last}
        cheapest = min((each[name] for name in covering), key=statistics.median)
        columns.append({name: spread(over(each[name], cheapest)) for name in last} | {BARE: ""})
    rows = [
        (name, *(column[name] for column in columns), str(cost.spans), str(cost.samples))
        for name, cost in last.items()
    ]
    ratios = "of cheapest", "by medians"
    show(
        f"{api}, {'async' if is_async else 'sync'}: the bare SDK's CPU, and what is added",
        [("", "µs a chunk", *ratios, "µs a call", *ratios, "spans", "samples"), *rows],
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


def memory(pythons, _):
    sizes = ((10, 50), (10_000, 10), (100_000, 2))
    with workers(pythons, "openai", [BARE, OURS, WITH_CHUNK_EVENTS, EARLIER, *PEERS]) as team:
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


PARTS = {part.__name__: part for part in (cpu, since, memory, start_up)}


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
