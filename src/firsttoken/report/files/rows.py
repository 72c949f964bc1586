"""A span to a row of what it says. `clickhouse/sql.py` reads the same things in SQL."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import polars as pl

from firsttoken import semconv
from firsttoken.report import steps, vocabulary
from firsttoken.report.files import otlp, selecting
from firsttoken.report.files.otlp import Attributes, Document, Span, number, text
from firsttoken.report.model import MOST_NAMES
from firsttoken.report.selection import MODEL, Selection

_TEXTS = ("trace_id", "span_id", "parent_id", "process", "model", "name", "outcome")
_TIMES = ("start_ns", "end_ns", "ours_ns", "theirs_ns")
_FLAGS = ("measured", "completed", "failed", "cache_hit")
#: By column, the attributes that are taken as they are.
_TOLD_NUMBERS = {
    "first_token": semconv.FIRSTTOKEN_TIME_TO_FIRST_TOKEN,
    "first_answer": semconv.FIRSTTOKEN_TIME_TO_FIRST_ANSWER,
    "headers": semconv.FIRSTTOKEN_TIME_TO_HEADERS,
    "program": semconv.FIRSTTOKEN_APP_TIME_BEFORE_FIRST_TOKEN,
    "per_token": semconv.FIRSTTOKEN_TIME_PER_OUTPUT_TOKEN,
    "longest_gap": semconv.FIRSTTOKEN_LONGEST_GAP,
    "stalls": semconv.FIRSTTOKEN_STALLS,
    "retries": semconv.FIRSTTOKEN_RETRIES,
    **vocabulary.CAUSE_NUMBERS,
}
_TOLD_TEXTS = {**vocabulary.CAUSE_FLAGS, **vocabulary.CAUSE_TEXTS}
NUMBERS = ("first_chunk", "input_tokens", "output_tokens", "reasoning_tokens", *_TOLD_NUMBERS)
_INPUT_TOKENS, _THEIR_INPUT_TOKENS = vocabulary.INPUT_TOKENS
_OUTPUT_TOKENS, _THEIR_OUTPUT_TOKENS = vocabulary.OUTPUT_TOKENS
_REASONING_TOKENS, _THEIR_REASONING_TOKENS = vocabulary.REASONING_TOKENS

Schema = Mapping[str, type[pl.DataType]]
STREAM_SCHEMA: Schema = {
    **dict.fromkeys(_TEXTS, pl.String),
    **dict.fromkeys(_TIMES, pl.Int64),
    **dict.fromkeys(_FLAGS, pl.Boolean),
    **dict.fromkeys(NUMBERS, pl.Float64),
    **dict.fromkeys(_TOLD_TEXTS, pl.String),
}
TURN_NUMBERS = {
    "first_word": semconv.TURN_TIME_TO_FIRST_WORD,
    "time_to_leave": semconv.TURN_TIME_TO_LEAVE,
    "time_after_hang_up": semconv.TURN_TIME_AFTER_HANG_UP,
    **{f"wait_{part}": key for part, key in vocabulary.TURN_PARTS.items()},
}
TURN_SCHEMA: Schema = {
    **dict.fromkeys(("trace_id", "span_id", "name", "model", "outcome"), pl.String),
    **dict.fromkeys(("unseen_reason", "steps"), pl.String),
    **dict.fromkeys(("start_ns", "end_ns"), pl.Int64),
    "hung_up": pl.Boolean,
    **dict.fromkeys(TURN_NUMBERS, pl.Float64),
}

Row = tuple[Any, ...]
#: A resource's value for each key of the selection.
Resource = Mapping[str, str]


def to_frame(rows: Sequence[Row], schema: Schema) -> pl.DataFrame:
    columns = zip(*rows, strict=True) if rows else [()] * len(schema)
    return pl.DataFrame(
        pl.Series(name, column, kind)
        for (name, kind), column in zip(schema.items(), columns, strict=True)
    )


class RowReader:
    def __init__(self, selection: Selection, on_stream: Callable[[Span], None] | None) -> None:
        self._selection = selection
        self._on_stream = on_stream
        self._stream_keys = selection.keys(selection.stream_names)
        self._turn_keys = selection.keys(selection.turn_names)
        self._is_by_model = self._stream_keys == [MODEL]
        #: The names of attributes, gathered only until those of the selection are among them.
        self.names: set[str] = set()
        self._unseen = set(selection.attributes)
        #: Of the turns that were read, if streams are to get their routes.
        self.claims: list[selecting.Claim] = []
        self._claims_routes = semconv.HTTP_ROUTE in self._stream_keys
        self._resource = functools.lru_cache(maxsize=1024)(self._read_resource)

    def rows(self, document: Document) -> tuple[list[Row], list[Row]]:
        """Those of streams, and those of turns."""
        streams, turns = [], []
        since_ns, until_ns = self._selection.since_ns, self._selection.until_ns
        for resource_spans in document.resource_spans:
            process, resource = self._resource(bytes(resource_spans.resource))
            for scope_spans in resource_spans.scopes:
                for span in scope_spans.spans:
                    if not since_ns <= span.start_time_unix_nano < until_ns:
                        continue
                    attributes = {pair.key: pair.value for pair in span.attributes}
                    if self._unseen:
                        self._gather(attributes)
                    if semconv.TURN_OUTCOME in attributes:
                        turns.append(self._turn(span, attributes, resource))
                    elif row := self._row(span, attributes, process, resource):
                        streams.append(row)
        return streams, turns

    def _gather(self, attributes: Attributes) -> None:
        self.names |= self._unseen & attributes.keys()
        self._unseen -= self.names
        if len(self.names) < MOST_NAMES:
            self.names.update(attributes)

    def _read_resource(self, raw: bytes) -> tuple[str, Resource]:
        attributes = otlp.resource_attributes(raw)
        if self._unseen:
            self._gather(attributes)
        values = selecting.resource_values([*self._stream_keys, *self._turn_keys], attributes)
        return text(attributes.get(vocabulary.PROCESS)), values

    def _turn(self, span: Span, attributes: Attributes, resource: Resource) -> Row:
        get = attributes.get
        model = text(get(semconv.TURN_MODEL))
        name = selecting.packed_values(self._turn_keys, span, attributes, model, resource)
        if self._claims_routes and (route := text(get(semconv.HTTP_ROUTE))):
            self.claims += selecting.claims(span, route)
        return (
            *map(otlp.as_hex, (span.trace_id, span.span_id)),
            name,
            model,
            text(get(semconv.TURN_OUTCOME)),
            text(get(semconv.TURN_UNSEEN_REASON)),
            _steps(span),
            span.start_time_unix_nano,
            span.end_time_unix_nano,
            text(get(semconv.TURN_HUNG_UP)) == "true",
            *(number(get(key)) for key in TURN_NUMBERS.values()),
        )

    def _row(
        self, span: Span, attributes: Attributes, process: str, resource: Resource
    ) -> Row | None:
        """This runs for every span, so the path of our own spans is kept short."""
        get = attributes.get
        ours = theirs = complete = None
        for event in span.events:
            if event.name in vocabulary.FIRST_TOKEN_EVENTS:
                if ours is None or event.time_unix_nano < ours:
                    ours = event.time_unix_nano
            elif event.name in vocabulary.COMPLETE_EVENTS:
                complete = complete or event
            elif event.name == vocabulary.OPENINFERENCE_EVENT and (
                theirs is None or event.time_unix_nano < theirs
            ):
                theirs = event.time_unix_nano
        outcome = text(get(semconv.FIRSTTOKEN_OUTCOME))
        measured = bool(outcome)
        output_tokens = number(get(_OUTPUT_TOKENS) or get(_THEIR_OUTPUT_TOKENS))
        first_chunk = reasoning_tokens = None
        if not measured or ours is None:
            first_chunk = number(get(semconv.GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK))
        if not measured:
            if ours is None and complete is None and not _is_their_stream(attributes, theirs):
                return None
            reasoning_tokens = number(get(_REASONING_TOKENS) or get(_THEIR_REASONING_TOKENS))
            if complete is not None:
                told = otlp.event_attributes(complete).get
                outcome = text(told(semconv.OUTCOME))
                if output_tokens is None and text(told(semconv.TOKENS_ESTIMATED)) != "true":
                    output_tokens = number(told(semconv.TOTAL_TOKENS))
        name = model = text(get(semconv.GEN_AI_REQUEST_MODEL)) or _their_model(attributes)
        if not self._is_by_model:
            name = selecting.packed_values(self._stream_keys, span, attributes, model, resource)
        if len(span.trace_id) != 32:
            span.trace_id, span.span_id, span.parent_span_id = map(
                otlp.as_hex, (span.trace_id, span.span_id, span.parent_span_id)
            )
        if self._on_stream is not None:
            self._on_stream(span)
        return (
            span.trace_id,
            span.span_id,
            span.parent_span_id,
            process,
            model,
            name,
            outcome,
            span.start_time_unix_nano,
            span.end_time_unix_nano,
            ours,
            theirs,
            measured,
            complete is not None,
            span.status.code in otlp.FAILED,
            text(get(semconv.FIRSTTOKEN_CACHE_HIT)) == "true",
            first_chunk,
            number(get(_INPUT_TOKENS) or get(_THEIR_INPUT_TOKENS)),
            output_tokens,
            reasoning_tokens,
            *map(number, map(get, _TOLD_NUMBERS.values())),
            *map(text, map(get, _TOLD_TEXTS.values())),
        )


def _steps(turn: Span) -> str:
    found = []
    for event in turn.events:
        if event.name == semconv.EVENT_TURN_STEP:
            told = map(otlp.event_attributes(event).get, steps.ATTRIBUTES)
            found.append([event.time_unix_nano - turn.start_time_unix_nano, *map(text, told)])
    return msgspec.json.encode(found).decode() if found else ""


class _Request(msgspec.Struct):
    model: Any = None
    stream: Any = None


def _their_request(attributes: Attributes) -> _Request:
    if recorded := text(attributes.get(vocabulary.OPENINFERENCE_REQUEST)):
        try:
            return msgspec.json.decode(recorded, type=_Request)
        except otlp.UNDECODABLE:
            pass  # Cut short by a limit on the length of attributes.
    return _Request()


def _is_their_stream(attributes: Attributes, marked_ns: int | None) -> bool:
    get = attributes.get
    return (
        (
            marked_ns is not None
            or bool(text(get(semconv.GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK)))
            or text(get(semconv.GEN_AI_REQUEST_STREAM)) == "true"
            or _their_request(attributes).stream is True
        )
        and text(get(vocabulary.OPENINFERENCE_KIND)) in ("", "LLM")
        and text(get(semconv.GEN_AI_OPERATION_NAME)) not in vocabulary.NOT_A_CALL
    )


def _their_model(attributes: Attributes) -> str:
    if model := otlp.first_text(attributes, vocabulary.REQUESTED_MODEL):
        return model
    if isinstance(model := _their_request(attributes).model, str) and model:
        return model
    return otlp.first_text(attributes, vocabulary.ANSWERING_MODEL)
