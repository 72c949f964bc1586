"""Which part of a wait changed between the two sides of a comparison."""

import math
from collections.abc import Sequence
from dataclasses import replace

from firsttoken.report import model
from firsttoken.report.comparison import BETTER, WORSE, Change
from firsttoken.report.figures import STREAMS
from firsttoken.report.findings.waits import read_waits
from firsttoken.report.model import TURNS, Source, Summary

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

    def shift(change: Change) -> dict[str, float]:
        key = _OF[change.figure.kind], change.name
        old, new = (s[key].parts_at(change.figure.percentile) if key in s else {} for s in sides)
        moved = [(part, new[part] - old[part]) for part in old if part in new]
        return dict(sorted(moved, key=lambda pair: pair[1], reverse=change.verdict == WORSE))

    return [replace(each, parts=shift(each)) if _is_clear(each) else each for each in changes]


def _is_clear(change: Change) -> bool:
    return (
        change.figure.kind in _OF
        and change.verdict in (BETTER, WORSE)
        and math.isfinite(change.after - change.before)
    )
