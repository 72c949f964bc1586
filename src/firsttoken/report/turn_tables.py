"""The users' wait as tables and notes for people."""

from collections.abc import Callable, Iterator, Mapping

from firsttoken import semconv
from firsttoken.report import model, vocabulary
from firsttoken.report.figures import duration, group_name, largest_parts, part_name, plural
from firsttoken.report.grids import (
    MOST_GROUPS,
    Table,
    group_table,
    percentile_cells,
    rate_cell,
    shown_groups,
)
from firsttoken.report.model import TurnGroup, TurnSummary

WAIT_TITLE = "The users' wait for the first word"
PART_TITLES = (
    "Where the users' wait went, on average",
    "Where it went until the first text, in turns whose first word was not seen",
)

Waits = Callable[[TurnGroup], Mapping[str, float | None]]


def tables(turns: TurnSummary, *, slowest: bool = False) -> Iterator[Table]:
    groups, total = shown_groups(turns.groups, turns.total), turns.total
    yield from group_table(
        WAIT_TITLE,
        turns.by,
        groups,
        {
            "turns": lambda group: f"{group.turns:,}",
            **percentile_cells(model.FIRST_WORD),
            "left": rate_cell(model.LEFT_RATE),
            "failed": rate_cell(model.TURN_ERROR_RATE),
        },
    )
    means: list[Waits] = [lambda group: group.waits, lambda group: group.unseen_waits]
    for title, waits in zip(PART_TITLES, means, strict=True):
        columns = {part_name(part): _part(waits, part) for part in waits(total)}
        yield from group_table(title, turns.by, groups, columns)
    if total.hang_ups.turns:
        yield from group_table(
            "Users who hung up while a model ran, and how long the models ran on",
            turns.by,
            groups,
            {
                "hung up": lambda group: f"{group.hang_ups.turns:,}",
                "in mid-answer": lambda group: f"{group.hang_ups.mid_answer:,}",
                "ran on for": lambda group: f"{group.hang_ups.ran_on:,}",
                "in all": lambda group: duration(group.hang_ups.seconds),
                "longest": lambda group: duration(group.hang_ups.longest),
            },
        )
    if turns.slowest:
        rows = [
            [
                group_name(turn.name),
                duration(turn.first_word),
                largest_parts(turn.waits, most=1),
                turn.trace_id,
            ]
            for turn in turns.slowest
        ]
        yield Table(
            "Slowest turns", [[turns.by, "first word", "mostly", "trace id"], *rows], [1], slowest
        )


def _part(waits: Waits, part: str) -> Callable[[TurnGroup], str]:
    return lambda group: duration(waits(group)[part])


def notes(turns: TurnSummary) -> Iterator[str]:
    total = turns.total
    outcomes = total.outcomes
    if (hidden := len(turns.groups) - MOST_GROUPS) > 0:
        yield f"Not shown: {plural(hidden, 'smaller group')} of turns, which --json has."
    if without := total.turns - total.spreads[model.FIRST_WORD].count:
        reasons = {
            "left": outcomes[semconv.TURN_LEFT],
            "failed": outcomes[semconv.OUTCOME_ERROR],
            "whose text was not seen to leave": outcomes[semconv.TURN_UNSEEN],
            "with no text": outcomes[semconv.TURN_NO_TEXT],
        }
        reasons[vocabulary.UNKNOWN] = without - sum(reasons.values())
        counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
        yield f"{plural(without, 'turn')} had no first word: not in the percentiles ({counts})."
    if (patience := total.spreads[model.TIME_TO_LEAVE].percentiles.get(50)) is not None:
        yield f"Users who left had waited a median of {duration(patience)}."
    if untimed := total.hang_ups.untimed:
        yield f"How long the models ran on is not known for {plural(untimed, 'hang-up')}."
    for reason, count in total.unseen_reasons.items():
        if count:
            why = vocabulary.UNSEEN_REASONS[reason]
            yield f"Not seen to leave in {plural(count, 'turn')}: {why}."
    if outcomes[semconv.TURN_UNSEEN]:
        yield "Where text is not seen to leave, call firsttoken.record_first_word() as it does."
