"""The table that `run` and `demo` end with: a row for each of their last turns and streams."""

import json
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from firsttoken import semconv
from firsttoken.cli.terminal import columns, printable, table, width
from firsttoken.report import steps, vocabulary
from firsttoken.report.figures import ABSENT, duration, largest_parts
from firsttoken.report.vocabulary import TURN_PARTS

# Of turns and streams together, so that the figures and the findings fit on the screen too.
_MOST_ROWS = 10
# A program's first calls are shown whatever follows, since they pay for its start.
_FIRST_ROWS = 3
_MOST_NAME_CHARACTERS = 40
_HEADER = ("model", "first token", "chunks", "tokens", "outcome")
_TURN_HEADER = ("route", "first word", "first token", "outcome", "largest parts", "largest step")
_GAP = ("...", "", "", "", "")
_CACHE_HIT = "cache hit"
_END_EVENTS = (semconv.EVENT_STREAM_COMPLETE, semconv.PLAIN_EVENT_STREAM_COMPLETE)
_FIRST_EVENTS = (semconv.EVENT_FIRST_TOKEN, semconv.PLAIN_EVENT_FIRST_TOKEN)

Row = tuple[str, ...]


def describe_streams(path: Path, offset: int, shown_as: Path | None = None) -> str:
    """The turns and streams that were appended to `path` from byte `offset` on."""
    turns: deque[Row] = deque(maxlen=_MOST_ROWS)
    rows: deque[Row] = deque(maxlen=_MOST_ROWS)
    first_rows: list[Row] = []
    turn_count = row_count = cache_hits = damaged = 0
    with path.open("rb") as file:
        file.seek(offset)
        for line in filter(bytes.strip, file):
            try:
                found_turns, found = _rows(line)
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                damaged += 1
            else:
                turns.extend(found_turns)
                rows.extend(found)
                first_rows += found[: _FIRST_ROWS - len(first_rows)]
                turn_count += len(found_turns)
                row_count += len(found)
                cache_hits += sum(row[1] == _CACHE_HIT for row in found)
    while len(turns) + len(rows) > _MOST_ROWS:
        max(rows, turns, key=len).popleft()
    if len(rows) < row_count:
        rows = deque([*first_rows, _GAP, *[*rows][_FIRST_ROWS:]])
    name = printable(str(shown_as or path))
    lines = [_turn_table([*turns]), ""] if turns else []
    lines += [table([_HEADER, *rows], right_aligned=(1, 2, 3), names=[0]), ""] if rows else []
    if any(row[3].startswith("~") for row in rows):
        lines.append("~ is an estimate: the provider sent no token count.")
    if damaged:
        lines.append(f"Skipped {damaged} damaged line(s) of {name}.")
    if not row_count and not turn_count:
        lines.append("No streams were seen. Only calls that stream are traced.")
    else:
        counts = {"turn": turn_count, "stream": row_count - cache_hits, _CACHE_HIT: cache_hits}
        added = " and ".join(f"{n} {noun}{'s' * (n > 1)}" for noun, n in counts.items() if n)
        some = " Only some of them are listed here." * (row_count + turn_count > _MOST_ROWS)
        lines.append(f"{added} added to {name}.{some}")
    return "\n".join(lines)


def _turn_table(turns: list[Row]) -> str:
    has_steps = any(row[-1] != ABSENT for row in turns)
    rows = [row if has_steps else row[:-1] for row in (_TURN_HEADER, *turns)]
    reasons = [
        f"{_unseen(reason)}: {words}."
        for reason, words in vocabulary.UNSEEN_REASONS.items()
        if any(_unseen(reason) in row for row in turns)
    ]
    times = [1, 2]
    if max(map(width, table(rows).splitlines())) > columns():
        # The streams below show the first token too, and the name of a step is worth more.
        rows, times = [row[:2] + row[3:] for row in rows], [1]
    names = [0, len(rows[0]) - 1] if has_steps else [0]
    return "\n".join([table(rows, times, names), *reasons])


