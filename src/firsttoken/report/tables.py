"""A summary as tables and notes for people. The terminal and the page both show these."""

from collections.abc import Callable, Collection, Iterator, Mapping

from firsttoken import semconv
from firsttoken.report import model, prompt_sizes, turn_tables, vocabulary
from firsttoken.report.figures import (
    ABSENT,
    STREAMS,
    Figure,
    duration,
    group_name,
    part_name,
    plural,
)
from firsttoken.report.grids import (
    FLAG,
    MOST_GROUPS,
    SHOWN_PERCENTILES,
    Table,
    figure_cell,
    group_table,
    percentile_cells,
    rate_cell,
    shown_groups,
)
from firsttoken.report.model import AnyGroup, Group, Summary
from firsttoken.report.moments import to_datetime

WAIT_TITLE = "Time to first token"
_CACHED = Figure(model.CACHED_SHARE)
_MARKERS = {
    vocabulary.OURS: "firsttoken's event",
    vocabulary.OPENINFERENCE: "OpenInference's event",
    vocabulary.ATTRIBUTE: semconv.GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK,
}

Column = Callable[[Group], str]


def headline(summary: Summary) -> str:
    totals: list[AnyGroup] = [summary.total] if summary.groups else []
    counts = plural(summary.total.streams, "stream")
    if summary.turns:
        totals.append(summary.turns.total)
        counts = f"{plural(summary.turns.total.turns, 'turn')} and {counts}"
    first = to_datetime(min(total.first_ns for total in totals))
    last = to_datetime(max(total.last_ns for total in totals))
    until = f"{last:%H:%M:%S}" if first.date() == last.date() else f"{last:%Y-%m-%d %H:%M:%S}"
    return f"{counts}, {first:%Y-%m-%d %H:%M:%S} to {until} UTC"


def tables(
    summary: Summary, by: str, causes: Collection[str] = (), *, slowest: bool = False
) -> Iterator[Table]:
    """A table matters if it bears on one of these causes of streams' waits, or shows trouble."""
    if summary.turns:
        yield from turn_tables.tables(summary.turns, slowest=slowest)
    groups, total = shown_groups(summary.groups, summary.total), summary.total

    def table(title: str, columns: Mapping[str, Column], matters: object) -> Iterator[Table]:
        return group_table(title, by, groups, columns, matters=bool(matters))

    yield from table(
        WAIT_TITLE,
        {
            "streams": lambda group: f"{group.streams:,}",
            **percentile_cells(model.TTFT),
            "no token": rate_cell("no_first_token_rate"),
            **({} if _CACHED.of(total) is None else {"cached ": figure_cell(_CACHED)}),
        },
        True,
    )
    yield from table(
        "Time to first answer, after any reasoning", percentile_cells(model.ANSWER), False
    )
    yield from prompt_sizes.tables(summary.prompt_sizes, by, causes)
    has_cause = any(cause != "buffered" for cause in causes)
    parts = {part_name(part, STREAMS): _part(part) for part in vocabulary.STREAM_PARTS}
    yield from table("The parts of the wait for the first token, on average", parts, has_cause)
    yield from table(
        "Before and after the response's headers, on average",
        {
            "until headers": _wait("headers"),
            "then until token": _wait("first_token"),
            part_name("program", STREAMS): _wait("program"),
            "retried": rate_cell("retry_rate"),
        },
        has_cause and not total.with_parts,
    )
    yield from table(
        "Flow",
        {
            "tokens/s p50 ": figure_cell(Figure(model.PACE, 50)),
            "p5 ": figure_cell(Figure(model.PACE, 5)),
            "longest gap p95 ": figure_cell(Figure(model.LONGEST_GAP, 95)),
            "stalled": rate_cell("stall_rate"),
        },
        total.stalls,
    )
    if total.input_tokens is not None or total.output_tokens is not None:
        tokens = {
            "input": _total(lambda group: group.input_tokens),
            "no input count": _total(lambda group: group.uncounted["input_tokens"]),
            "output": _total(lambda group: group.output_tokens),
            "no output count": _total(lambda group: group.uncounted["output_tokens"]),
        }
        left = summary.turns and summary.turns.total.hang_ups.turns
        title = "Tokens, and the streams that told no count and so are not in the totals"
        yield from table(title, tokens, left and any(total.uncounted.values()))
    seen = {outcome: _outcome(outcome) for outcome, count in total.outcomes.items() if count}
    yield from table("Outcomes", seen, total.rates["error_rate"].hits)
    if summary.slowest:
        rows = [
            [group_name(stream.name), duration(stream.ttft), stream.outcome, stream.trace_id]
            for stream in summary.slowest
        ]
        header = [by, "first token", "outcome", "trace id"]
        yield Table("Slowest streams", [header, *rows], [1], slowest)


def _part(part: str) -> Column:
    return lambda group: duration(group.parts[part])


def _wait(part: str) -> Column:
    return lambda group: duration(group.waits[part])


def _total(count: Callable[[Group], int | None]) -> Column:
    return lambda group: ABSENT if count(group) is None else f"{count(group):,}"


def _outcome(outcome: str) -> Column:
    return lambda group: f"{group.outcomes[outcome]:,}"


def notes(summary: Summary) -> Iterator[str]:
    shown = [summary.total, *summary.groups[:MOST_GROUPS]]
    flagged = [Figure(measure, 99) for measure in (model.TTFT, model.ANSWER)]
    flagged += [Figure(model.PACE, 5), Figure(model.LONGEST_GAP, 95)]
    turns = summary.turns
    turn_groups = shown_groups(turns.groups, turns.total) if turns else []
    few = {
        "turns": any(map(Figure(model.FIRST_WORD, 99).too_few, turn_groups)),
        "streams": any(figure.too_few(group) for figure in flagged for group in shown),
    }
    if what := " or ".join(noun for noun in few if few[noun]):
        needs = ", ".join(f"p{level} {model.streams_needed(level)}" for level in SHOWN_PERCENTILES)
        yield f"{FLAG} Rests on too few {what}. Needed: {needs}."
    if turns:
        yield from turn_tables.notes(turns)
    if (hidden := len(summary.groups) - MOST_GROUPS) > 0:
        yield f"Not shown: {plural(hidden, 'smaller group')}, which --json and --csv have."
    yield from marker_notes(summary.total)
    yield from cache_notes(summary)


def cache_notes(summary: Summary) -> Iterator[str]:
    if summary.cache_hits:
        yield f"Left out: {plural(summary.cache_hits, 'stream')} that an SDK's own cache answered."


def marker_notes(total: Group) -> Iterator[str]:
    markers = total.markers
    if counts := [
        f"{markers[key]:,} by {label}" for key, label in _MARKERS.items() if markers[key]
    ]:
        yield f"First tokens timed: {', '.join(counts)}."
    if markers[vocabulary.OPENINFERENCE] or markers[vocabulary.ATTRIBUTE]:
        yield "Other tools' markers may time an empty chunk, and so read early."
    if count := markers[vocabulary.NO_FIRST_TOKEN]:
        yield (f"{plural(count, 'stream')} ended with no first token: not in the percentiles.")
    if count := markers[vocabulary.UNTIMED]:
        yield f"{plural(count, 'stream')} had no usable marker, so the first token is unknown."
