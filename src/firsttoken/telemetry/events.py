"""The three span events, and the room that a span has for them. A None value is left out."""

from dataclasses import dataclass

from opentelemetry.trace import Span

from firsttoken import semconv
from firsttoken.facts import Attributes
from firsttoken.timing.measure import Result
from firsttoken.timing.output import estimate_tokens

#: A number of tokens, and whether it is an estimate.
Tokens = tuple[int | None, bool]

_DEFAULT_LIMIT = 128
_MOST_EVENTS_WITHOUT_LIMIT = 100_000


def event_limit(span: Span) -> int:
    limit = getattr(getattr(span, "_limits", None), "max_events", _DEFAULT_LIMIT)
    return _MOST_EVENTS_WITHOUT_LIMIT if limit is None else limit


def free_event_slots(span: Span) -> int:
    return event_limit(span) - len(getattr(span, "events", ()))


@dataclass(slots=True)
class Events:
    """The events under one set of names."""

    first_token_name: str
    chunk_received_name: str
    stream_complete_name: str

    def add_all(self, span: Span, result: Result, end_ns: int | None) -> None:
        """Chunk events take only the slots that the first and the last event leave free."""
        first_token = result.times.time_to_first_token
        if first_token is not None:
            self.first_token(span, result.timestamp(first_token), result.first_kind)
        if result.samples is not None:
            for number, at, size, counted in result.samples.thinned(free_event_slots(span) - 1):
                count = estimate_tokens(size is not None, size or 0) if counted is None else counted
                timestamp = result.timestamp(at - result.start)
                self.chunk_received(span, timestamp, number, size or 0, (count, counted is None))
        tokens = result.tokens, result.tokens_estimated
        self.stream_complete(span, end_ns, result.outcome, result.chunks, tokens)

    def first_token(self, span: Span, timestamp: int, kind: str) -> None:
        attributes: Attributes = {semconv.KIND: kind}
        if (span_start := getattr(span, "start_time", None)) is not None:
            attributes[semconv.TTFB_MS] = (timestamp - span_start) / 1e6
        span.add_event(self.first_token_name, attributes, timestamp)

    def chunk_received(
        self, span: Span, timestamp: int | None, index: int, size: int | None, tokens: Tokens
    ) -> None:
        attributes: Attributes = {semconv.CHUNK_INDEX: index}
        if size is not None:
            attributes[semconv.CHUNK_SIZE] = size
        _add_tokens(attributes, semconv.TOKENS, *tokens)
        span.add_event(self.chunk_received_name, attributes, timestamp)

    def stream_complete(
        self, span: Span, timestamp: int | None, outcome: str, chunks: int | None, tokens: Tokens
    ) -> None:
        attributes: Attributes = {semconv.OUTCOME: outcome}
        if chunks is not None:
            attributes[semconv.TOTAL_CHUNKS] = attributes[semconv.CHUNKS_RECEIVED] = chunks
        _add_tokens(attributes, semconv.TOTAL_TOKENS, *tokens)
        span.add_event(self.stream_complete_name, attributes, timestamp)


def _add_tokens(attributes: Attributes, name: str, count: int | None, estimated: bool) -> None:
    if count is not None:
        attributes[name] = count
        if estimated:
            attributes[semconv.TOKENS_ESTIMATED] = True


EVENT_STYLES = {
    "gen_ai": Events(
        semconv.EVENT_FIRST_TOKEN, semconv.EVENT_CHUNK_RECEIVED, semconv.EVENT_STREAM_COMPLETE
    ),
    "plain": Events(
        semconv.PLAIN_EVENT_FIRST_TOKEN,
        semconv.PLAIN_EVENT_CHUNK_RECEIVED,
        semconv.PLAIN_EVENT_STREAM_COMPLETE,
    ),
}