def _unseen(reason: object) -> str:
    return f"{semconv.TURN_UNSEEN} ({_name(reason)})"


def _rows(line: bytes) -> tuple[list[Row], list[Row]]:
    """Those of turns, and those of streams."""
    turns, streams = [], []
    for span in _spans(line):
        attributes = _attributes(span)
        if semconv.TURN_OUTCOME in attributes:
            turns.append(_turn_row(span, attributes))
        elif row := _row(span, attributes):
            streams.append(row)
    return turns, streams


def _spans(line: bytes) -> Iterator[dict[str, Any]]:
    for resource in json.loads(line)["resourceSpans"]:
        for scope in resource["scopeSpans"]:
            yield from scope["spans"]


def _attributes(holder: dict[str, Any]) -> dict[str, Any]:
    pairs = holder.get("attributes", ())
    return {pair["key"]: next(iter(pair["value"].values()), None) for pair in pairs}


def _name(value: object) -> str:
    name = str(value)
    return name if len(name) <= _MOST_NAME_CHARACTERS else name[: _MOST_NAME_CHARACTERS - 3] + "..."


def _turn_row(span: dict[str, Any], attributes: dict[str, Any]) -> Row:
    def seconds(key: str) -> float | None:
        return None if attributes.get(key) is None else float(attributes[key])

    outcome = str(attributes[semconv.TURN_OUTCOME])
    if outcome == semconv.TURN_LEFT:
        if (waited := seconds(semconv.TURN_TIME_TO_LEAVE)) is None:
            waited = (int(span["endTimeUnixNano"]) - int(span["startTimeUnixNano"])) / 1e9
        outcome += f" after {duration(waited)}"
    elif reason := attributes.get(semconv.TURN_UNSEEN_REASON):
        outcome = _unseen(reason)
    elif outcome == semconv.OUTCOME_ERROR and seconds(semconv.TURN_CALLS) == 0:
        outcome += " before any model call"
    parts = {part: seconds(key) for part, key in TURN_PARTS.items()}
    step = _largest_step(span)
    return (
        _name(attributes.get(semconv.HTTP_ROUTE, "-")),
        duration(seconds(semconv.TURN_TIME_TO_FIRST_WORD)),
        duration(seconds(semconv.TURN_WAIT_FIRST_TOKEN)),
        outcome,
        # With a step too, a second part would make the row wider than a screen.
        largest_parts(parts, most=2 if step == ABSENT else 1),
        step,
    )


def _largest_step(span: dict[str, Any]) -> str:
    events = (each for each in span.get("events", ()) if each["name"] == semconv.EVENT_TURN_STEP)
    texts = ({key: str(value) for key, value in _attributes(each).items()} for each in events)
    largest = steps.largest_function(filter(None, (steps.step_of(0, each) for each in texts)))
    return f"{_name(largest[0])} {duration(largest[1])}" if largest else ABSENT


def _row(span: dict[str, Any], attributes: dict[str, Any]) -> Row | None:
    def event(names: tuple[str, ...]) -> dict[str, Any]:
        return next((_attributes(e) for e in span.get("events", ()) if e["name"] in names), {})

    if not (end := event(_END_EVENTS)):
        return None
    # The event counts from the span's start, which on an adopted span is not the call's.
    measured = attributes.get(semconv.FIRSTTOKEN_TIME_TO_FIRST_TOKEN)
    ttfb_ms = event(_FIRST_EVENTS).get(semconv.TTFB_MS) if measured is None else measured * 1000
    first_token = "-" if ttfb_ms is None else f"{ttfb_ms:.0f} ms"
    return (
        _name(attributes.get(semconv.GEN_AI_REQUEST_MODEL, "-")),
        _CACHE_HIT if attributes.get(semconv.FIRSTTOKEN_CACHE_HIT) is True else first_token,
        str(end.get(semconv.TOTAL_CHUNKS, "-")),
        "~" * bool(end.get(semconv.TOKENS_ESTIMATED)) + str(end.get(semconv.TOTAL_TOKENS, "-")),
        str(end.get(semconv.OUTCOME, "-")),
    )
