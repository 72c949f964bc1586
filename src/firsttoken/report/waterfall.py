"""One request's spans as the rows of a waterfall, which the terminal and the page both draw."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from firsttoken import semconv
from firsttoken.report import prompt_notes, vocabulary, waterfall_steps
from firsttoken.report.figures import STREAMS, duration, part_name, percent, plural
from firsttoken.report.stalls import locate_stalls
from firsttoken.report.steps import SHORTEST
from firsttoken.report.traces import Event, Span

TURN, STREAM, CALL, SPAN = "turn", "stream", "call", "span"
PART, OUTPUT, STALL, FIRST_WORD = "part", "output", "stall", "first_word"
STEP, UNNAMED = "step", "unnamed"

# A shorter part is left out of the drawing.
_SHORTEST = 0.0005
_MOST_TURNS = 20
_FEWEST_FOLDED = 4
# A span that takes this share of the drawing keeps a row of its own.
_TOO_LONG_TO_FOLD = 0.1
_SERVER_TEXTS = {
    "request_id": semconv.SERVER_REQUEST_ID,
    "region": semconv.SERVER_REGION,
    "upstream": semconv.SERVER_UPSTREAM,
}
_SERVER_TIMES = {
    "processing": semconv.SERVER_PROCESSING_TIME,
    "queue": semconv.SERVER_QUEUE_TIME,
    "load": semconv.SERVER_LOAD_TIME,
    "prefill": semconv.SERVER_PREFILL_TIME,
}
_SERVER_SHARES = {
    "requests": semconv.SERVER_REQUESTS_LEFT,
    "tokens": semconv.SERVER_TOKENS_LEFT,
}


@dataclass(frozen=True)
class Row:
    kind: str
    name: str
    #: Seconds from the waterfall's start.
    start: float
    duration: float
    depth: int = 0
    failed: bool = False
    span_id: str | None = None
    #: For people.
    notes: Sequence[str] = ()
    #: For programs.
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str:
        """The name, for people."""
        return part_name(self.name, STREAMS) if self.kind == PART else self.name


@dataclass(frozen=True)
class Waterfall:
    start_ns: int
    rows: Sequence[Row]

    @property
    def seconds(self) -> float:
        return max(row.start + row.duration for row in self.rows)

    @property
    def first_word(self) -> float | None:
        return next((row.start for row in self.rows if row.kind == FIRST_WORD), None)

    @property
    def folded_rows(self) -> list[Row]:
        """For people: in a run of short spans side by side in the tree, one row for each name."""
        longest = self.seconds * _TOO_LONG_TO_FOLD

        def run_of(pair: tuple[Row, Row | None]) -> int | None:
            row, below = pair
            has_children = below is not None and below.depth > row.depth
            is_minor = row.kind == SPAN and not row.notes and row.duration < longest
            return row.depth if is_minor and not has_children else None

        rows: list[Row] = []
        for depth, pairs in itertools.groupby(
            itertools.zip_longest(self.rows, self.rows[1:]), run_of
        ):
            run = [row for row, _ in pairs]
            rows += run if depth is None else _folded(run)
        return rows


def _folded(run: Sequence[Row]) -> list[Row]:
    by_name = defaultdict(list)
    for row in run:
        by_name[row.name].append(row)
    rows = []
    for name, alike in by_name.items():
        if len(alike) < _FEWEST_FOLDED:
            rows += alike
            continue
        start, end = alike[0].start, max(row.start + row.duration for row in alike)
        times = [row.duration for row in alike]
        in_all, longest = duration(sum(times)), duration(max(times))
        note = f"{len(alike):,} spans, {in_all} in all, the longest {longest}"
        rows.append(
            Row(SPAN, f"{name} x{len(alike)}", start, end - start, alike[0].depth, notes=[note])
        )
    return sorted(rows, key=lambda row: row.start)


def waterfalls(spans: Sequence[Span], only: str | None = None) -> tuple[list[Waterfall], int]:
    """One for each turn of a trace that has several, as a WebSocket's does, and how many it has.

    `only` is the id of the one turn that is wanted.
    """
    turns = [span for span in spans if span.is_turn]
    if len(turns) < 2:
        return [_waterfall(spans)], len(turns)
    wanted = [turn for turn in turns if turn.span_id == only] or turns
    slowest = sorted(wanted, key=lambda turn: -_waited(turn))[:_MOST_TURNS]
    slowest.sort(key=lambda turn: turn.start_ns)
    return [_waterfall([turn, *_during(turn, spans, turns)]) for turn in slowest], len(turns)


def _waited(turn: Span) -> float:
    waits = (semconv.TURN_TIME_TO_FIRST_WORD, semconv.TURN_TIME_TO_LEAVE)
    return turn.number(*waits) or _seconds(turn)


def _during(turn: Span, spans: Sequence[Span], turns: Sequence[Span]) -> Iterator[Span]:
    others = [each for each in turns if each is not turn]
    theirs = {event.text(semconv.SPAN_ID) for each in others for event in _calls(each)}
    parents = {each.span_id for each in others}
    for span in spans:
        is_anothers = span.is_turn or span.span_id in theirs or span.parent_id in parents
        if turn.start_ns <= span.start_ns <= turn.end_ns and not is_anothers:
            yield span


def _calls(span: Span) -> list[Event]:
    return [event for event in span.events if event.name == semconv.EVENT_TURN_CALL]


def _seconds(span: Span) -> float:
    return max(span.end_ns - span.start_ns, 0) / 1e9


def _waterfall(spans: Sequence[Span]) -> Waterfall:
    origin = min(span.start_ns for span in spans)
    ids = {span.span_id for span in spans} - {""}
    # A call that has no span is drawn from its turn's event.
    calls = [
        _as_span(turn, event)
        for turn in spans
        for event in _calls(turn)
        if event.text(semconv.SPAN_ID) not in ids
    ]
    rows: list[Row] = []
    steps: list[Row] = []
    for depth, span in _as_tree(sorted([*spans, *calls], key=lambda span: span.start_ns)):
        start = (span.start_ns - origin) / 1e9
        # A turn's steps go among its children, in order of time.
        while steps and (
            depth < steps[0].depth or (depth == steps[0].depth and steps[0].start <= start)
        ):
            rows.append(steps.pop(0))
        rows += _moved(_rows(span), start, depth)
        if span.is_turn:
            steps += _moved(_step_rows(span), start, depth)
    rows += steps
    # The first word closes the story, so it goes below the calls that led to it.
    return Waterfall(origin, sorted(rows, key=lambda row: row.kind == FIRST_WORD))


def _moved(rows: Iterable[Row], later: float, deeper: int) -> list[Row]:
    return [replace(row, start=row.start + later, depth=row.depth + deeper) for row in rows]


def _as_span(turn: Span, call: Event) -> Span:
    words = (call.text(semconv.GEN_AI_OPERATION_NAME), call.text(semconv.GEN_AI_REQUEST_MODEL))
    end_ns = call.time_ns + round((call.number(semconv.DURATION) or 0) * 1e9)
    name = " ".join(filter(None, words)) or "model call"
    return Span(
        turn.trace_id, "", turn.span_id, name, call.time_ns, end_ns, False, call.attributes, (), ()
    )


def _as_tree(spans: Sequence[Span]) -> Iterator[tuple[int, Span]]:
    """Each with its depth, parents before children. Damaged ids may form a ring."""
    ids = {span.span_id for span in spans} - {""}
    children = defaultdict(list)
    for index, span in enumerate(spans):
        children[span.parent_id if span.parent_id in ids else None].append(index)
    waiting = [(0, index) for index in reversed([*children[None], *range(len(spans))])]
    seen = set()
    while waiting:
        depth, index = waiting.pop()
        if index not in seen:
            seen.add(index)
            yield depth, spans[index]
            waiting += [(depth + 1, each) for each in reversed(children[spans[index].span_id])]


def _rows(span: Span) -> Iterator[Row]:
    """With times from the span's start, and depths below it."""
    kind = CALL if semconv.STREAMED in span.attributes and not span.span_id else SPAN
    error = span.text(semconv.ERROR_TYPE)
    row = Row(kind, span.name, 0, _seconds(span), 0, bool(span.failed), span.span_id or None)
    if span.failed:
        row = replace(row, notes=[f"failed: {error}" if error else "failed"])
    if span.is_turn:
        yield from _turn_rows(span, row)
    elif span.text(semconv.FIRSTTOKEN_OUTCOME) or _first_token(span) is not None:
        yield from _stream_rows(span, row)
    else:
        yield row


