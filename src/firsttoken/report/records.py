"""A summary as plain data, for programs. Durations are seconds, and rates run from 0 to 1."""

import dataclasses
from typing import Any

from firsttoken.report import model
from firsttoken.report.model import Group, Skipped, Stream, Summary
from firsttoken.report.moments import to_datetime


def summary_record(summary: Summary, by: str, skipped: Skipped) -> dict[str, Any]:
    return {
        "by": by,
        "total": _group_record(summary.total),
        "groups": group_records(summary),
        "slowest": [_stream_record(stream) for stream in summary.slowest],
        "skipped_lines": skipped.count,
    }


def group_records(summary: Summary) -> list[dict[str, Any]]:
    return [{"name": group.name or None, **_group_record(group)} for group in summary.groups]


def _group_record(group: Group) -> dict[str, Any]:
    spreads = {
        measure: {
            "count": spread.count,
            **{f"p{level}": spread.percentiles.get(level) for level in model.PERCENTILES},
            "too_few": [f"p{level}" for level in model.PERCENTILES if spread.too_few(level)],
        }
        for measure, spread in group.spreads.items()
    }
    return {
        "streams": group.streams,
        "first": to_datetime(group.first_ns).isoformat(),
        "last": to_datetime(group.last_ns).isoformat(),
        **spreads,
        "mean_wait": group.waits,
        **{name: rate.value for name, rate in group.rates.items()},
        "retried": group.rates["retry_rate"].hits,
        "stalled": group.rates["stall_rate"].hits,
        "stalls": group.stalls,
        "input_tokens": group.input_tokens,
        "output_tokens": group.output_tokens,
        "outcomes": group.outcomes,
        "markers": group.markers,
    }


def _stream_record(stream: Stream) -> dict[str, Any]:
    record = dataclasses.asdict(stream)
    record["start"] = to_datetime(record.pop("start_ns")).isoformat()
    stalls = None if stream.stalls is None else round(stream.stalls)
    return record | {"name": stream.name or None, "stalls": stalls}
