"""Why a condition of `check` failed."""

from collections.abc import Iterator, Sequence

import numpy as np

from firsttoken import semconv
from firsttoken.report import model
from firsttoken.report.figures import STREAMS, Figure, duration, group_name, largest_parts
from firsttoken.report.findings.causes import WORK_AFTER_HANG_UP
from firsttoken.report.findings.conclusion import Conclusion
from firsttoken.report.findings.rules import Finding
from firsttoken.report.findings.waits import Waits
from firsttoken.report.model import TURNS, AnyGroup, Summary
from firsttoken.report.verdicts import Verdict

_WAITS = (model.FIRST_WORD, model.TTFT, model.ANSWER)
_MOST_GROUPS = 3


def why(verdict: Verdict, summary: Summary, conclusion: Conclusion) -> str | None:
    if verdict.holds or verdict.value is None:
        return None
    sentences = [*_lost(verdict), *_worst_group(verdict, summary)]
    over = [(waits, _over(waits, verdict)) for waits in _waits(verdict, conclusion)]
    over.sort(key=lambda pair: -len(pair[1]) * pair[0].size / len(pair[0]))
    sentences += [_parts(waits, rows) for waits, rows in over[:_MOST_GROUPS] if len(rows)]
    if verdict.condition.figure.kind == model.ANSWER:
        ttft = Figure(model.TTFT, verdict.condition.figure.percentile)
        first = ttft.write(ttft.of(verdict.group))
        sentences.append(f"{ttft} is {first}, and what follows it is reasoning.")
    return " ".join(sentences) or None


def findings(verdicts: Sequence[Verdict], conclusion: Conclusion) -> list[Finding]:
    """Those that bear on a failed condition."""
    failed = [verdict for verdict in verdicts if not verdict.holds]
    slow = {(w.of, w.group) for v in failed for w in _waits(v, conclusion) if len(_over(w, v))}
    # A user waits for the streams too.
    users_wait = any(of == TURNS for of, _ in slow)
    uncached = {v.group.name for v in failed if v.condition.figure.kind == model.CACHED_SHARE}
    return [
        each
        for each in conclusion.findings
        if (each.waits.of, each.waits.group) in slow
        or (users_wait and each.waits.of == STREAMS)
        or (each.unused_cache and uncached & {None, each.waits.group})
        if each.cause != WORK_AFTER_HANG_UP
    ]


def _waits(verdict: Verdict, conclusion: Conclusion) -> list[Waits]:
    condition = verdict.condition
    if condition.figure.kind not in _WAITS or not condition.relation.startswith("<"):
        return []
    of = TURNS if condition.figure.is_of_turns else STREAMS
    return [
        waits
        for waits in conclusion.waits
        if waits.of == of and verdict.group.name in (None, waits.group) and not waits.unseen
    ]


def _over(waits: Waits, verdict: Verdict) -> list[int]:
    holds = verdict.condition.holds
    return [row for row, seconds in enumerate(waits.seconds.tolist()) if not holds(seconds)]


def _parts(waits: Waits, rows: list[int]) -> str:
    sampled = " sampled" * (len(waits) < waits.size)
    counted = f"{len(rows):,} of {len(waits):,}{sampled} {waits.of} of {group_name(waits.group)}"
    mean = duration(float(waits.seconds[rows].mean()))
    if not waits.has_parts[rows].all():
        return f"{counted} are over, at {mean} on average. Their spans lack the parts of the wait."
    means = {name: float(np.mean(part[rows])) for name, part in waits.parts.items()}
    return f"{counted} are over, at {mean} on average: {largest_parts(means, 3, waits.of)}."


def _lost(verdict: Verdict) -> Iterator[str]:
    if (sample := verdict.sample) and (sample.failed or sample.left_late):
        yield f"{sample.failed:,} failed and {sample.left_late:,} left late, with no first word."
    if verdict.condition.figure.kind in ("error_rate", "no_first_token_rate"):
        outcomes = verdict.group.outcomes.items()
        counts = [f"{n:,} {name}" for name, n in outcomes if n and name != semconv.OUTCOME_COMPLETE]
        if counts:
            yield f"Streams that did not complete: {', '.join(counts)}."


def _worst_group(verdict: Verdict, summary: Summary) -> Iterator[str]:
    figure = verdict.condition.figure
    groups: Sequence[AnyGroup] = summary.groups
    if figure.is_of_turns:
        groups = summary.turns.groups if summary.turns else []
    values = {g.name: value for g in groups if (value := figure.of(g)) is not None}
    is_count = not figure.percentile and not figure.is_rate
    if (
        verdict.group.name is None
        and len(values) > 1
        and not is_count
        and figure.kind not in _WAITS
    ):
        worst = max if verdict.condition.relation.startswith("<") else min
        name = worst(values, key=values.__getitem__)
        yield f"It is worst in {group_name(name)}, at {figure.write(values[name])}."
