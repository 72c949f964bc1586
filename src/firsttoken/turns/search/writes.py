"""Takes one connection's writes apart into lines, events and messages, and gives their texts."""

import codecs
import re
from collections.abc import Iterator, Sequence

from firsttoken.turns import protobuf
from firsttoken.turns.search import budget as prices
from firsttoken.turns.search.budget import Budget
from firsttoken.turns.search.place_names import Place, may_mark
from firsttoken.turns.search.texts import (
    BYTES_AT_THE_END,
    MOST_BYTES,
    MOST_ITEMS,
    FoundTexts,
    Texts,
)

# Socket.IO puts the record separator between the packets of one poll.
_OTHER_LINE_ENDS = ("\r\n", "\r", "\x1e")
_NOT_TEXT = re.compile(r"(audio|image|video|font)/|application/(pdf|zip|gzip|ogg|wasm|vnd\.ms-)")
_SURELY_TEXT = re.compile(r"text/|.*(json|xml)")
#: It needs no unescaping, and has no markup and no label.
_SIMPLE_STRING = re.compile(rb"[ !#-%'-9;=-\[\]-~]{1,256}")
_LONGEST_FRAME = 1_024


def both_ends(write: bytes | str, start: int = MOST_BYTES) -> bytes | str:
    """All of a write within the limit. Of a longer one, so much of its start, and its end."""
    if len(write) <= MOST_BYTES:
        return write if isinstance(write, str) else bytes(write)
    end = max(start, len(write) - BYTES_AT_THE_END)
    if isinstance(write, str):
        return write[:start] + write[end:]
    return bytes(write[:start]) + write[end:]


class _Frame:
    """What stood around the only text of a write. The next writes mostly differ only in that."""

    def __init__(self, before: bytes, after: bytes, place: Place) -> None:
        self._before, self._after, self._place = before, after, place

    @classmethod
    def around(cls, write: object, texts: Texts) -> "_Frame | None":
        if type(write) is not bytes or len(write) > _LONGEST_FRAME or len(texts) != 1:
            return None
        ((place, values),) = texts.items()
        parts = (
            write.split(b'"%s"' % values[0].encode("ascii", "replace")) if len(values) == 1 else []
        )
        # Under any other key, some words would mark the write as reasoning.
        if len(parts) != 2 or not parts[0].endswith((b":", b": ")) or may_mark(place[-1]):
            return None
        return cls(parts[0] + b'"', b'"' + parts[1], place)

    def texts_in(self, write: object) -> Texts | None:
        if type(write) is bytes and write.startswith(self._before) and write.endswith(self._after):
            text = write[len(self._before) : -len(self._after)]
            if _SIMPLE_STRING.fullmatch(text):
                return {self._place: [text.decode()]}
        return None


class WriteReader:
    """Reads the writes of one response, or the messages of one socket, in their order."""

    def __init__(self, content_type: str = "", *, is_socket: bool = False) -> None:
        self.is_events = "event-stream" in content_type
        self._is_lines = self.is_events or "ndjson" in content_type or "jsonl" in content_type
        self.may_be_text = not _NOT_TEXT.match(content_type)
        self._is_socket = is_socket
        self._may_be_binary = not _SURELY_TEXT.match(content_type) or "connect+" in content_type
        self._decoder = codecs.getincrementaldecoder("utf-8")("ignore")
        self._line_so_far = ""
        self._event = ""
        self._frame: _Frame | None = None
        self._binary_writes = self._text_writes = 0

    @property
    def has_met_no_text(self) -> bool:
        """Whether the writes were audio or the like. A socket sends a few events beside that."""
        return not self.may_be_text or self._binary_writes > self._text_writes

    def texts_in(self, write: bytes | str, budget: Budget) -> tuple[Texts, Sequence[str]]:
        """Those that may be the answer, and a few that were passed over for their names."""
        if (frame := self._frame) is not None and (usual := frame.texts_in(write)):
            budget.spend(prices.PRICE_OF_AN_ITEM)
            return usual, ()
        start, found = both_ends(write), FoundTexts()
        if isinstance(start, str):
            self._read_text(start, found, is_cut=len(write) > MOST_BYTES)
        elif not (self._may_be_binary and self._read_as_binary(start, found)):
            self._read_text(self._decoder.decode(start), found, is_cut=len(write) > MOST_BYTES)
        size = len(start) if found.items_read else 0
        budget.spend(
            prices.PRICE_OF_A_WRITE
            + prices.PRICE_OF_A_BYTE * (size + found.bytes_read_again)
            + prices.PRICE_OF_AN_ITEM * found.items_read
        )
        is_between_events = not (self._line_so_far or self._event)
        self._frame = _Frame.around(write, found.texts) if is_between_events else None
        return found.texts, found.passed_over

    def _read_as_binary(self, data: bytes, found: FoundTexts) -> bool:
        """False if it is to be read as text, instead or as well."""
        is_binary = protobuf.CONTROL_CHARACTER.search(data, 0, 256) is not None
        if is_binary or data[:1] == b"\n" or self._is_socket:
            found.add_protobuf(data)
        self._binary_writes += is_binary and not found.texts
        return is_binary

    def _read_text(self, text: str, found: FoundTexts, *, is_cut: bool) -> None:
        self._text_writes += 1
        if self._is_lines or not found.add_json(text, ()):
            for line in self._lines(text, is_cut=is_cut):
                if found.items_read < MOST_ITEMS:
                    self._read_line(line, found)

    def _lines(self, text: str, *, is_cut: bool) -> Iterator[str]:
        text = self._line_so_far + text
        for line_end in _OTHER_LINE_ENDS:  # A regular expression takes ten times as long.
            text = text.replace(line_end, "\n")
        *lines, rest = text.split("\n", MOST_ITEMS)
        is_whole = not self._is_lines or is_cut or len(lines) == MOST_ITEMS
        # A client can do nothing with half an event, so it counts when its line ends.
        self._line_so_far = "" if is_whole else rest[:MOST_BYTES]
        if self.is_events and rest and not self._line_so_far.startswith(("d", "e", "i", ":")):
            is_whole, self._line_so_far = True, ""  # It is bare text under the wrong type.
        yield from lines
        if is_whole:
            yield rest

    def _read_line(self, line: str, found: FoundTexts) -> None:
        found.items_read += 1
        if not line:
            self._event = ""
        elif line.startswith("event:"):
            self._event = line[6:70].strip()
        elif not (self.is_events and line.startswith((":", "id:", "retry:"))):
            line, place = line.removeprefix("data:"), (self._event,)
            if not found.add_json(line, place):
                found.add_text(line, place)
                found.add_base64(line)
