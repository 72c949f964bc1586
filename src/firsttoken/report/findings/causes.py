"""The seconds of each wait that each cause accounts for."""

import math

import numpy as np

from firsttoken.report.findings.waits import FEWEST, Column, Waits
from firsttoken.report.model import TURNS

PROVIDER = "provider"
RETRIES = "retries"
PROMPT_LENGTH = "prompt_length"
CACHE_MISS = "cache_miss"
BUFFERED = "buffered"
WORK_AFTER_HANG_UP = "work_after_hang_up"
#: The causes of turns, and their parts. The model's first token has the causes of streams.
OF_TURNS = {
    "turn_program": "program",
    "earlier_calls": "earlier_calls",
    "reasoning": "reasoning",
    "delivery": "delivery",
}

_TOLD_BY_THE_PROVIDER = {"model_load": "load_time", "provider_queue": "queue_time"}
# The same chance of seeing a correlation where there is none, in two forms.
_CHANCE = 3e-6
_DEVIATIONS = 4.5


def split(waits: Waits) -> tuple[dict[str, Column], set[str]]:
    """By cause, and the causes that were inferred and not measured."""
    parts = {name: np.nan_to_num(part) for name, part in waits.parts.items()}
    if waits.of == TURNS:
        return {cause: parts[part] for cause, part in OF_TURNS.items() if part in parts}, set()
    told, bare = waits.told, ~waits.has_parts
    inferred = {PROMPT_LENGTH, CACHE_MISS}
    program = np.nan_to_num(told["wait_program"])
    retries = _later_headers(waits) * bare
    if retries.sum() > parts[RETRIES].sum():
        inferred.add(RETRIES)
    parts[RETRIES] += retries
    parts["program"] += program * bare
    rest = np.where(bare, np.maximum(waits.seconds - program - retries, 0), parts.pop(PROVIDER))
    for cause, column in _TOLD_BY_THE_PROVIDER.items():
        parts[cause] = np.minimum(np.nan_to_num(told[column]), rest)
        rest = rest - parts[cause]
    for cause, tokens in _tokens(told["input_tokens"], told["cached_tokens"]):
        parts[cause] = _explained_by(tokens, rest)
        rest = rest - parts[cause]
    return parts | {PROVIDER: rest}, inferred


def _later_headers(waits: Waits) -> Column:
    """Older spans count retries without timing them. Their headers came this much later."""
    headers, retries = waits.told["wait_headers"], waits.told["retries"]
    at_once = headers[(retries == 0) & ~np.isnan(headers)]
    if not len(at_once):
        return np.zeros(len(waits))
    return np.where(retries > 0, np.nan_to_num(headers - np.median(at_once)).clip(0), 0)


def _tokens(prompt: Column, cached: Column) -> list[tuple[str, Column]]:
    """The tokens that may explain a wait, by cause. The likelier cause comes first."""
    hit = (cached > 0) & (prompt > 0)
    # Where most streams miss the cache, a miss is not what sets the slow ones apart.
    if not hit.any() or hit.sum() < np.count_nonzero(~np.isnan(cached)) / 2:
        return [(PROMPT_LENGTH, (prompt - np.nan_to_num(cached)).clip(0))]
    usual = np.minimum(prompt * np.median(cached[hit] / prompt[hit]), np.median(cached[hit]))
    missed = (usual - cached).clip(0)
    causes = [(CACHE_MISS, missed), (PROMPT_LENGTH, prompt)]
    # Prompts that miss the cache and are far longer too would be slow with it.
    misses = prompt[missed > usual / 2]
    is_longer = len(misses) and np.median(misses) > 2 * np.median(prompt[hit])
    return causes[::-1] if is_longer else causes


def _explained_by(tokens: Column, seconds: Column) -> Column:
    """The seconds beyond the median that go with tokens beyond the median, if chance cannot."""
    explained, known = np.zeros(len(seconds)), ~np.isnan(tokens)
    if known.sum() < 5 * FEWEST:
        return explained
    more, longer = (each[known] - np.median(each[known]) for each in (tokens, seconds))
    if (above := more > 0).any() and _go_together(more, longer):
        # The line of least absolute deviations, which a heavy tail does not tilt.
        slopes = longer[above] / more[above]
        order = np.argsort(slopes, kind="stable")
        weights = np.cumsum(more[above][order])
        slope = max(slopes[order][np.searchsorted(weights, weights[-1] / 2)], 0)
        explained[known] = np.minimum(slope * more, longer).clip(0)
    return explained


def _go_together(more: Column, longer: Column) -> bool:
    """Over all the streams (Spearman's test), or in the tenth with the most tokens (Fisher's)."""
    if not np.ptp(longer):
        return False
    count, tenth = len(more), math.ceil(len(more) / 10)
    if np.corrcoef(_ranks(more), _ranks(longer))[0, 1] * math.sqrt(count - 1) >= _DEVIATIONS:
        return True
    is_slow = longer >= np.sort(longer)[-2 * tenth]
    has_most = (more >= np.sort(more)[-tenth]) & (more > 0)
    slow, drawn, both = (int(each.sum()) for each in (is_slow, has_most, is_slow & has_most))
    # A small group cannot show so small a chance, and must show the smallest that it can.
    needed = max(_CHANCE, _chance(count, 2 * tenth, tenth, tenth))
    return _chance(count, slow, drawn, both) <= needed


def _chance(count: int, slow: int, drawn: int, least: int) -> float:
    """That `least` or more are slow, of so many streams drawn at random."""

    def ways(among: int, taken: int) -> float:
        return math.lgamma(among + 1) - math.lgamma(taken + 1) - math.lgamma(among - taken + 1)

    return sum(
        math.exp(ways(slow, hits) + ways(count - slow, drawn - hits) - ways(count, drawn))
        for hits in range(least, min(slow, drawn) + 1)
    )


def _ranks(values: Column) -> Column:
    """Equal values share one."""
    ordered = np.sort(values)
    return np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
