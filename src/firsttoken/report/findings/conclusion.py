"""What a report opens with: the findings, and what could not be examined."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from firsttoken.report import model, sampling
from firsttoken.report.figures import percent, plural
from firsttoken.report.findings import leavers, naming, rules, wording
from firsttoken.report.findings.rules import Finding
from firsttoken.report.findings.timeouts import Timeout
from firsttoken.report.findings.unused_cache import UnusedCache
from firsttoken.report.findings.waits import FEWEST, Waits, read_waits
from firsttoken.report.model import Source, Summary

_DIGITS = 6


@dataclass(frozen=True)
class Conclusion:
    waits: Sequence[Waits]
    findings: Sequence[Finding]
    #: Sentences on what the findings cannot tell.
    limits: Sequence[str]

    @property
    def no_finding(self) -> str:
        """The one line that stands for the findings when there are none."""
        most = max(map(len, self.waits), default=0)
        if most < FEWEST:
            return f"No finding: a group needs {FEWEST} timed streams or turns for one."
        if most < (needed := rules.FEWEST_FOR_A_TAIL):
            return f"No finding in the median wait. The slowest tenth needs a group of {needed}."
        return "No finding: no cause stands out in the waits."


def conclude(source: Source, summary: Summary) -> Conclusion:
    waits = read_waits(source, summary)
    found = [*rules.find(waits), *leavers.find(source, summary)]
    return Conclusion(waits, rules.in_order(found), list(_limits(summary)))


def _limits(summary: Summary) -> Iterator[str]:
    total, turns = summary.total, summary.turns
    timed = total.spreads[model.TTFT].count
    if bare := timed - total.with_parts:
        yield (
            f"{bare:,} of {plural(timed, 'stream')} lack the parts of the wait, as other tools' "
            "and older spans do. In those, the SDK, the pool and connecting look like the provider."
        )
    if (never := total.rates["no_first_token_rate"]).hits:
        yield f"Not examined: {percent(never.value or 0)} of the streams had no first token."
    if turns and (lost := sum(rate.hits for rate in turns.total.rates.values())):
        yield f"Not examined: {percent(lost / turns.total.turns)} of the turns failed or were left."
    if max(len(summary.groups), len(turns.groups) if turns else 0) > sampling.MOST_GROUPS:
        yield f"Only the {sampling.MOST_GROUPS} largest groups were examined."


def record(finding: Finding) -> dict[str, Any]:
    waits, (trace_id, span_id) = finding.waits, finding.example
    return {
        "cause": finding.cause,
        "of": waits.of,
        "group": waits.group or None,
        "seconds": finding.seconds and round(finding.seconds, _DIGITS),
        "share": round(finding.share, _DIGITS),
        "basis": finding.basis,
        "tail_seconds": finding.tail_seconds and round(finding.tail_seconds, _DIGITS),
        "inferred": finding.inferred,
        "apart_from": list(finding.apart_from),
        "affected": len(finding.affected),
        "examined": len(waits),
        "evidence": f"{wording.evidence(finding)} {naming.sentences(finding)}".rstrip(),
        "advice": wording.advice(finding),
        "timeout": finding.timeout and _timeout_record(finding.timeout),
        "prompt": finding.unused_cache and _prompt_record(finding.unused_cache),
        **naming.record(finding),
        "example": {"trace_id": trace_id, "span_id": span_id},
    }


def _prompt_record(found: UnusedCache) -> dict[str, Any]:
    place = found.place
    return {
        "repeated": round(found.repeated, _DIGITS),
        "reusable": round(found.reusable, _DIGITS),
        "cached_share": found.cached_share and round(found.cached_share, _DIGITS),
        "changed_part": place and place.part,
        "changed_index": place and place.index,
        "changed_line": place and place.line,
        "miss_reason": found.miss_reason,
    }


def _timeout_record(timeout: Timeout) -> dict[str, Any]:
    return {
        "seconds": timeout.seconds,
        "retried": round(timeout.retried, _DIGITS),
        "cuts": timeout.cuts,
        "before": {figure: round(value, _DIGITS) for figure, value in timeout.before.items()},
        "after": {figure: round(value, _DIGITS) for figure, value in timeout.after.items()},
    }
