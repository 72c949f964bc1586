"""Prompts that the provider's cache could serve and does not, and what that costs.

Such a habit slows every call alike, so it shows in what the streams say of their prompts and not in
a comparison of their waits.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from firsttoken import semconv
from firsttoken.report.findings.waits import Column, Waits

PROMPT_CHANGES, CACHE_UNUSED = "prompt_changes", "cache_unused"

_LONG_CHARACTERS = 4000
#: For a span that tells the prompt's shares and its tokens, but not its characters.
_CHARACTERS_A_TOKEN = 4
_LEAST_OUT_OF_REACH = 0.3
_NEXT_TO_NOTHING = 0.1
_PARTS = (semconv.PART_TOOLS, semconv.PART_SYSTEM, semconv.PART_MESSAGE)
_FEWEST_AT_AN_END = 3
#: A difference must be this many standard errors, which puts it within about half of the truth.
_DEVIATIONS = 4
#: The standard error of the median of n normal values is this times their median deviation over √n.
_ERROR_OF_A_MEDIAN = 1.858


@dataclass(frozen=True)
class Place:
    part: str
    index: int | None
    line: int | None
    #: How many of the streams change here.
    count: int
    #: The streams change at different places in the part, and this is the first of those.
    varies: bool = False


@dataclass(frozen=True)
class UnusedCache:
    """The shares and the times are medians of the affected streams."""

    cause: str
    #: The positions of the affected streams, in order of their wait.
    affected: Column
    repeated: float
    reusable: float
    cached_share: float | None
    place: Place | None
    #: The provider's commonest diagnosis.
    miss_reason: str | None
    wait: float
    #: What a call would gain. None unless the traffic shows what uncached input costs.
    seconds: float | None
    #: The seconds come from how the wait grows with the input, and not from the provider.
    inferred: bool


def find_unused_cache(waits: Waits) -> Iterator[UnusedCache]:
    told = waits.told
    repeated, reusable, cached = told["repeated"], told["reusable"], _cached_shares(waits)
    characters = told["prompt_characters"]
    guessed = told["input_tokens"] * _CHARACTERS_A_TOKEN
    is_long = np.where(np.isnan(characters), guessed, characters) >= _LONG_CHARACTERS
    is_long &= (repeated <= 1) & (reusable <= 1)

    changes = is_long & np.isin(told["changed_part"], _PARTS)
    changes &= (repeated - reusable).round(9) >= _LEAST_OUT_OF_REACH
    # Other processes may have sent the same start, and then the provider has it all the same.
    changes &= ~(repeated - cached < _NEXT_TO_NOTHING)
    if changes.sum() > len(waits) / 4:
        yield _describe(waits, PROMPT_CHANGES, changes, repeated - np.fmax(reusable, cached))

    could_hit = is_long & (reusable > 0.5) & ~np.isnan(cached)
    unused = could_hit & (cached < _NEXT_TO_NOTHING)
    if unused.sum() > max(len(waits) / 4, could_hit.sum() / 2):
        yield _describe(waits, CACHE_UNUSED, unused, reusable - cached)


def _cached_shares(waits: Waits) -> Column:
    cached, tokens = waits.told["cached_tokens"], waits.told["input_tokens"]
    shares: Column = cached / np.where((tokens > 0) & (cached <= tokens), tokens, np.nan)
    return shares


def _describe(waits: Waits, cause: str, is_affected: Column, lost: Column) -> UnusedCache:
    """`lost` is the share of each prompt that the remedy would bring into the cache."""
    told, rows = waits.told, np.flatnonzero(is_affected)
    rows = rows[np.argsort(waits.seconds[rows], kind="stable")]
    measured = _by_the_providers_account(waits, rows, lost)
    seconds = _by_the_trend(waits, rows, lost) if measured is None else measured
    reasons = Counter(filter(None, told["miss_reason"][rows])).most_common(1)
    return UnusedCache(
        cause,
        rows,
        repeated=float(np.median(told["repeated"][rows])),
        reusable=float(np.median(told["reusable"][rows])),
        cached_share=_median_if_mostly_known(_cached_shares(waits)[rows]),
        place=_place(waits, rows) if cause == PROMPT_CHANGES else None,
        miss_reason=reasons[0][0] if reasons else None,
        wait=float(np.median(waits.seconds[rows])),
        seconds=seconds or None,
        inferred=bool(seconds) and measured is None,
    )


def _median_if_mostly_known(values: Column) -> float | None:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) > len(values) / 2 else None


def _place(waits: Waits, rows: Column) -> Place:
    parts = waits.told["changed_part"][rows]
    part = Counter(parts).most_common(1)[0][0]
    columns = (waits.told[name][rows[parts == part]] for name in ("changed_index", "changed_line"))
    # An unknown index or line is -1 here, as NaN would not equal itself.
    places = Counter(
        zip(*(np.nan_to_num(c, nan=-1).astype(int).tolist() for c in columns), strict=True)
    )
    commonest, count = places.most_common(1)[0]
    if varies := count <= places.total() / 2:
        commonest, count = min(places), places.total()
    index, line = (None if number < 0 else number for number in commonest)
    return Place(part, index, line, count, varies)


def _by_the_providers_account(waits: Waits, rows: Column, lost: Column) -> float | None:
    """A provider that times its reading of the prompt spent that time on the uncached part."""
    cached = _cached_shares(waits)[rows]
    uncached = 1 - np.where(np.isnan(cached), waits.told["reusable"][rows], cached)
    reading = np.minimum(waits.told["prefill_time"][rows], waits.seconds[rows])
    return _median_if_mostly_known(reading * lost[rows] / uncached)


def _by_the_trend(waits: Waits, rows: Column, lost: Column) -> float | None:
    told = waits.told
    at_provider = np.where(waits.has_parts, waits.parts["provider"], waits.seconds)
    at_provider = at_provider - np.nan_to_num(told["load_time"]) - np.nan_to_num(told["queue_time"])
    lost_tokens = (lost * told["input_tokens"])[rows]
    if (usually_lost := _median_if_mostly_known(lost_tokens)) is None:
        return None
    uncached = told["input_tokens"] * (1 - _cached_shares(waits))
    known = ~np.isnan(uncached)
    # A trend over a few tokens says nothing of thousands.
    slope = _seconds_a_token(uncached[known], at_provider[known], least_range=usually_lost / 4)
    if slope is None:
        return None
    return _median_if_mostly_known(np.minimum(slope * lost_tokens, at_provider[rows].clip(0)))


def _seconds_a_token(tokens: Column, seconds: Column, least_range: float) -> float | None:
    """The slope between the medians at the ends of the tokens' range, if chance cannot give it."""
    if len(tokens) < 2 * _FEWEST_AT_AN_END:
        return None
    fewest, most = np.sort(tokens)[[_FEWEST_AT_AN_END - 1, -_FEWEST_AT_AN_END]]
    third = (most - fewest) / 3
    low, high = tokens <= fewest + third, tokens >= most - third
    more, longer = (np.median(each[high]) - np.median(each[low]) for each in (tokens, seconds))
    if more < max(least_range, 1):
        return None
    rest = seconds - tokens * longer / more
    scatter = np.median(np.abs(rest - np.median(rest)))
    error = _ERROR_OF_A_MEDIAN * scatter * math.sqrt(1 / low.sum() + 1 / high.sum())
    return float(longer / more) if longer > _DEVIATIONS * error else None
