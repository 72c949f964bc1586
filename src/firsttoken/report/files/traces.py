"""Searches trace files for the spans of a few traces, and keeps no others."""

import itertools
from collections.abc import Iterator, Sequence

from firsttoken import semconv
from firsttoken.report.files import inputs, otlp
from firsttoken.report.files.reader import Reader
from firsttoken.report.model import Selection, Skipped
from firsttoken.report.traces import MOST_SPANS, Event, Span


class FileTraces:
    def __init__(self, locations: Sequence[str], selection: Selection) -> None:
        self.label = ", ".join(locations)
        self.skipped = Skipped()
        self._files = inputs.expand(locations)
        self._period = range(selection.since_ns, selection.until_ns)

    def spans(self, prefixes: Sequence[str]) -> list[Span]:
        self.skipped = Skipped()
        found = (span for file in self._files for span in self._search(file, tuple(prefixes)))
        return list(itertools.islice(found, MOST_SPANS + 1))

    def _search(self, file: inputs.Piece, prefixes: tuple[str, ...]) -> Iterator[Span]:
        reader = Reader(file, self.skipped.add)
        for spans in reader.read(lambda document: list(self._wanted(document, prefixes))):
            yield from spans
        if reader.refusal:
            raise reader.refusal

    def _wanted(self, document: otlp.Document, prefixes: tuple[str, ...]) -> Iterator[Span]:
        scopes = (scope for each in document.resource_spans for scope in each.scopes)
        for span in (span for scope in scopes for span in scope.spans):
            linked = [_id(link.trace_id) for link in otlp.decode_links(span.links) or ()]
            if linked and all(pair.key != semconv.TURN_OUTCOME for pair in span.attributes):
                linked = []
            ids = (_id(span.trace_id), *linked)
            if (
                any(x.startswith(prefixes) for x in ids)
                and span.start_time_unix_nano in self._period
            ):
                yield _converted(span, linked)


def _id(spelt: str) -> str:
    return otlp.as_hex(spelt).lower()


def _texts(attributes: otlp.Attributes) -> dict[str, str]:
    return {key: otlp.text(value) for key, value in attributes.items()}


def _converted(span: otlp.Span, linked: Sequence[str]) -> Span:
    return Span(
        _id(span.trace_id),
        _id(span.span_id),
        _id(span.parent_span_id),
        otlp.decode_name(span.name) or "",
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        span.status.code in otlp.FAILED,
        _texts({pair.key: pair.value for pair in span.attributes}),
        [Event(e.name, e.time_unix_nano, _texts(otlp.event_attributes(e))) for e in span.events],
        linked,
    )
