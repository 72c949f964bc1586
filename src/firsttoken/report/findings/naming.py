"""The code behind a finding, and what to do about it. Advice rests only on what the steps show."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from firsttoken import semconv
from firsttoken.report.figures import STREAMS, duration, listed, plural
from firsttoken.report.findings.causes import OF_TURNS
from firsttoken.report.findings.rules import LEAST_SECONDS, MEDIAN, Finding
from firsttoken.report.findings.step_times import DELIVERY, PARTS, StepTime
from firsttoken.report.findings.waits import Column, weights_at
from firsttoken.report.steps import SHORTEST, Place

_MOST_STEPS = 6
_MOST_ADVISED = 3
_MOST_BLOCKERS = 3
# Of a finding's seconds: a step needs the first to be listed, and the second to be advised on.
_LEAST_LISTED, _LEAST_ADVISED = 0.04, 0.1

_DATABASES = (
    *("sqlalchemy", "sqlmodel", "peewee", "tortoise", "sqlite3", "aiosqlite", "psycopg"),
    *("psycopg2", "asyncpg", "pymysql", "aiomysql", "MySQLdb", "pymongo", "motor"),
)
_INDEXES = (
    *("qdrant_client", "chromadb", "pinecone", "weaviate", "pymilvus", "lancedb"),
    *("elasticsearch", "opensearchpy"),
)
_HTTP_CLIENTS = ("httpx", "requests", "aiohttp", "urllib3", "urllib", "http")
_WAITING_IN = {
    **dict.fromkeys(_DATABASES, "Look at the queries of {}, and at the size of their pool."),
    **dict.fromkeys(_INDEXES, "In {}, ask the index for less, or cache its results."),
    **dict.fromkeys(_HTTP_CLIENTS, "In {}, reuse the connection, or cache the reply."),
    "mcp": "In {}, keep the MCP session open, or cache the reply.",
}
_WAITING = "Start {} earlier, or cache the result."

#: A line of a list, as a time and its description. A heading has no time.
Line = tuple[str, str]


def steps(finding: Finding) -> list[StepTime]:
    """The largest of those that make up the finding's `seconds`."""
    if finding.basis != MEDIAN:
        return _of_tail(finding)
    return _largest(finding, weights_at(finding.waits.seconds, 50))


def tail_steps(finding: Finding) -> list[StepTime]:
    """For a cause of the median that is one of the slowest tenth too, what they add there."""
    return _of_tail(finding) if finding.basis == MEDIAN else []


def _of_tail(finding: Finding) -> list[StepTime]:
    if finding.slowest is None:
        return []
    weights = -weights_at(finding.waits.seconds, 50)
    weights[finding.slowest] += 1 / len(finding.slowest)
    return _largest(finding, weights)


def _part(finding: Finding) -> str | None:
    part = None if finding.waits.of == STREAMS else OF_TURNS.get(finding.cause)
    return part if part in PARTS else None


def _largest(finding: Finding, weights: Column) -> list[StepTime]:
    if (part := _part(finding)) is None:
        return []
    least = max(SHORTEST, min(_LEAST_LISTED * (finding.seconds or 0), LEAST_SECONDS))
    found = finding.waits.steps.weighted(weights, [part])
    return [each for each in found if each.seconds >= least][:_MOST_STEPS]


def loop_blockers(finding: Finding) -> dict[str, int]:
    """The functions that held the event loop, and in how many of the finding's streams."""
    if (finding.waits.of, finding.cause) != (STREAMS, "program"):
        return {}
    names = finding.waits.told["loop_blocked_by"][np.sort(finding.affected)]
    return dict(Counter(filter(None, names)).most_common(_MOST_BLOCKERS))


def chief_function(finding: Finding) -> str | None:
    named = [*(each.place.name for each in steps(finding)), *loop_blockers(finding)]
    return named[0] if named else None


def blocker_sentence(finding: Finding) -> str:
    named = [f"{name} in {plural(n, 'stream')}" for name, n in loop_blockers(finding).items()]
    return f"The event loop was held by {listed(named)}." if named else ""


def lines(finding: Finding) -> list[Line]:
    found = [_line(each) for each in steps(finding)]
    rest = (finding.seconds or 0) - sum(each.seconds for each in steps(finding))
    if found and rest >= max(SHORTEST, _LEAST_ADVISED * (finding.seconds or 0)):
        found.append((duration(rest), "in smaller steps, or unnamed"))
    if more := tail_steps(finding):
        found += [("", "The slowest tenth also wait longer in:"), *map(_line, more)]
    return found


def _line(step: StepTime) -> Line:
    others = ". It holds the event loop, so other users wait too" * step.place.holds_up_others
    return duration(step.seconds), f"{step.place}{others}"


def sentences(finding: Finding) -> str:
    """The same as `lines`, for where there can be no list."""
    return " ".join(f"{time}: {text}." if time else text for time, text in lines(finding))


def record(finding: Finding) -> dict[str, Any]:
    return {
        "steps": [each.record() for each in steps(finding)],
        "tail_steps": [each.record() for each in tail_steps(finding)],
        "loop_blocked_by": loop_blockers(finding),
    }


def advice(finding: Finding) -> str:
    """Empty where no code is named."""
    if blockers := loop_blockers(finding):
        return f"Move {listed(list(blockers))} off the event loop, to a thread."
    least = _LEAST_ADVISED * (finding.seconds or 0)
    named = steps(finding)
    large = [each for each in named if each.seconds >= least] or named[:1]
    told = list(_remedies(large[:_MOST_ADVISED] + tail_steps(finding)[:1], len(finding.waits)))
    if told and _part(finding) == DELIVERY:
        told.insert(0, "Send text as it comes, if it need not wait for this work.")
    return " ".join(told)


def _remedies(large: Sequence[StepTime], turns: int) -> Iterator[str]:
    functions: dict[str, dict[str, None]] = {}
    for each in large:
        functions.setdefault(_remedy(each.place), {})[each.place.name] = None
    for remedy, names in functions.items():
        yield remedy.format(listed(list(names)))
    # Steps never overlap, so two that are each in most turns have been seen one after the other.
    in_order = dict.fromkeys(
        each.place.name
        for each in large
        if each.place.state == semconv.STATE_WAITING and each.turns > turns / 2
    )
    if len(in_order) > 1:
        yield f"If {listed(list(in_order))} do not depend on each other, start them together."


def _remedy(place: Place) -> str:
    """With `{}` for one function or several."""
    if place.state == semconv.STATE_QUEUED:
        if place.library == "gradio":
            return "Raise Gradio's `concurrency_limit`, to shorten the queue for {}."
        return "Allow more workers at once, so that the work in {} starts sooner."
    if place.library == "importlib":
        return "Move the imports in {} to start-up."
    if place.state == semconv.STATE_WAITING and place.blocks_loop:
        return "Make the call in {} asynchronous, or move it to a thread."
    if place.blocks_loop or place.state == semconv.STATE_HELD_UP:
        return "Move {} to a thread."
    if place.state == semconv.STATE_RUNNING:
        return "Give {} less to compute, or cache the result."
    return _WAITING_IN.get(place.library, _WAITING)
