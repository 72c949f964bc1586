"""Finds the texts that one write to a user holds: JSON's and protobuf's strings, and lines.

Each text has a place: the event, the keys and the types around it. A place that is named as a
status, a question or reasoning is passed over, whatever its text.
"""

import base64
import codecs
import contextlib
import functools
import html
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from firsttoken.turns import protobuf
from firsttoken.turns.search import budget as prices
from firsttoken.turns.search.budget import Budget

#: Of a long write only the two ends are looked at, and only so many lines and JSON values.
MOST_BYTES, _BYTES_AT_THE_END = 65_536, 8_192
_MOST_ITEMS = 1_000
#: A long list may be the whole conversation, which ends with the answer. Its middle is passed over.
_LONG_LIST, _ENTRIES_AT_THE_END = 12, 3
_ITEMS_AT_THE_START, _CHARACTERS_AT_THE_START = 200, 4_000
#: A front end that sends a tree of components has the text some twenty levels down.
_MOST_DEPTH = 32
_MOST_OF_A_TEXT = 640
_MOST_OF_MARKUP = 16_384

Place = tuple[str, ...]
Texts = dict[Place, list[str]]
#: Ends the place of the texts that are left when tags are taken out.
_MARKUP = "<>"
#: Ends the place of the texts that are left when a speaker's label is taken off.
AFTER_A_LABEL = ":"

_TYPE_KEYS = frozenset({"type", "event", "kind", "role", "channel"})
_SPEAKER_KEYS = ("sender", "author", "from")
_NOT_THE_ANSWER = re.compile(
    r"\b(reason(ing)?|think(ing)?|thoughts?|status|progress|stage|typing|plan|debug|logs?|errors?"
    r"|quer(y|ies)|questions?|prompt|input|user|human|system|echo|rewrit\w+|search(ing)?"
    r"|tools?|function|arg(ument)?s|sources?|citations?|title|suggestions?|verdict|guard\w*"
    r"|meta(data)?)\b"
)
_KEY_OF_A_NAME = re.compile(r"(.* )?(ids?|model|object|name|reason)")
_THE_ANSWER = re.compile(r"\b(answer|content|text|delta|token|chunk|reply|response|output)\b")
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z]+")
# Socket.IO and Vercel's older protocol put a short code before their JSON.
_JSON_START = re.compile(r'\s*(\d{1,3}(?=\[")|\w:(?=["\[{]))?(?=["\[{])')
_JSON_PAIR = re.compile(r'"(\w{1,64})"\s*:\s*"((?:[^"\\]|\\u[0-9a-fA-F]{4}|\\[^u]){1,1000})')
_LABEL = re.compile(r"\W{0,8}\w[\w ]{0,23}[*_]{0,3}:[*_]{0,3}\s")
_TAG = re.compile(r"(</?[a-zA-Z!][^<>]*>)")
_CLASS = re.compile(r"""\b(?:class|id)=["']([^"']*)""")
# Socket.IO puts the record separator between the packets of one poll.
_LINE_END = re.compile(r"\r\n|[\r\n\x1e]")
_NOT_TEXT = re.compile(r"(audio|image|video|font)/|application/(pdf|zip|gzip|ogg|wasm|vnd\.ms-)")
_SURELY_TEXT = re.compile(r"text/|.*(json|xml)")
_THINKING = r"(reason(ing)?|think(ing)?|thoughts?|cot|scratchpad)"
_NAMES_THINKING = re.compile(rf"( ?\w+ )?{_THINKING}( \w+)? ?")
_HINT_OF_THINKING = re.compile(_THINKING, re.IGNORECASE)
_KEYS_OF_DETAILS = ("meta", "metadata", "attributes", "extra")
#: It needs no unescaping, and has no markup and no label.
_SIMPLE_STRING = re.compile(rb"[ !#-%'-9;=-\[\]-~]{1,256}")
_LONGEST_FRAME = 1_024
_SHORTEST_BASE64 = 5
_LONGEST_NAME = _MOST_MARKS = 32


@functools.lru_cache(maxsize=1024)
def _words(name: str) -> str:
    return _WORD_BREAK.sub(" ", name).lower()


def is_named_as_answer(place: Place) -> bool:
    return any(_THE_ANSWER.search(_words(name)) for name in place)


