"""A span says how many stalls it had, but not when: they lie in the widest gaps of its chunks."""

import itertools
from collections.abc import Sequence

_DEFAULT_STALL_SECONDS = 2.0


def locate_stalls(
    first_token: float,
    chunks: Sequence[float],
    end: float,
    stalls: float | None,
    longest_gap: float | None,
) -> list[tuple[float, float]]:
    """The start and end of each, given the recorded chunks' times in order."""
    if not (chunks and stalls and longest_gap):
        return []
    marks = [first_token, *(at for at in chunks if at > first_token), end]
    gaps = sorted(itertools.pairwise(marks), key=lambda gap: gap[0] - gap[1])
    shortest = min(longest_gap, _DEFAULT_STALL_SECONDS) * 0.999
    return sorted(gap for gap in gaps[: round(stalls)] if gap[1] - gap[0] >= shortest)
