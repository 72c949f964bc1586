"""Reads a turn's steps, and holds them against the delays that were planted."""

import itertools
import json
import time

import pytest

from tests.support.pauses import tolerance
from tests.support.program import attributes_of
from tests.turns.model_server import DELAY
from tests.turns.running import figures

D = DELAY
STEP_TOLERANCE = 0.05
#: A busy machine can add a step of its own. It does not make one in a planted function.
PLANTED = (
    *("search", "load_history", "read_file", "rerank", "fetch", "current_user", "check_quota"),
    *("beside", "beside_in_a_thread", "title", "bare_job", "database", "by_a_worker.body"),
)


def steps_of(service, turn):
    """`Service.spans` keeps one event of each name, so the file is read again."""
    (line,) = [x for x in service.trace_file.read_text().splitlines() if _holds(x, turn)]
    (events,) = [span["events"] for span in _spans(line) if span["spanId"] == turn["spanId"]]
    began = int(turn["startTimeUnixNano"])
    return [
        {"at": (int(event["timeUnixNano"]) - began) / 1e9, **attributes_of(event)}
        for event in events
        if event["name"] == "firsttoken.turn.step"
    ]


def _holds(line, turn):
    return turn["spanId"] in line and any(s["spanId"] == turn["spanId"] for s in _spans(line))


def _spans(line):
    for resource in json.loads(line)["resourceSpans"]:
        for scope in resource["scopeSpans"]:
            yield from scope["spans"]


def check_steps(service, turn, planted, earlier_calls=0, names=PLANTED):
    """`planted` has the seconds by function and state. Returns the longest step of each."""
    steps, wait = steps_of(service, turn), figures(turn)
    seconds, longest = {}, {}
    for step in sorted(steps, key=lambda step: step["duration"]):
        function = step["code.function.name"]
        if name := next((name for name in names if function.endswith(f".{name}")), None):
            key = name, step["state"]
            seconds[key], longest[key] = seconds.get(key, 0) + step["duration"], step
    # The first sample of a function may catch it on its way to where it stays.
    functions = {name for name, _ in planted}
    large = {key for key, held in seconds.items() if held > D / 2 or key[0] not in functions}
    assert large == planted.keys(), steps
    for step, following in itertools.pairwise(steps):
        assert step["at"] + step["duration"] <= following["at"] + 1e-5
    assert sum(s["duration"] for s in steps) <= wait["wait.program"] + wait["wait.delivery"] + 1e-5
    assert (wait["wait.earlier_calls"] > 0) == (earlier_calls > 0)
    with tolerance():
        assert {key: seconds[key] for key in planted} == pytest.approx(planted, abs=STEP_TOLERANCE)
        assert wait["wait.earlier_calls"] == pytest.approx(earlier_calls, abs=2 * STEP_TOLERANCE)
    return longest


def play(service, path, route):
    service.stopwatch(path, "Paris")
    (turn,) = service.turns(route)
    return turn


def warm_up(service, *paths_and_routes):
    for path, route in paths_and_routes:
        play(service, path, route)
    time.sleep(0.05)