def both_ends(write: bytes | str, start: int = MOST_BYTES) -> bytes | str:
    """All of a write within the limit. Of a longer one, so much of its start, and its end."""
    if len(write) <= MOST_BYTES:
        return write if isinstance(write, str) else bytes(write)
    end = max(start, len(write) - _BYTES_AT_THE_END)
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
        if len(parts) != 2 or not parts[0].endswith((b":", b": ")) or _may_mark(place[-1]):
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

    def texts_in(self, write: bytes | str, budget: Budget) -> Texts:
        if (frame := self._frame) is not None and (usual := frame.texts_in(write)):
            budget.spend(prices.PRICE_OF_AN_ITEM)
            return usual
        start, found = both_ends(write), _Found()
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
        return found.texts

    def _read_as_binary(self, data: bytes, found: "_Found") -> bool:
        """False if it is to be read as text, instead or as well."""
        is_binary = protobuf.CONTROL_CHARACTER.search(data, 0, 256) is not None
        if is_binary or data[:1] == b"\n" or self._is_socket:
            found.add_protobuf(data)
        self._binary_writes += is_binary and not found.texts
        return is_binary

    def _read_text(self, text: str, found: "_Found", *, is_cut: bool) -> None:
        self._text_writes += 1
        if self._is_lines or not found.add_json(text, ()):
            for line in self._lines(text, is_cut=is_cut):
                if found.items_read < _MOST_ITEMS:
                    self._read_line(line, found)

    def _lines(self, text: str, *, is_cut: bool) -> Iterator[str]:
        *lines, rest = _LINE_END.split(self._line_so_far + text, _MOST_ITEMS)
        is_whole = not self._is_lines or is_cut or len(lines) == _MOST_ITEMS
        # A client can do nothing with half an event, so it counts when its line ends.
        self._line_so_far = "" if is_whole else rest[:MOST_BYTES]
        if self.is_events and rest and not self._line_so_far.startswith(("d", "e", "i", ":")):
            is_whole, self._line_so_far = True, ""  # It is bare text under the wrong type.
        yield from lines
        if is_whole:
            yield rest

    def _read_line(self, line: str, found: "_Found") -> None:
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


