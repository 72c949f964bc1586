"""Which part of a wait, and which function, changed between the two sides of a comparison."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from firsttoken.report import model
from firsttoken.report.comparison import BETTER, WORSE, Change
from firsttoken.report.figures import STREAMS
from firsttoken.report.findings import step_times
from firsttoken.report.findings.rules import LEAST_SECONDS
from firsttoken.report.findings.waits import Waits, read_waits, weights_at
from firsttoken.report.model import TURNS, Source, Summary
from firsttoken.report.steps import SHORTEST

_OF = {model.FIRST_WORD: TURNS, model.TTFT: STREAMS}


def with_parts(
    changes: Sequence[Change], sources: Sequence[Source], summaries: Sequence[Summary]
) -> list[Change]:
    if not any(map(_is_clear, changes)):
        return list(changes)
    sides = [
        {(waits.of, waits.group): waits for waits in side if not waits.unseen}
        for side in map(read_waits, sources, summaries)
    ]

    def explained(change: Change) -> Change:
        key, level = (_OF[change.figure.kind], change.name), change.figure.percentile
        if not all(key in side for side in sides):
            return change
        before, after = (side[key] for side in sides)
        old, new = before.parts_at(level), after.parts_at(level)
        parts = {part: new[part] - old[part] for part in old if part in new}
        functions = _function_shifts(before, after, level)
        return replace(
            change, parts=_by_blame(parts, change), functions=_by_blame(functions, change)
        )

    return [explained(each) if _is_clear(each) else each for each in changes]


def _by_blame(shifts: Mapping[str, float], change: Change) -> dict[str, float]:
    return dict(sorted(shifts.items(), key=lambda pair: pair[1], reverse=change.verdict == WORSE))


def _function_shifts(before: Waits, after: Waits, level: int) -> dict[str, float]:
    if any(_lacks_steps(side, level) for side in (before, after)):
        return {}
    old, new = (side.steps.by_function(weights_at(side.seconds, level)) for side in (before, after))
    shifts = {name: new.get(name, 0) - old.get(name, 0) for name in old | new}
    return {name: seconds for name, seconds in shifts.items() if abs(seconds) >= SHORTEST}


def _lacks_steps(waits: Waits, level: int) -> bool:
    """A side that recorded no steps must not look as if its functions took no time."""
    parts = waits.parts_at(level)
    own_work = sum(parts.get(part, math.inf) for part in step_times.PARTS)
    return not waits.steps and own_work >= LEAST_SECONDS


def _is_clear(change: Change) -> bool:
    return (
        change.figure.kind in _OF
        and change.verdict in (BETTER, WORSE)
        and math.isfinite(change.after - change.before)
    )
