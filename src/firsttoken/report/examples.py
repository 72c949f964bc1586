"""The waterfalls of the requests that findings give as examples."""

import collections
from collections.abc import Collection, Sequence

from firsttoken import semconv
from firsttoken.report import waterfall
from firsttoken.report.traces import MOST_SPANS, Span, Traces
from firsttoken.report.waterfall import Waterfall

#: The id of a trace, and that of a turn or a stream in it.
Example = tuple[str, str]
_MOST_SEARCHES = 3


def waterfalls(source: Traces, examples: Collection[Example]) -> dict[Example, Waterfall]:
    """All are looked for together, since each search reads the whole source."""
    spans = _spans_of(source, {trace for trace, _ in examples})
    linked = {each for span in spans for each in (span.trace_id, *span.linked)}
    spans += _spans_of(source, linked - {trace for trace, _ in examples})
    once = {(each.trace_id, each.span_id, each.start_ns): each for each in spans}
    spans = sorted(once.values(), key=lambda s: (s.start_ns, -s.end_ns, s.span_id))
    return {each: drawn for each in examples if (drawn := _waterfall(each, spans))}


def _spans_of(source: Traces, traces: set[str]) -> list[Span]:
    """Less the traces that are too large to draw."""
    wanted = {each for each in traces if len(each) == 32}
    for _ in range(_MOST_SEARCHES):
        if len(spans := source.spans(sorted(wanted)) if wanted else []) <= MOST_SPANS:
            return spans
        sizes = collections.Counter(span.trace_id for span in spans)
        wanted.remove(max(sorted(wanted), key=sizes.__getitem__))
    return []


def _waterfall(example: Example, spans: Sequence[Span]) -> Waterfall | None:
    trace_id, span_id = example
    if not (found := [span for span in spans if (span.trace_id, span.span_id) == example]):
        return None
    near = (span for span in spans if trace_id in (span.trace_id, *span.linked))
    related = {each for span in near for each in (span.trace_id, *span.linked)}
    request = [span for span in spans if span.trace_id in related]
    # A socket's trace has many turns, of which the one that is or made the example is drawn.
    turns = (
        span.span_id
        for span in request
        if span.is_turn
        and (
            span.span_id in (span_id, found[0].parent_id)
            or any(event.text(semconv.SPAN_ID) == span_id for event in span.events)
        )
    )
    drawn, _ = waterfall.waterfalls(request, next(turns, None))
    holding = (each for each in drawn if any(row.span_id == span_id for row in each.rows))
    return next(holding, None)
