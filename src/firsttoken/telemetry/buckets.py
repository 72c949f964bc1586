"""Histogram bucket boundaries."""

# The GenAI conventions' own.
STANDARD_SECONDS = tuple(round(0.01 * 2**power, 2) for power in range(14))
STANDARD_TOKENS = tuple(4**power for power in range(14))

# No step is over 10%, so no percentile read from these buckets is off by more. The round values
# that people set objectives at (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8) are among them.
_DECADE = (
    *(1, 1.1, 1.2, 1.3, 1.4, 1.5, 1.65, 1.8, 1.9, 2, 2.2, 2.35, 2.5, 2.75),
    *(3, 3.3, 3.63, 3.8, 4, 4.4, 4.7, 5, 5.5, 6, 6.6, 7.25, 7.5, 8, 8.7, 9.3),
)
# No step is over 25%. Each is one of the above, so lean and full processes can be summed.
_LEAN_DECADE = (1, 1.2, 1.5, 1.8, 2, 2.5, 3, 3.63, 4, 5, 6, 7.5, 8)


def _decades(steps: tuple[float, ...], lowest: float, highest: float) -> tuple[float, ...]:
    bounds = (round(step * 10.0**power, 8) for power in range(-4, 3) for step in steps)
    return tuple(bound for bound in bounds if lowest <= bound <= highest)


WAIT_SECONDS = (0.001, 0.0025, 0.005, *_decades(_DECADE, 0.01, 300))
LEAN_WAIT_SECONDS = _decades(_LEAN_DECADE, 0.01, 300)
TOKEN_SECONDS = (0.0001, 0.00025, *_decades(_DECADE, 0.0005, 1), 2.5, 5)
