"""The table that `run` and `demo` end with: a row for each stream in a part of the trace file."""

import json
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from firsttoken import semconv
from firsttoken.cli.terminal import printable, table

_MOST_ROWS = 50
_MOST_MODEL_CHARACTERS = 40
_HEADER = ("model", "first token", "chunks", "tokens", "outcome")
_END_EVENTS = (semconv.EVENT_STREAM_COMPLETE, semconv.PLAIN_EVENT_STREAM_COMPLETE)
_FIRST_EVENTS = (semconv.EVENT_FIRST_TOKEN, semconv.PLAIN_EVENT_FIRST_TOKEN)


def describe_streams(path: Path, offset: int) -> str:
    """The streams that were appended to `path` from byte `offset` on."""
    rows: deque[tuple[str, ...]] = deque(maxlen=_MOST_ROWS)
    streams = damaged = 0
    with path.open("rb") as file:
        file.seek(offset)
        for line in filter(bytes.strip, file):
            try:
                found = [row for span in _spans(line) if (row := _row(span))]
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                damaged += 1
            else:
                rows.extend(found)
                streams += len(found)
    name = printable(str(path))
    lines = [table([_HEADER, *rows], right_aligned=(1, 2, 3)), ""] if rows else []
    if any(row[3].startswith("~") for row in rows):
        lines.append("~ is an estimate: the provider sent no token count.")
    if damaged:
        lines.append(f"Skipped {damaged} damaged line(s) of {name}.")
    if not streams:
        lines.append("No streams were seen. Only calls that stream are traced.")
    else:
        shown = f" (the last {len(rows)} are shown)" if streams > len(rows) else ""
        lines.append(f"{streams} stream{'s' * (streams > 1)} added to {name}{shown}.")
    return "\n".join(lines)


def _spans(line: bytes) -> Iterator[dict[str, Any]]:
    for resource in json.loads(line)["resourceSpans"]:
        for scope in resource["scopeSpans"]:
            yield from scope["spans"]


def _attributes(holder: dict[str, Any]) -> dict[str, Any]:
    pairs = holder.get("attributes", ())
    return {pair["key"]: next(iter(pair["value"].values()), None) for pair in pairs}


def _row(span: dict[str, Any]) -> tuple[str, ...] | None:
    def event(names: tuple[str, ...]) -> dict[str, Any]:
        return next((_attributes(e) for e in span.get("events", ()) if e["name"] in names), {})

    if not (end := event(_END_EVENTS)):
        return None
    model = str(_attributes(span).get(semconv.GEN_AI_REQUEST_MODEL, "-"))
    if len(model) > _MOST_MODEL_CHARACTERS:
        model = model[: _MOST_MODEL_CHARACTERS - 3] + "..."
    ttfb_ms = event(_FIRST_EVENTS).get(semconv.TTFB_MS)
    return (
        model,
        "-" if ttfb_ms is None else f"{ttfb_ms:.0f} ms",
        str(end.get(semconv.TOTAL_CHUNKS, "-")),
        "~" * bool(end.get(semconv.TOKENS_ESTIMATED)) + str(end.get(semconv.TOTAL_TOKENS, "-")),
        str(end.get(semconv.OUTCOME, "-")),
    )