class _Found:
    def __init__(self) -> None:
        self.texts: Texts = {}
        self.items_read = self.bytes_read_again = self._characters_read = 0

    def add_protobuf(self, data: bytes) -> None:
        strings = protobuf.Strings(data)
        self.items_read += strings.fields_read // 2
        for path, text in strings.found:
            if not self.add_json(text, (path,)):
                self.add_text(text, (path,))

    def add_base64(self, line: str) -> None:
        """Protobuf is sent so where only text can pass, as in server-sent events."""
        if len(line) >= _SHORTEST_BASE64:
            with contextlib.suppress(ValueError):
                self.add_protobuf(base64.b64decode(line.strip(), validate=True))

    def add_json(self, text: str, place: Place) -> bool:
        """False if the text is to be read as bare text, instead or as well."""
        if (start := _JSON_START.match(text)) is None:
            return False
        place = (*place, start[1] or "")
        try:
            value = json.loads(text[start.end() :])
        except (ValueError, RecursionError):
            if len(text) > MOST_BYTES // 4:  # It may be the start of a long document.
                self.bytes_read_again += 4 * len(text)
                self._add_pairs(text, place)
            return False
        if type(value) is list and start[1] and value and type(value[0]) is str:
            place, value = (*place, value[0][:64]), value[1:]
        self._add_value(value, place, ())
        return type(value) is not str

    def _add_pairs(self, text: str, place: Place) -> None:
        end = len(text) - _BYTES_AT_THE_END
        at_the_start = itertools.takewhile(lambda x: x.start() < end, _JSON_PAIR.finditer(text))
        for pair in itertools.chain(_JSON_PAIR.finditer(text, end), at_the_start):
            if self.items_read >= _MOST_ITEMS:
                return
            with contextlib.suppress(ValueError):
                self.add_text(json.loads(f'"{pair[2]}"'), (*place, pair[1]))

    def _add_value(self, value: Any, types: Place, keys: Place, depth: int = 0) -> None:
        """Keys further out than the nearest two often name a graph's nodes, and tell nothing."""
        self.items_read += 1
        if type(value) is str:
            self.add_text(value, types + keys)
            if value.startswith(('{"', '[{"')) and depth < 8:
                with contextlib.suppress(ValueError, RecursionError):
                    self._add_value(json.loads(value), types + keys, (), depth + 4)
        elif type(value) is list and depth < _MOST_DEPTH:
            for item in self._entries_to_read(value) if len(value) > _LONG_LIST else value:
                if self.items_read < _MOST_ITEMS:
                    self._add_value(item, types, keys, depth + 1)
        elif type(value) is dict and depth < _MOST_DEPTH:
            named = (value[key] for key in value.keys() & _TYPE_KEYS)
            types += tuple(sorted(name[:64] for name in named if type(name) is str))
            if "user" in map(value.get, _SPEAKER_KEYS) or _is_marked_as_thinking(value):
                return
            for key, item in value.items():
                is_type = key in _TYPE_KEYS and type(item) is str and len(value) > 1
                if self.items_read < _MOST_ITEMS and item and not is_type:
                    self._add_value(item, types, (*keys[-1:], key[:64]), depth + 1)

    def _entries_to_read(self, entries: list[Any]) -> Iterator[Any]:
        most_items = self.items_read + _ITEMS_AT_THE_START
        most_characters = self._characters_read + _CHARACTERS_AT_THE_START
        for entry in itertools.islice(entries, len(entries) - _ENTRIES_AT_THE_END):
            if self.items_read >= most_items or self._characters_read >= most_characters:
                break
            yield entry
        yield from entries[-_ENTRIES_AT_THE_END:]

    def add_text(self, text: str, place: Place) -> None:
        self.items_read += 1
        self._characters_read += len(text)
        if self.items_read > _MOST_ITEMS or not text or not _may_hold_the_answer(place):
            return
        self.texts.setdefault(place, []).append(text[:_MOST_OF_A_TEXT])
        label = ":" in text[:40] and _LABEL.match(text)
        if label and not _NOT_THE_ANSWER.search(label[0].lower()):
            rest = text[label.end() : label.end() + _MOST_OF_A_TEXT]
            self.texts.setdefault((*place, AFTER_A_LABEL), []).append(rest)
        if "<" in text or "&" in text:
            self._add_markup(text[:_MOST_OF_MARKUP], place)
        if "&lt;/" in text and "<" not in text:  # It may be markup that the front end unescapes.
            self._add_markup(html.unescape(text[:_MOST_OF_MARKUP]), (*place, _MARKUP))

    def _add_markup(self, text: str, place: Place) -> None:
        self.bytes_read_again += 4 * len(text)
        shown = self.texts.setdefault((*place, _MARKUP), [])
        open_elements: list[bool] = []  # Whether each may hold the answer.
        for number, part in enumerate(_TAG.split(text, max(1, _MOST_ITEMS - self.items_read))):
            if number % 2 == 0:
                self.items_read += 1
                if part and all(open_elements):
                    shown.append(html.unescape(part[:_MOST_OF_A_TEXT]))
            elif part[1] == "/":
                del open_elements[-1:]
            elif not part.startswith(("<br", "<hr", "<img", "<input", "<meta", "<link", "<!")):
                names = (part[1:6].rstrip(">") if part.startswith("<think") else "",)
                open_elements.append(_may_hold_the_answer((*names, *_CLASS.findall(part[:200]))))


def _is_marked_as_thinking(value: dict[str, Any], *, is_details: bool = False) -> bool:
    """Whether a flag or a short value beside a text says that it is reasoning."""
    for key, item in itertools.islice(value.items(), _MOST_MARKS):
        if type(item) is str:
            is_name = len(item) <= _LONGEST_NAME and " " not in item
            stands_beside = (len(value) > 1 or is_details) and _may_mark(key[:64])
            is_mark = is_name and stands_beside and _names_thinking(item)
        elif type(item) is dict and key in _KEYS_OF_DETAILS and not is_details:
            is_mark = _is_marked_as_thinking(item, is_details=True)
        else:
            is_mark = item is True and _names_thinking(key[:_LONGEST_NAME])
        if is_mark:
            return True
    return False


def _names_thinking(name: str) -> bool:
    """Not cached, because the name may be a piece of the answer."""
    return _HINT_OF_THINKING.search(name) is not None and bool(
        _NAMES_THINKING.fullmatch(_WORD_BREAK.sub(" ", name).lower())
    )


@functools.lru_cache(maxsize=1024)
def _may_mark(key: str) -> bool:
    """A model may be named for its thinking, and an answer may hold the word."""
    if _words(key).endswith(("type", "kind")):
        return True
    return not _KEY_OF_A_NAME.fullmatch(_words(key)) and not is_named_as_answer((key,))


@functools.lru_cache(maxsize=1024)
def _may_hold_the_answer(place: Place) -> bool:
    if place and _KEY_OF_A_NAME.fullmatch(_words(place[-1])):
        return False
    return not any(_NOT_THE_ANSWER.search(_words(name)) for name in place)