def _known(span: Span, keys: Mapping[str, str]) -> dict[str, float]:
    return {name: value for name, key in keys.items() if (value := span.number(key)) is not None}


def _listed(times: Mapping[str, float]) -> str:
    large = {name: seconds for name, seconds in times.items() if seconds >= _SHORTEST}
    return ", ".join(f"{part_name(name)} {duration(seconds)}" for name, seconds in large.items())


def _turn_rows(turn: Span, row: Row) -> Iterator[Row]:
    outcome, parts = turn.text(semconv.TURN_OUTCOME), _known(turn, vocabulary.TURN_PARTS)
    first_word = turn.number(semconv.TURN_TIME_TO_FIRST_WORD)
    left = turn.number(semconv.TURN_TIME_TO_LEAVE)
    if first_word is not None:
        told = f"first word after {duration(first_word)}"
    elif left is not None:
        told = f"the user left after {duration(left)}"
    elif outcome == semconv.OUTCOME_ERROR:
        told = f"no first word: it failed after {duration(row.duration)}"
        told += ", before any model call" * (turn.number(semconv.TURN_CALLS) == 0)
    else:
        told = f"no first word ({part_name(outcome)})"
    reason = turn.text(semconv.TURN_UNSEEN_REASON)
    unnamed = waterfall_steps.unnamed_seconds(turn, waterfall_steps.steps_of(turn))
    details = {"outcome": outcome, "first_word": first_word, "time_to_leave": left, "wait": parts}
    details |= {"unseen_reason": reason or None, "unnamed": unnamed}
    notes = [": ".join(filter(None, (told, _listed(parts)))), *row.notes]
    if reason:
        notes.append(f"not seen to leave: {vocabulary.UNSEEN_REASONS.get(reason, reason)}")
    if unnamed is not None and unnamed >= SHORTEST:
        notes.append(f"{duration(unnamed)} of the program's time is in no step")
    yield replace(row, kind=TURN, notes=notes, details=details)
    if first_word is not None:
        yield Row(FIRST_WORD, "first word", first_word, 0)


