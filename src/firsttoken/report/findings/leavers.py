"""The finding that models run on for users who have gone."""

from collections.abc import Iterator

import numpy as np

from firsttoken.report import hang_ups, sampling
from firsttoken.report.findings.causes import WORK_AFTER_HANG_UP
from firsttoken.report.findings.rules import Finding
from firsttoken.report.findings.waits import FEWEST, Waits, as_columns
from firsttoken.report.model import TURNS, Source, Summary

_ONE_IN = 20
_COLUMNS = ("start_ns", "trace_id", "span_id", hang_ups.TIME)


def find(source: Source, summary: Summary) -> Iterator[Finding]:
    sizes = {
        group.name or "": group.turns
        for group in (summary.turns.groups if summary.turns else ())
        if FEWEST <= group.turns <= group.hang_ups.ran_on * _ONE_IN
    }
    cuts = sampling.cuts(sizes)
    # Those who left before the first word have no wait, and count here all the same.
    found = source.turns.sample(_COLUMNS, cuts, with_wait=False) if cuts else {}
    for name in filter(found.get, cuts):
        told = as_columns(_COLUMNS, found[name])
        seconds = np.nan_to_num(told[hang_ups.TIME])
        order = np.argsort(seconds, kind="stable")
        if len(affected := order[seconds[order] >= hang_ups.RAN_ON_SECONDS]):
            turns = Waits(TURNS, name, sizes[name], seconds, {}, told)
            yield Finding(
                turns, WORK_AFTER_HANG_UP, None, None, len(affected) / len(turns), affected
            )
