"""The rows that a source hands over for findings: all of a small group, and some of a large one.

A row is taken if its key is below its group's cut. The key is a hash of the span's id and start
that files and ClickHouse compute alike, so both give the same findings, and give them every time.
"""

import math
from collections.abc import Mapping
from typing import Any

from firsttoken.report import vocabulary

STREAM_COLUMNS = (
    *("start_ns", "trace_id", "span_id", "ttft"),
    *(f"part_{part}" for part in vocabulary.STREAM_PARTS),
    *("wait_headers", "wait_program", "retries", "retry_reasons", "load_time", "queue_time"),
    *("input_tokens", "cached_tokens", "buffered", "reused", "loop_blocked_by"),
    *("prefill_time", "prompt_characters", "repeated", "reusable"),
    *("changed_part", "changed_index", "changed_line", "miss_reason"),
)
TURN_COLUMNS = (
    *("start_ns", "trace_id", "span_id", "first_word", "steps"),
    *(f"wait_{part}" for part in vocabulary.TURN_PARTS),
    *(f"unseen_{part}" for part in vocabulary.UNSEEN_PARTS),
)

KEYS = 2**32
#: Knuth's multiplier, which spreads consecutive numbers evenly over the keys.
MULTIPLIER = 2654435761
MOST_GROUPS = 100
#: A guard against ids that all share one key.
MOST_ROWS = 20_000

_ROWS_OF_A_GROUP = 10_000
_ROWS_IN_ALL = 100_000

Cuts = Mapping[str, int]
Rows = dict[str, list[tuple[Any, ...]]]


def cuts(sizes: Mapping[str, int]) -> Cuts:
    """For the largest groups, given how many rows each has."""
    names = sorted(filter(sizes.get, sizes), key=lambda name: (-sizes[name], name))[:MOST_GROUPS]
    rows = min(_ROWS_OF_A_GROUP, _ROWS_IN_ALL // max(len(names), 1))
    return {name: min(math.ceil(KEYS * rows / sizes[name]), KEYS) for name in names}
