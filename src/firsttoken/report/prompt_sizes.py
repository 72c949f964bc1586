"""Do long conversations get slower? The first token of each group, by the size of the prompt."""

import dataclasses
import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from firsttoken.report import model, vocabulary
from firsttoken.report.figures import ABSENT, duration, group_name, percent
from firsttoken.report.grids import FLAG, Table
from firsttoken.report.model import PromptSize, Source, Spread, Summary
from firsttoken.report.span_table import PERCENTILES, Aggregate

_AGGREGATES = (
    Aggregate("size", "count", "start_ns"),
    Aggregate("ttft_count", "count", model.TTFT),
    *(Aggregate(f"ttft_p{level}", "percentile", model.TTFT, level) for level in PERCENTILES),
    *(Aggregate(f"{column}_sum", "sum", column) for column in ("told_cached", "told_input")),
)
_ENDS = dict(itertools.pairwise(vocabulary.PROMPT_SIZES))
_MOST_GROUPS = 5
_SHOWN = (50, 95)
# The table is shown unasked if the median of longer prompts is so many times that of shorter ones.
_SLOWER = 1.5


def with_prompt_sizes(source: Source, summary: Summary) -> Summary:
    """It costs ClickHouse a scan, so only a report asks for them."""
    if summary.total.input_tokens is None:
        return summary
    _, rows = source.streams.aggregate(_AGGREGATES, ("name", "prompt_size"))
    sizes = [
        PromptSize(
            row["name"],
            round(row["prompt_size"]),
            row["size"],
            Spread.of(model.TTFT, row),
            row["told_cached_sum"] / row["told_input_sum"] if row["told_input_sum"] else None,
        )
        for row in rows
        if row["prompt_size"] is not None
    ]
    places = {group.name: place for place, group in enumerate(summary.groups)}
    sizes.sort(key=lambda each: (places.get(each.name, len(places)), each.name, each.least))
    return dataclasses.replace(summary, prompt_sizes=sizes)


def record(size: PromptSize) -> dict[str, Any]:
    return {
        "name": size.name or None,
        "input_tokens_from": size.least,
        "input_tokens_below": _ENDS.get(size.least),
        "streams": size.streams,
        model.TTFT: size.ttft.record(),
        "cached_share": size.cached_share,
    }


def tables(sizes: Sequence[PromptSize], by: str, causes: Collection[str]) -> Iterator[Table]:
    groups = [list(each) for _, each in itertools.groupby(sizes, lambda size: size.name)]
    if not (shown := groups[:_MOST_GROUPS]):
        return
    header = [by, "input tokens", "streams", *(f"p{level} " for level in _SHOWN), "cached"]
    title = "Time to first token, by the size of the prompt"
    title += f", in the {len(shown)} largest groups" * (len(shown) < len(groups))
    matters = any(map(_gets_slower, shown)) or bool({"prompt_length", "cache_miss"} & {*causes})
    rows = [_row(size) for group in shown for size in group]
    yield Table(title, [header, *rows], range(1, len(header)), matters)


def _gets_slower(sizes: Sequence[PromptSize]) -> bool:
    medians = [x.ttft.percentiles[50] for x in sizes if x.ttft.count >= model.streams_needed(50)]
    return any(long > _SLOWER * short for short, long in itertools.combinations(medians, 2))


def _row(size: PromptSize) -> list[str]:
    end, ttft = _ENDS.get(size.least), size.ttft
    start = f"{size.least // 1000}k to" if size.least else "under"
    return [
        group_name(size.name),
        f"{start} {end // 1000}k" if end else f"{size.least // 1000}k or more",
        f"{size.streams:,}",
        *(duration(ttft.percentiles.get(x)) + (FLAG if ttft.too_few(x) else " ") for x in _SHOWN),
        ABSENT if size.cached_share is None else percent(size.cached_share),
    ]
