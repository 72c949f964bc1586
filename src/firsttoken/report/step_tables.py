"""The steps of each group of turns, as a table for people and as data for programs."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from firsttoken.report.figures import duration, group_name, percent
from firsttoken.report.findings.step_times import PARTS, StepTime
from firsttoken.report.findings.waits import Waits
from firsttoken.report.grids import MOST_GROUPS, Table
from firsttoken.report.steps import SHORTEST

_MOST_SHOWN = 8
_MOST_RECORDED = 50
# The terminal shows the tables of so many groups unless it is asked for all.
_MOST_THAT_MATTER = 3


def _means(waits: Waits) -> list[StepTime]:
    return waits.steps.weighted(np.full(len(waits), 1 / len(waits)))


def _rest(waits: Waits, named: Iterable[StepTime]) -> float:
    """What these steps leave of the parts that steps divide."""
    whole = sum(np.nan_to_num(waits.parts[part]).mean() for part in PARTS if part in waits.parts)
    return max(float(whole) - sum(each.seconds for each in named), 0)


def tables(groups: Iterable[Waits]) -> Iterator[Table]:
    """One for each group that has steps."""
    with_steps = [waits for waits in groups if waits.steps]
    for index, waits in enumerate(with_steps[:MOST_GROUPS]):
        largest, *others = _means(waits)[:_MOST_SHOWN]
        shown = [largest, *(each for each in others if each.seconds >= SHORTEST)]
        rows = [
            [
                each.place.name,
                _state(each),
                duration(each.seconds),
                percent(each.turns / len(waits)),
            ]
            for each in shown
        ]
        if (rest := _rest(waits, shown)) >= SHORTEST:
            rows.append(["(smaller or unnamed)", "", duration(rest), ""])
        sampled = f", in {len(waits):,} sampled turns" * (len(waits) < waits.size)
        title = f"The code that users of {group_name(waits.group)} waited for, on average{sampled}"
        header = ["function", "state", "a turn", "of turns"]
        yield Table(title, [header, *rows], (2, 3), matters=index < _MOST_THAT_MATTER)


def _state(step: StepTime) -> str:
    place = step.place
    library = f" in {place.library}" * bool(place.library)
    return place.state.replace("_", " ") + library + ", holds the loop" * place.holds_up_others


def add_to_records(records: Iterable[dict[str, Any]], groups: Iterable[Waits]) -> None:
    """Gives the record of each group of turns its steps, and the time that they leave unnamed."""
    with_steps = {waits.group: waits for waits in groups if waits.steps}
    for record in records:
        record |= {"steps": [], "unnamed": None}
        if (waits := with_steps.get(record["name"] or "")) is not None:
            means = _means(waits)
            record["steps"] = [each.record() for each in means[:_MOST_RECORDED]]
            record["unnamed"] = round(_rest(waits, means), 6)
