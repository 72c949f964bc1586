"""A turn's steps for its waterfall, and the stretches of its own work that no step names."""

from collections.abc import Iterator, Sequence

from firsttoken import semconv
from firsttoken.report import vocabulary
from firsttoken.report.steps import SHORTEST, Step, step_of
from firsttoken.report.traces import Span

Stretch = tuple[float, float]


def steps_of(turn: Span) -> list[Step]:
    events = (event for event in turn.events if event.name == semconv.EVENT_TURN_STEP)
    found = (step_of(max(e.time_ns - turn.start_ns, 0) / 1e9, e.attributes) for e in events)
    return list(filter(None, found))


def unnamed_seconds(turn: Span, steps: Sequence[Step]) -> float | None:
    """None for a turn that has no steps, or no parts for them to divide."""
    program = turn.number(semconv.TURN_WAIT_PROGRAM)
    if not steps or program is None:
        return None
    own_work = program + (turn.number(semconv.TURN_WAIT_DELIVERY) or 0)
    return max(own_work - sum(step.seconds for step in steps), 0)


def unnamed_stretches(turn: Span, steps: Sequence[Step]) -> Iterator[Stretch]:
    """The start and end of each stretch of the wait that is in no step and in no model call."""
    if (unnamed_seconds(turn, steps) or 0) < SHORTEST:
        return
    parts = {part: turn.number(key) or 0 for part, key in vocabulary.TURN_PARTS.items()}
    wait = sum(parts.values())
    asked = parts["earlier_calls"] + parts["program"]
    covered = [(step.start, step.start + step.seconds) for step in steps]
    covered += [(asked, wait - parts["delivery"]), (wait, wait)]
    if parts["earlier_calls"]:
        # A call that outlasts the start of the answering one ran beside the wait.
        covered += [call for call in _calls(turn) if call[1] <= asked + SHORTEST]
    reached = 0.0
    for start, end in sorted(covered):
        if min(start, wait) - reached >= SHORTEST:
            yield reached, min(start, wait)
        reached = max(reached, end)


def _calls(turn: Span) -> Iterator[Stretch]:
    for event in turn.events:
        if event.name == semconv.EVENT_TURN_CALL and (seconds := event.number(semconv.DURATION)):
            start = (event.time_ns - turn.start_ns) / 1e9
            yield start, start + seconds
