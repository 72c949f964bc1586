"""Reads one file in any form, and holds it to the rule: it must give spans or be empty."""

import io
from collections.abc import Callable, Generator, Iterator
from typing import TypeVar

from firsttoken.report.errors import ReportError
from firsttoken.report.files import documents, inputs, packing
from firsttoken.report.files.otlp import UNDECODABLE, Document

T = TypeVar("T")
_NO_SPANS = "it holds no spans in a form that firsttoken knows"


class Reader:
    def __init__(self, piece: inputs.Piece, on_skip: Callable[[str, int, str], None]) -> None:
        self._piece, self._on_skip = piece, on_skip
        #: These tell of the whole piece once it has been read.
        self.lines, self.gave_spans = 0, False
        self.refusal: ReportError | None = None

    def read(
        self, use: Callable[[Document], T], on_read: Callable[[int], None] = lambda _: None
    ) -> Iterator[T]:
        """What `use` makes of each document. One that it fails to decode is skipped."""
        name, faults = inputs.name_of(self._piece.file), []
        try:
            for content in inputs.contents(self._piece, on_read):
                faults.append(fault := (yield from self._read(content, use)))
                if fault and content.name != name and inputs.must_give_spans(content.name):
                    raise _refusal(content.name, fault)
        except ReportError:
            raise
        except Exception as error:  # Each kind of archive and compression has errors of its own.
            inputs.refuse(name, error)
        if self._piece.must_give_spans and not self.gave_spans and all(faults):
            self.refusal = _refusal(name, faults[0] if faults else _NO_SPANS)

    def _read(
        self, content: inputs.Content, use: Callable[[Document], T]
    ) -> Generator[T, None, str]:
        """Returns why it breaks the rule, or an empty string."""
        name, head, blocks = content
        skips: list[tuple[int, str]] = []

        def skip(line: int, why: str) -> None:
            skips[1:] = [(line, why)]
            self._on_skip(name, line, why)

        encoding = documents.encoding_of(head)
        if packing.is_framed(head):
            blocks, encoding = packing.messages_as_lines(name, blocks, skip), "utf-8"
        text = io.TextIOWrapper(packing.as_file(blocks), encoding, "replace")
        found, is_other_otlp, gave_spans = documents.Documents(text, skip), False, False
        for line, document in found:
            try:
                yield use(document)
            except (*UNDECODABLE, OverflowError) as error:
                skip(line, documents.why_invalid(error))
                continue
            if not gave_spans:
                is_other_otlp |= not document.resource_spans
                gave_spans = any(x.spans for each in document.resource_spans for x in each.scopes)
        self.lines, self.gave_spans = found.lines, self.gave_spans or gave_spans
        if gave_spans or found.is_half_a_line or skips == [(1, packing.HALF_A_MESSAGE)]:
            return ""
        if skips:
            return "no span in it can be read (line {}: {})".format(*skips[0])
        is_empty = len(head) < packing.BLOCK and not head.decode(encoding, "replace").strip()
        return "" if is_empty or is_other_otlp else _NO_SPANS


def _refusal(name: str, why: str) -> ReportError:
    return ReportError(
        f"cannot read {name}: {why}. Export it as OTLP, or name only the other files."
    )
