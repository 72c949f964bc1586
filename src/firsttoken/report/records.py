"""A summary as lists and dictionaries. Durations are seconds, and rates run from 0 to 1."""

import dataclasses
from typing import Any

from firsttoken.report import prompt_sizes
from firsttoken.report.model import (
    AnyGroup,
    Group,
    Skipped,
    Stream,
    Summary,
    Turn,
    TurnGroup,
    TurnSummary,
)
from firsttoken.report.moments import to_datetime
from firsttoken.report.selection import values_of


def summary_record(summary: Summary, by: str, skipped: Skipped) -> dict[str, Any]:
    return {
        "by": by,
        "total": _group_record(summary.total),
        "groups": group_records(summary, by),
        "slowest": [_stream_record(stream) for stream in summary.slowest],
        "prompt_sizes": list(map(prompt_sizes.record, summary.prompt_sizes)),
        "skipped_lines": skipped.count,
        "cache_hits": summary.cache_hits,
        "turns": _turns_record(summary.turns) if summary.turns else None,
    }


def group_records(summary: Summary, by: str) -> list[dict[str, Any]]:
    return [_named(group, by) | _group_record(group) for group in summary.groups]


def _named(group: AnyGroup, by: str) -> dict[str, Any]:
    each = {"values": values_of(group.name or "", by)} if "," in by else {}
    return {"name": group.name or None, **each}


def _group_record(group: Group) -> dict[str, Any]:
    return {
        "streams": group.streams,
        "first": to_datetime(group.first_ns).isoformat() if group.streams else None,
        "last": to_datetime(group.last_ns).isoformat() if group.streams else None,
        **_spreads(group),
        "mean_wait": group.waits,
        **{name: rate.value for name, rate in group.rates.items()},
        "retried": group.rates["retry_rate"].hits,
        "stalled": group.rates["stall_rate"].hits,
        "stalls": group.stalls,
        "input_tokens": group.input_tokens,
        "output_tokens": group.output_tokens,
        "outcomes": group.outcomes,
        "markers": group.markers,
        "with_parts": group.with_parts,
        "mean_parts": group.parts,
        "streams_without": group.uncounted,
    }


def _stream_record(stream: Stream) -> dict[str, Any]:
    record = dataclasses.asdict(stream)
    record["start"] = to_datetime(record.pop("start_ns")).isoformat()
    del record["call_offset"]
    stalls = None if stream.stalls is None else round(stream.stalls)
    return record | {"name": stream.name or None, "stalls": stalls}


def _spreads(group: AnyGroup) -> dict[str, Any]:
    return {measure: spread.record() for measure, spread in group.spreads.items()}


def _turns_record(turns: TurnSummary) -> dict[str, Any]:
    return {
        "by": turns.by,
        "total": _turn_group_record(turns.total),
        "groups": [_named(g, turns.by) | _turn_group_record(g) for g in turns.groups],
        "slowest": [_turn_record(turn) for turn in turns.slowest],
    }


def _turn_group_record(group: TurnGroup) -> dict[str, Any]:
    return {
        "turns": group.turns,
        "first": to_datetime(group.first_ns).isoformat(),
        "last": to_datetime(group.last_ns).isoformat(),
        **_spreads(group),
        "mean_wait": group.waits,
        "mean_wait_unseen": group.unseen_waits,
        **{name: rate.value for name, rate in group.rates.items()},
        "outcomes": group.outcomes,
        "unseen_reasons": group.unseen_reasons,
        "hang_ups": dataclasses.asdict(group.hang_ups),
    }


def _turn_record(turn: Turn) -> dict[str, Any]:
    return {
        "trace_id": turn.trace_id,
        "span_id": turn.span_id,
        "name": turn.name or None,
        "start": to_datetime(turn.start_ns).isoformat(),
        "model": turn.model or None,
        "first_word": turn.first_word,
        "wait": turn.waits,
    }
