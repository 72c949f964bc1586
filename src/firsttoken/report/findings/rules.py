"""Which causes explain enough of a group's wait to be findings."""

import functools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from firsttoken.report.figures import STREAMS
from firsttoken.report.findings import causes
from firsttoken.report.findings.causes import BUFFERED, PROVIDER, WORK_AFTER_HANG_UP
from firsttoken.report.findings.timeouts import Timeout, best_timeout
from firsttoken.report.findings.unused_cache import UnusedCache, find_unused_cache
from firsttoken.report.findings.waits import FEWEST, Column, Waits, divide

MEDIAN, SLOWEST_TENTH = "median", "slowest_tenth"
LEAST_SECONDS = 0.1
LEAST_SHARE = 0.2
FEWEST_FOR_A_TAIL = 50

# Every provider has a tail. These are multiples of the median.
_HEAVY_TAIL = 3
_ORDINARY_TAIL = 2
# A process's first call loads the SDK, opens a connection, and may wait for a local model to load.
_PAID_ONCE = ("sdk", "connect", "model_load")
_NO_WAIT = (BUFFERED, WORK_AFTER_HANG_UP)


@dataclass(frozen=True)
class Finding:
    waits: Waits
    cause: str
    #: What it explains: the median wait, or the slowest tenth's wait beyond it.
    basis: str | None
    seconds: float | None
    share: float
    #: The positions of the waits that it accounts for half of `seconds` or more in, least first.
    affected: Column
    inferred: bool = False
    #: Other causes of the tail, whose time was taken out to measure this one.
    apart_from: tuple[str, ...] = ()
    #: Where a cause of the median is a larger one of the tail, what it explains there.
    tail_seconds: float | None = None
    unused_cache: UnusedCache | None = None
    #: Where it is a cause of the tail, the positions of the slowest tenth.
    slowest: Column | None = None

    @functools.cached_property
    def timeout(self) -> Timeout | None:
        return best_timeout(self.waits.seconds) if self.cause == PROVIDER else None

    @property
    def example(self) -> tuple[str, str]:
        """The trace and span of a typical wait among the affected."""
        row, told = self.affected[len(self.affected) // 2], self.waits.told
        # ClickHouse gives ids as they were stored, and files give them in lower case.
        return told["trace_id"][row].lower(), told["span_id"][row].lower()


def find(groups: Collection[Waits]) -> list[Finding]:
    return [each for waits in groups if len(waits) >= FEWEST for each in _in_group(waits)]


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """What slows most requests, the tail, and the rest. In each, turns and the largest lead."""

    def place(finding: Finding) -> tuple[bool, bool, bool, float, float]:
        is_of_streams, seconds = finding.waits.of == STREAMS, finding.seconds or 0
        is_of_tail = finding.basis == SLOWEST_TENTH
        return finding.cause in _NO_WAIT, is_of_tail, is_of_streams, -seconds, -finding.share

    return sorted(findings, key=place)


def _in_group(waits: Waits) -> Iterator[Finding]:
    parts, inferred = causes.split(waits)
    typical = divide(waits.seconds, parts, 50)
    found = {each.cause: each for each in _of_median(waits, parts, typical, inferred)}
    if len(waits) >= FEWEST_FOR_A_TAIL:
        for of_tail in _Tail(waits, parts, typical, inferred).findings():
            # A cause of both is told once, as one of the median, since most requests feel that.
            told = found.setdefault(of_tail.cause, of_tail)
            more = of_tail.seconds if (of_tail.seconds or 0) > (told.seconds or 0) else None
            found[told.cause] = replace(told, tail_seconds=more, slowest=of_tail.slowest)
    yield from found.values()
    if waits.of == STREAMS:
        buffered = np.flatnonzero(waits.told[BUFFERED] > 0)
        if (share := len(buffered) / len(waits)) >= LEAST_SHARE:
            yield Finding(waits, BUFFERED, None, None, share, buffered)
        yield from (_of_cache(waits, each) for each in find_unused_cache(waits))


def _of_cache(waits: Waits, found: UnusedCache) -> Finding:
    """With no seconds to divide, its share is that of the streams that it affects."""
    seconds, affected = found.seconds, found.affected
    share = seconds / found.wait if seconds else len(affected) / len(waits)
    basis = MEDIAN if seconds else None
    return Finding(
        waits, found.cause, basis, seconds, share, affected, found.inferred, unused_cache=found
    )


def _is_enough(seconds: float, whole: float) -> bool:
    # Rounded, so that a figure at a threshold is not lost to the last bit of a sum.
    return round(seconds, 9) >= round(max(LEAST_SECONDS, LEAST_SHARE * whole), 9)


def _affected(part: Column, seconds: float) -> Column:
    order = np.argsort(part, kind="stable")
    found: Column = order[part[order] >= seconds / 2]
    return found


def _of_median(
    waits: Waits, parts: Mapping[str, Column], typical: Mapping[str, float], inferred: set[str]
) -> Iterator[Finding]:
    median = float(np.median(waits.seconds))
    for cause, seconds in typical.items():
        if cause != PROVIDER and cause not in inferred and _is_enough(seconds, median):
            affected = _affected(parts[cause], seconds)
            # In a small group, a rare cause may fall on the middle waits by chance.
            if len(affected) > len(waits) / 4:
                yield Finding(waits, cause, MEDIAN, seconds, seconds / median, affected)


@dataclass(frozen=True)
class _Tail:
    waits: Waits
    parts: Mapping[str, Column]
    typical: Mapping[str, float]
    inferred: set[str]

    def findings(self) -> list[Finding]:
        """A large cause fills the slowest tenth, so the search is repeated with it taken out."""
        found: dict[str, Finding] = {}
        while more := self._explain(tuple(found)):
            # The provider is left for last, since its tail may be heavy only with the others'.
            found |= {cause: each for cause, each in more.items() if cause != PROVIDER} or more
        if len(found) == 1:
            return list(found.values())
        # Each is measured without the others, so that their sizes can be compared.
        return [
            self._explain(tuple(other for other in found if other != cause)).get(cause, first)
            for cause, first in found.items()
        ]

    def _explain(self, apart_from: tuple[str, ...]) -> dict[str, Finding]:
        parts, seconds = dict(self.parts), self.waits.seconds
        for cause in apart_from:
            most = self.typical[cause] * (_ORDINARY_TAIL if cause == PROVIDER else 1)
            seconds = seconds - (parts.pop(cause) - most).clip(0)
        slowest = np.argsort(seconds, kind="stable")[-math.ceil(len(seconds) / 10) :]
        median = float(np.median(seconds))
        excess, found = float(seconds[slowest].mean()) - median, {}
        for cause, usual in divide(seconds, parts, 50).items():
            beyond = parts[cause] - usual
            explained = min(float(beyond[slowest].mean()), excess)
            if not _is_enough(explained, excess):
                continue
            affected = _affected(beyond, explained)
            is_ordinary = cause == PROVIDER and median + excess <= _HEAVY_TAIL * median
            if not is_ordinary and not (cause in _PAID_ONCE and len(affected) == 1):
                figures = explained, explained / excess, affected, cause in self.inferred
                found[cause] = Finding(
                    self.waits, cause, SLOWEST_TENTH, *figures, apart_from, slowest=slowest
                )
        return found