def _step_rows(turn: Span) -> list[Row]:
    steps, rows = waterfall_steps.steps_of(turn), []
    for step in steps:
        place = step.place
        facts = (place.source, place.doing, "holds the event loop" * place.holds_up_others)
        note = ", ".join(filter(None, facts))
        row = Row(STEP, place.name, step.start, step.seconds, 1, details=place.record())
        rows.append(replace(row, notes=[note] if note else []))
    for start, end in waterfall_steps.unnamed_stretches(turn, steps):
        rows.append(Row(UNNAMED, "(unnamed)", start, end - start, 1))
    return sorted(rows, key=lambda row: row.start)


def _times(span: Span, *names: str) -> list[float]:
    times = (event.time_ns for event in span.events if event.name in names)
    return sorted((time - span.start_ns) / 1e9 for time in times if time >= span.start_ns)


def _first_token(span: Span) -> float | None:
    if (measured := span.number(semconv.FIRSTTOKEN_TIME_TO_FIRST_TOKEN)) is not None:
        return measured
    if ours := _times(span, *vocabulary.FIRST_TOKEN_EVENTS):
        return ours[0]
    if span.text(semconv.FIRSTTOKEN_OUTCOME):
        return None
    theirs = _times(span, vocabulary.OPENINFERENCE_EVENT)
    return theirs[0] if theirs else span.number(semconv.GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK)


