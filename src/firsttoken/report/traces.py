"""Finds the spans of one request, in either source."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from firsttoken import semconv
from firsttoken.report import vocabulary
from firsttoken.report.errors import ReportError
from firsttoken.report.model import Skipped

MOST_SPANS = 10_000
_MOST_NAMED = 3


class _Attributes:
    #: Each value is text, as ClickHouse has it.
    attributes: Mapping[str, str]

    def text(self, *keys: str) -> str:
        return next(filter(None, map(self.attributes.get, keys)), "")

    def number(self, *keys: str) -> float | None:
        try:
            value = float(self.text(*keys))
        except ValueError:
            return None
        return value if 0 <= value < vocabulary.ABSURD else None


@dataclass(frozen=True)
class Event(_Attributes):
    name: str
    time_ns: int
    attributes: Mapping[str, str]


@dataclass(frozen=True)
class Span(_Attributes):
    trace_id: str
    span_id: str
    parent_id: str
    name: str
    start_ns: int
    end_ns: int
    failed: bool
    attributes: Mapping[str, str]
    events: Sequence[Event]
    #: The traces that a turn links to.
    linked: Sequence[str]

    @property
    def is_turn(self) -> bool:
        return semconv.TURN_OUTCOME in self.attributes


class Traces(Protocol):
    label: str
    skipped: Skipped

    def spans(self, prefixes: Sequence[str]) -> list[Span]:
        """Of the traces whose ids start so, and the turns that link to them.

        It stops at one more than `MOST_SPANS`.
        """


def parse_id(text: str) -> str:
    prefix = text.strip().lower().removeprefix("0x")
    if not re.fullmatch("[0-9a-f]{1,32}", prefix):
        raise ReportError(
            f"{text[:80]!r} is not a trace id: give its 32 hex digits, or the first few."
        )
    return prefix


def find_trace(source: Traces, prefix: str) -> tuple[str, list[Span]]:
    """The whole id, and the spans in order of start. A turn may link several traces together."""
    # Jaeger and Tempo show an id without its leading zeros.
    prefixes = (prefix, prefix.zfill(32)) if 16 <= len(prefix) < 32 else (prefix,)
    spans = source.spans(prefixes)
    ids = sorted({span.trace_id for span in spans if span.trace_id.startswith(prefixes)})
    if not ids:
        raise ReportError(
            f"no trace in {source.label} has an id that starts with {prefix}. "
            "`firsttoken report` gives ids, and --slowest needs none."
        )
    if len(ids) > 1:
        some = ", ".join(ids[:_MOST_NAMED]) + ", ..." * (len(ids) > _MOST_NAMED)
        raise ReportError(f"several traces start with {prefix} ({some}). Give more of the id.")
    related = {each for span in spans for each in (span.trace_id, *span.linked)} - {*ids}
    if more := sorted(each for each in related if len(each) == 32):
        spans += source.spans(more)
    if len(spans) > MOST_SPANS:
        raise ReportError(
            f"the trace {ids[0]} has over {MOST_SPANS:,} spans. Narrow it with --since, --until."
        )
    once = {(each.trace_id, each.span_id, each.start_ns): each for each in spans}
    return ids[0], sorted(once.values(), key=lambda s: (s.start_ns, -s.end_ns, s.span_id))
