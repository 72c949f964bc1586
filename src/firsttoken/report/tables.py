"""A summary as tables and notes for people. The terminal and the page both show these."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

from firsttoken import semconv
from firsttoken.report import model, vocabulary
from firsttoken.report.figures import ABSENT, Figure, duration, group_name, percent, plural
from firsttoken.report.model import Group, Rate, Summary
from firsttoken.report.moments import to_datetime

FLAG = "*"
_MOST_GROUPS = 30
_SHOWN = (50, 95, 99)
_MARKERS = {
    vocabulary.OURS: "firsttoken's event",
    vocabulary.OPENINFERENCE: "OpenInference's event",
    vocabulary.ATTRIBUTE: semconv.GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK,
}

Column = Callable[[Group], str]


@dataclass(frozen=True)
class Table:
    """The first row is the header, and the first column holds names that users chose."""

    title: str
    rows: list[list[str]]
    numeric: Collection[int]


def headline(summary: Summary) -> str:
    total = summary.total
    first, last = to_datetime(total.first_ns), to_datetime(total.last_ns)
    until = f"{last:%H:%M:%S}" if first.date() == last.date() else f"{last:%Y-%m-%d %H:%M:%S}"
    return f"{plural(total.streams, 'stream')}, {first:%Y-%m-%d %H:%M:%S} to {until} UTC"


def tables(summary: Summary, by: str) -> Iterator[Table]:
    groups = summary.groups[:_MOST_GROUPS] + [summary.total] * (len(summary.groups) > 1)

    def table(title: str, columns: Mapping[str, Column]) -> Iterator[Table]:
        rows = [[group_name(g.name), *(cell(g) for cell in columns.values())] for g in groups]
        if any(cell.strip() != ABSENT for row in rows for cell in row[1:]):
            yield Table(title, [[by, *columns], *rows], range(1, len(columns) + 1))

    def percentiles(measure: str) -> dict[str, Column]:
        return {f"p{level} ": _figure(Figure(measure, level)) for level in _SHOWN}

    yield from table(
        "Time to first token",
        {
            "streams": lambda group: f"{group.streams:,}",
            **percentiles(model.TTFT),
            "no token": _rate("no_first_token_rate"),
        },
    )
    yield from table("Time to first answer, after any reasoning", percentiles(model.ANSWER))
    yield from table(
        "Where the wait for the first token went, on average",
        {
            "until headers": _wait("headers"),
            "then until token": _wait("first_token"),
            "program": _wait("program"),
            "retried": _rate("retry_rate"),
        },
    )
    yield from table(
        "Flow",
        {
            "tokens/s p50 ": _figure(Figure(model.PACE, 50)),
            "p5 ": _figure(Figure(model.PACE, 5)),
            "longest gap p95 ": _figure(Figure(model.LONGEST_GAP, 95)),
            "stalled": _rate("stall_rate"),
        },
    )
    seen = [outcome for outcome, count in summary.total.outcomes.items() if count]
    yield from table("Outcomes", {outcome: _outcome(outcome) for outcome in seen})
    if summary.slowest:
        rows = [
            [group_name(stream.name), duration(stream.ttft), stream.outcome, stream.trace_id]
            for stream in summary.slowest
        ]
        yield Table("Slowest streams", [[by, "first token", "outcome", "trace id"], *rows], [1])


def _figure(figure: Figure) -> Column:
    return lambda group: figure.write(figure.of(group)) + (FLAG if figure.too_few(group) else " ")


def _wait(part: str) -> Column:
    return lambda group: duration(group.waits[part])


def _outcome(outcome: str) -> Column:
    return lambda group: f"{group.outcomes[outcome]:,}"


def _rate(name: str) -> Column:
    def write(rate: Rate) -> str:
        if rate.value is None:
            return ABSENT
        return f"{rate.hits:,} ({percent(rate.value)})" if rate.hits else "0"

    return lambda group: write(group.rates[name])


def notes(summary: Summary) -> Iterator[str]:
    shown = [summary.total, *summary.groups[:_MOST_GROUPS]]
    flagged = [Figure(measure, 99) for measure in (model.TTFT, model.ANSWER)]
    flagged += [Figure(model.PACE, 5), Figure(model.LONGEST_GAP, 95)]
    if any(figure.too_few(group) for figure in flagged for group in shown):
        needs = ", ".join(f"p{level} {model.streams_needed(level)}" for level in _SHOWN)
        yield f"{FLAG} Rests on too few streams. Needed: {needs}."
    if (hidden := len(summary.groups) - _MOST_GROUPS) > 0:
        yield f"Not shown: {plural(hidden, 'smaller group')}, which --json and --csv have."
    yield from marker_notes(summary.total)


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