def _items(span: Span, key: str) -> list[str]:
    """Both sources spell a list as JSON."""
    return re.findall(r'[^\[\]",]+', span.text(key))


def _stream_rows(span: Span, row: Row) -> Iterator[Row]:
    ttft, parts = _first_token(span), _known(span, vocabulary.STREAM_PARTS)
    stalls, gap = (
        span.number(semconv.FIRSTTOKEN_STALLS),
        span.number(semconv.FIRSTTOKEN_LONGEST_GAP),
    )
    retries = span.number(semconv.FIRSTTOKEN_RETRIES)
    details = {
        "outcome": span.text(semconv.FIRSTTOKEN_OUTCOME) or None,
        "ttft": ttft,
        "wait": parts,
        "retries": None if retries is None else round(retries),
        "retry_reasons": _items(span, semconv.FIRSTTOKEN_RETRY_REASONS),
        "fallback_from": _items(span, semconv.FIRSTTOKEN_FALLBACK_FROM),
        "stalls": None if stalls is None else round(stalls),
        "longest_gap": gap,
        **prompt_notes.details(span),
        **{name: span.text(key) or None for name, key in _SERVER_TEXTS.items()},
        "server_times": _known(span, _SERVER_TIMES),
    }
    notes = [*row.notes, *_stream_notes(span, details)]
    yield replace(row, kind=STREAM, notes=notes, details=details)
    # An adopted span starts before the call that the parts count from.
    marked = _times(span, *vocabulary.FIRST_TOKEN_EVENTS)
    at = max(marked[0] - ttft, 0) if marked and ttft is not None else 0.0
    for name, seconds in (parts or {"until first token": ttft or 0}).items():
        if seconds >= _SHORTEST:
            yield Row(PART, name, at, seconds, 1)
        at += seconds
    if ttft is None:
        return
    first = marked[0] if marked else ttft
    answer = first + max((span.number(semconv.FIRSTTOKEN_TIME_TO_FIRST_ANSWER) or 0) - ttft, 0)
    for name, start, end in (("reasoning", first, answer), ("output", answer, row.duration)):
        if end - start >= _SHORTEST:
            yield Row(OUTPUT, name, start, end - start, 1)
    chunks = _times(span, *vocabulary.CHUNK_EVENTS)
    for start, end in locate_stalls(first, chunks, row.duration, stalls, gap):
        yield Row(STALL, "stall", start, end - start, 1)


def _stream_notes(span: Span, details: Mapping[str, Any]) -> Iterator[str]:
    ttft, outcome = details["ttft"], details["outcome"]
    prompt = span.number(*vocabulary.INPUT_TOKENS)
    facts = [
        "no first token" if ttft is None else f"first token after {duration(ttft)}",
        outcome if outcome != semconv.OUTCOME_COMPLETE else "",
        plural(round(prompt), "input token") if prompt else "",
        "" if details["cached_share"] is None else f"{percent(details['cached_share'])} cached",
        "from the SDK's cache" * (span.text(semconv.FIRSTTOKEN_CACHE_HIT) == "true"),
        "came in one burst" * (span.text(semconv.FIRSTTOKEN_BUFFERED) == "true"),
    ]
    yield ", ".join(filter(None, facts))
    yield from prompt_notes.notes(details["prompt"])
    if reasons := details["retry_reasons"]:
        yield f"{plural(len(reasons), 'failed attempt')}: {', '.join(reasons)}"
    elif details["retries"]:
        yield plural(details["retries"], "failed attempt")
    if models := details["fallback_from"]:
        yield f"fell back from {', '.join(models)}"
    if stalls := details["stalls"]:
        yield f"{plural(stalls, 'stall')}, the longest {duration(details['longest_gap'])}"
    if named := [f"{part_name(name)} {details[name]}" for name in _SERVER_TEXTS if details[name]]:
        yield ", ".join(named)
    if times := _listed(details["server_times"]):
        yield f"by the provider's account: {times}"
    if shares := _known(span, _SERVER_SHARES):
        left = ", ".join(f"{percent(share)} of {name}" for name, share in shares.items())
        yield f"rate limit left: {left}"
