"""Findings as people read them: each cause once, however many groups it is found in."""

from collections.abc import Iterable
from dataclasses import dataclass

from firsttoken.report.figures import duration, group_name, listed, percent, plural
from firsttoken.report.findings import wording
from firsttoken.report.findings.rules import SLOWEST_TENTH, Finding

MOST_NAMED = 3


@dataclass(frozen=True)
class Topic:
    #: The one that is told in full, with its advice and its example.
    first: Finding
    #: The same cause in other groups.
    others: list[Finding]

    def evidence(self, most_named: int | None = MOST_NAMED) -> str:
        if not self.others:
            return wording.evidence(self.first)
        named = [_in_short(each, self.first) for each in self.others[:most_named]]
        if more := len(self.others) - len(named):
            named.append(plural(more, "more group"))
        return f"{wording.evidence(self.first)} The same cause shows in {listed(named)}."


def topics(findings: Iterable[Finding]) -> list[Topic]:
    """In the order of the first finding of each."""
    alike: dict[object, list[Finding]] = {}
    for each in findings:
        alike.setdefault((each.waits.of, each.cause, wording.subject(each)), []).append(each)
    return [Topic(first, others) for first, *others in alike.values()]


def _in_short(finding: Finding, first: Finding) -> str:
    size = percent(finding.share) if finding.seconds is None else duration(finding.seconds)
    if finding.basis == SLOWEST_TENTH != first.basis:
        size += " in its slowest tenth"
    if (timeout := finding.timeout) and timeout.cuts:
        size += f", for a timeout of {duration(timeout.seconds)}"
    return f"{group_name(finding.waits.group)} ({size})"
