"""The findings about the provider's cache, in words."""

import re

from firsttoken import semconv
from firsttoken.report.figures import duration, group_name
from firsttoken.report.findings.unused_cache import Place, UnusedCache
from firsttoken.report.findings.waits import Waits
from firsttoken.report.prompt_notes import name_place

_TO_THE_END = "Move what varies to the end."
_SWITCH_IT_ON = (
    "Check that the cache is on: Anthropic needs `cache_control`, Bedrock a `cachePoint`, and a "
    "server of your own needs prefix caching, with like prompts sent to one replica. Providers "
    "cache only prompts above a least length, often 1,024 tokens."
)


def evidence(found: UnusedCache, waits: Waits) -> str:
    to_whom = f" to {group_name(waits.group)}" if waits.group else ""
    calls = f"{len(waits):,}{' sampled' * (len(waits) < waits.size)} calls"
    count = f"{len(found.affected):,} of {calls}"
    if (place := found.place) is None:
        cached = _share(found.cached_share or 0)
        sentences = [
            f"{_share(found.reusable)} of each prompt{to_whom} is the same as the start of a "
            f"recent one, but the provider says that it cached {cached}, in {count}."
        ]
    else:
        is_usual = len(found.affected) > len(waits) * 0.75
        opening = "" if is_usual else f"In {count}, "
        reusable = f"only {_share(found.reusable)}" if found.reusable else "none of it"
        sentences = [
            f"{opening}{_share(found.repeated)} of {'each' if is_usual else 'the'} prompt{to_whom} "
            f"has been sent before, but {reusable} can be cached: {_changes(place)} in "
            f"{place.count:,} of {calls}."
        ]
    if found.seconds is not None:
        basis = ", to judge by how the wait grows with uncached input" * found.inferred
        sentences.append(f"That costs about {duration(found.seconds)} a call{basis}.")
    if found.miss_reason and re.fullmatch(r"\w{1,60}", found.miss_reason):
        sentences.append(f"The provider's own diagnosis is {found.miss_reason}.")
    return " ".join(sentences)


def advice(found: UnusedCache) -> str:
    if (place := found.place) is None:
        return _SWITCH_IT_ON
    if place.part == semconv.PART_TOOLS:
        return "Send the same tools in the same order, with any that vary last."
    if place.part == semconv.PART_MESSAGE and place.line == 1:
        return f"{_TO_THE_END} If old messages are dropped, drop many at once and seldom."
    return _TO_THE_END


def _share(share: float) -> str:
    """In whole percents, where what is neither none nor all does not look it."""
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"


def _changes(place: Place) -> str:
    where = name_place(place.part, place.index, place.line)
    return f"{where}{', or a later place,' * place.varies} changes"
