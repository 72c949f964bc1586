"""About how many more requests would settle a change that is unclear.

A side's margin shrinks with the square root of its size. The change is taken to be as large as it
looks. Margins that only just cleared it would miss it half the time, so there is room to spare.
"""

import bisect
import math
from collections.abc import Sequence

from scipy import special

#: How often that many more would settle it.
_POWER = 0.8
_ROUND_NUMBERS: list[int] = [n * 10**power for power in range(8) for n in range(10, 100)]


def more_needed(
    change: float, margins: Sequence[float], sizes: Sequence[int], tail: float
) -> int | None:
    """On each side, to two digits. None if no change shows, since no number settles that.

    `margins` run from each side's value towards the other's, and leave out a chance of `tail`.
    """
    deviations = -float(special.ndtri(tail))
    wanted = abs(change) * deviations / (deviations + float(special.ndtri(_POWER)))

    def settles(more: int) -> bool:
        shrunk = (x * math.sqrt(n / (n + more)) for x, n in zip(margins, sizes, strict=True))
        return math.hypot(*shrunk) < wanted

    if not math.isfinite(change) or not settles(_ROUND_NUMBERS[-1]):
        return None
    return _ROUND_NUMBERS[bisect.bisect_left(_ROUND_NUMBERS, True, key=settles)]
