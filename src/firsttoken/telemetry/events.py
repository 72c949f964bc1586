"""The three span events. A value that is None is left out."""

from opentelemetry.trace import Span

from firsttoken import semconv
from firsttoken.telemetry.facts import Attributes


class Events:
    def __init__(self, first_token: str, chunk_received: str, stream_complete: str) -> None:
        self._first_token = first_token
        self._chunk_received = chunk_received
        self._stream_complete = stream_complete

    def first_token(self, span: Span, timestamp: int, kind: str) -> None:
        attributes: Attributes = {semconv.KIND: kind}
        if (span_start := getattr(span, "start_time", None)) is not None:
            attributes[semconv.TTFB_MS] = (timestamp - span_start) / 1e6
        span.add_event(self._first_token, attributes, timestamp)

    def chunk_received(
        self,
        span: Span,
        timestamp: int | None,
        index: int,
        size: int | None,
        tokens: int | None,
        estimated: bool,
    ) -> None:
        attributes: Attributes = {semconv.CHUNK_INDEX: index}
        if size is not None:
            attributes[semconv.CHUNK_SIZE] = size
        if tokens is not None:
            attributes[semconv.TOKENS] = tokens
            if estimated:
                attributes[semconv.TOKENS_ESTIMATED] = True
        span.add_event(self._chunk_received, attributes, timestamp)

    def stream_complete(
        self,
        span: Span,
        timestamp: int | None,
        outcome: str,
        chunks: int | None,
        tokens: int | None,
        estimated: bool,
    ) -> None:
        attributes: Attributes = {semconv.OUTCOME: outcome}
        if chunks is not None:
            attributes[semconv.TOTAL_CHUNKS] = attributes[semconv.CHUNKS_RECEIVED] = chunks
        if tokens is not None:
            attributes[semconv.TOTAL_TOKENS] = tokens
            if estimated:
                attributes[semconv.TOKENS_ESTIMATED] = True
        span.add_event(self._stream_complete, attributes, timestamp)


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
