"""The documents of one file in any form, and whether it was read at all."""

import codecs
import json
from collections.abc import Callable, Iterator

from firsttoken.report.errors import ReportError
from firsttoken.report.files import inputs, packing, signs
from firsttoken.report.files.documents import HALF_A_LINE, Documents
from firsttoken.report.files.otlp import Document

# UTF-32 counts only with its mark, since a log that was emptied in place also begins with zeros.
_WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32")
_LFS_POINTER = b"version https://git-lfs."


class Reader:
    """Each document of a piece, with the number of its line or message."""

    def __init__(
        self,
        piece: inputs.Piece,
        on_skip: Callable[[str, int, str], None],
        on_read: Callable[[int], None] = lambda _: None,
    ) -> None:
        self._piece, self._on_skip, self._on_read = piece, on_skip, on_read
        self._begin(inputs.name_of(piece.file))
        #: How many lines there were, once all have been read.
        self.lines = 0

    def __iter__(self) -> Iterator[tuple[int, Document]]:
        with inputs.open_unpacked(self._piece, self._on_read) as contents:
            for name, head, blocks, is_member in contents:
                self._begin(name, head)
                yield from self._read(head, blocks)
                if is_member and (refusal := self.refusal()):
                    raise refusal

    def _begin(self, name: str, head: bytes = b"") -> None:
        self._name, self._head = name, head
        self._is_binary = self._tells_of_streams = self._last_counts = False
        self._documents = self._skips = 0
        self._first_skip = (0, "")

    def _read(self, head: bytes, blocks: Iterator[bytes]) -> Iterator[tuple[int, Document]]:
        if head.startswith(_LFS_POINTER):
            raise ReportError(f"{self._name} is a Git LFS pointer. Run `git lfs pull`.")
        if packing.is_framed(head):
            blocks = self._watched(packing.messages_as_lines(self._name, blocks, self._skip))
        else:
            self._is_binary = signs.is_binary(head)
            blocks = self._watched(blocks)
            if (encoding := json.detect_encoding(head)) in _WIDE:
                blocks = map(str.encode, codecs.iterdecode(blocks, encoding, "replace"))
        documents = Documents(packing.as_file(blocks), self._skip)
        for line, document in documents:
            # An empty document does not show that the rest of its file can be read.
            self._last_counts = bool(self._documents) or _has_spans(document)
            self._documents += self._last_counts
            yield line, document
        self.lines = documents.lines

    def reject(self, line: int, error: Exception) -> None:
        """The last document turned out not to be valid."""
        self._documents -= self._last_counts
        self._skip(line, f"not a valid span ({error})")

    @property
    def found_any(self) -> bool:
        return self._documents > 0

    def refusal(self) -> ReportError | None:
        """None if something was read, or if there was nothing to read, as in a program's log."""
        line, why = self._first_skip
        if self.found_any:
            return None
        if self._is_binary:
            why = "it is binary, and in no form that firsttoken knows"
        elif self._skips == 1 and why == HALF_A_LINE:
            return None  # Its writer has only just begun.
        elif self._skips:
            why = f"no span in it can be read (line {line}: {why})"
        elif self._tells_of_streams:
            why = "it holds spans in a form that firsttoken does not know"
        elif signs.is_a_failed_download(self._name, self._head):
            why = "it looks like a server's error, saved in place of spans"
        else:
            return None
        return ReportError(
            f"cannot read {self._name}: {why}. Export it as OTLP, or name only the other files."
        )

    def _skip(self, line: int, why: str) -> None:
        if not self._skips:
            self._first_skip = line, why
        self._skips += 1
        self._on_skip(self._name, line, why)

    def _watched(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        for block in blocks:
            yield block
            if not self._documents and not self._tells_of_streams:
                self._tells_of_streams = signs.tells_of_streams(block)


def _has_spans(document: Document) -> bool:
    return any(scope.spans for each in document.resource_spans for scope in each.scopes)
