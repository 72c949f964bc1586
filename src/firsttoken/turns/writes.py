"""Finds the texts that one write to a user holds: JSON's strings, and lines without their markup.

Each text has a place: the event, the keys and the types around it. A place that is named as a
status, a question or reasoning is passed over, whatever its text.
"""

import codecs
import contextlib
import functools
import html
import json
import re
from collections.abc import Iterator
from typing import Any

#: Only this much of a write is looked at, and only this many of its lines and JSON values.
MOST_BYTES = 65_536
_MOST_ITEMS = 1_000
_MOST_OF_A_TEXT = 1_000
_MOST_OF_MARKUP = 16_384

Place = tuple[str, ...]
Texts = dict[Place, list[str]]
#: Ends the place of the texts that are left when tags are taken out.
_MARKUP = "<>"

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
_TAG = re.compile(r"(</?[a-zA-Z!][^<>]*>)")
_CLASS = re.compile(r"""\b(?:class|id)=["']([^"']*)""")
_LINE_END = re.compile(r"\r\n|[\r\n]")


@functools.lru_cache(maxsize=1024)
def _words(name: str) -> str:
    return _WORD_BREAK.sub(" ", name).lower()


def is_named_as_answer(place: Place) -> bool:
    return any(_THE_ANSWER.search(_words(name)) for name in place)


class WriteReader:
    """Reads the writes of one response, or the messages of one socket, in their order."""

    def __init__(self, content_type: str = "") -> None:
        self._is_events = "event-stream" in content_type
        self._is_lines = self._is_events or "ndjson" in content_type or "jsonl" in content_type
        self._decoder = codecs.getincrementaldecoder("utf-8")("ignore")
        self._line_so_far = ""
        self._event = ""

    def texts_in(self, write: bytes | str) -> Texts:
        start = write[:MOST_BYTES]
        text = start if isinstance(start, str) else self._decoder.decode(start)
        found = _Found()
        if self._is_lines or not found.add_json(text, ()):
            for line in self._lines(text, is_cut=len(write) > MOST_BYTES):
                self._read_line(line, found)
        return found.texts

    def _lines(self, text: str, *, is_cut: bool) -> Iterator[str]:
        *lines, rest = _LINE_END.split(self._line_so_far + text, _MOST_ITEMS)
        is_whole = not self._is_lines or is_cut or len(lines) == _MOST_ITEMS
        # A client can do nothing with half an event, so it counts when its line ends.
        self._line_so_far = "" if is_whole else rest[:MOST_BYTES]
        if self._is_events and rest and not self._line_so_far.startswith(("d", "e", "i", ":")):
            is_whole, self._line_so_far = True, ""  # It is plain text under the wrong type.
        yield from lines
        if is_whole:
            yield rest

    def _read_line(self, line: str, found: "_Found") -> None:
        if not line:
            self._event = ""
        elif line.startswith("event:"):
            self._event = line[6:70].strip()
        elif not (self._is_events and line.startswith((":", "id:", "retry:"))):
            line, place = line.removeprefix("data:"), (self._event,)
            if not found.add_json(line, place):
                found.add_text(line, place)


class _Found:
    def __init__(self) -> None:
        self.texts: Texts = {}
        self._items_left = _MOST_ITEMS

    def add_json(self, text: str, place: Place) -> bool:
        """False if the text is to be read as plain text, instead or as well."""
        if (start := _JSON_START.match(text)) is None:
            return False
        place = (*place, start[1] or "")
        try:
            value = json.loads(text[start.end() :])
        except (ValueError, RecursionError):
            if len(text) > MOST_BYTES // 4:  # It may be the start of a long document.
                self._add_pairs(text, place)
            return False
        if type(value) is list and start[1] and value and type(value[0]) is str:
            place, value = (*place, value[0][:64]), value[1:]
        self._add_value(value, place, ())
        return type(value) is not str

    def _add_pairs(self, text: str, place: Place) -> None:
        for pair in _JSON_PAIR.finditer(text):
            if self._items_left <= 0:
                return
            with contextlib.suppress(ValueError):
                self.add_text(json.loads(f'"{pair[2]}"'), (*place, pair[1]))

    def _add_value(self, value: Any, types: Place, keys: Place, depth: int = 0) -> None:
        """Keys further out than the nearest two often name a graph's nodes, and tell nothing."""
        self._items_left -= 1
        if type(value) is str:
            self.add_text(value, types + keys)
            if value.startswith(('{"', '[{"')) and depth < 8:
                with contextlib.suppress(ValueError, RecursionError):
                    self._add_value(json.loads(value), types + keys, (), depth + 4)
        elif type(value) is list and depth < 12:
            for item in value:
                if self._items_left > 0:
                    self._add_value(item, types, keys, depth + 1)
        elif type(value) is dict and depth < 12:
            named = (value[key] for key in value.keys() & _TYPE_KEYS)
            types += tuple(sorted(name[:64] for name in named if type(name) is str))
            if value.get("thought") is True or "user" in map(value.get, _SPEAKER_KEYS):
                return
            for key, item in value.items():
                is_type = key in _TYPE_KEYS and type(item) is str and len(value) > 1
                if self._items_left > 0 and item and not is_type:
                    self._add_value(item, types, (*keys[-1:], key[:64]), depth + 1)

    def add_text(self, text: str, place: Place) -> None:
        self._items_left -= 1
        if self._items_left < 0 or not text or not _may_hold_the_answer(place):
            return
        self.texts.setdefault(place, []).append(text[:_MOST_OF_A_TEXT])
        if "<" in text or "&" in text:
            self._add_markup(text[:_MOST_OF_MARKUP], place)

    def _add_markup(self, text: str, place: Place) -> None:
        shown = self.texts.setdefault((*place, _MARKUP), [])
        open_elements: list[bool] = []  # Whether each may hold the answer.
        for number, part in enumerate(_TAG.split(text, max(1, self._items_left))):
            if number % 2 == 0:
                self._items_left -= 1
                if part and all(open_elements):
                    shown.append(html.unescape(part[:_MOST_OF_A_TEXT]))
            elif part[1] == "/":
                del open_elements[-1:]
            elif not part.startswith(("<br", "<hr", "<img", "<input", "<meta", "<link", "<!")):
                names = (part[1:6].rstrip(">") if part.startswith("<think") else "",)
                open_elements.append(_may_hold_the_answer((*names, *_CLASS.findall(part[:200]))))


@functools.lru_cache(maxsize=1024)
def _may_hold_the_answer(place: Place) -> bool:
    if place and _KEY_OF_A_NAME.fullmatch(_words(place[-1])):
        return False
    return not any(_NOT_THE_ANSWER.search(_words(name)) for name in place)
