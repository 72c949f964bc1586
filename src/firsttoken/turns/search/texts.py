"""Finds the texts in JSON, protobuf and markup, each with its place."""

import base64
import contextlib
import html
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from firsttoken.turns import protobuf
from firsttoken.turns.search.place_names import (
    AFTER_A_LABEL,
    MARKUP,
    Place,
    is_marked_as_thinking,
    may_be_a_speaker,
    may_be_misnamed,
    may_hold_the_answer,
)

#: Of a long write only the two ends are looked at, and only so many lines and JSON values.
MOST_BYTES, BYTES_AT_THE_END = 65_536, 8_192
MOST_ITEMS = 1_000
#: A long list may be the whole conversation, which ends with the answer. Its middle is passed over.
_LONG_LIST, _ENTRIES_AT_THE_END = 12, 3
_ITEMS_AT_THE_START, _CHARACTERS_AT_THE_START = 200, 4_000
#: A front end that sends a tree of components has the text some twenty levels down.
_MOST_DEPTH = 32
_MOST_OF_A_TEXT = 640
#: Long markup may begin with the model's reasoning, and then the answer is at its end.
_START_OF_MARKUP, _END_OF_MARKUP = 12_288, 4_096
_MOST_PASSED_OVER = 4

Texts = dict[Place, list[str]]

_TYPE_KEYS = frozenset({"type", "event", "kind", "role", "channel"})
_SPEAKER_KEYS = ("sender", "author", "from")
# Vercel's older protocol puts a code before its JSON. Socket.IO may add a namespace and a number.
_JSON_START = re.compile(r'\s*(?:(\w:)|(\d\d?)(?:/[^,\s]{0,64},)?\d{0,12}(?=\[["{]))?(?=["\[{])')
_JSON_PAIR = re.compile(r'"(\w{1,64})"\s*:\s*"((?:[^"\\]|\\u[0-9a-fA-F]{4}|\\[^u]){1,1000})')
_LABEL = re.compile(r"\W{0,8}\w[\w ]{0,23}[*_]{0,3}:[*_]{0,3}\s")
_TAG = re.compile(r"(</?[a-zA-Z!][^<>]*>)")
_CLASS = re.compile(r"""\b(?:class|id)=["']([^"']*)""")
_SHORTEST_BASE64 = 5


class FoundTexts:
    def __init__(self) -> None:
        self.texts: Texts = {}
        #: The first few texts in places that are named as something else than the answer.
        self.passed_over: list[str] = []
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
        place = (*place, code := start[1] or start[2] or "")
        try:
            value = json.loads(text[start.end() :])
        except (ValueError, RecursionError):
            if len(text) > MOST_BYTES // 4:  # It may be the start of a long document.
                self.bytes_read_again += 4 * len(text)
                self._add_pairs(text, place)
            return False
        if type(value) is list and code and value and type(value[0]) is str:
            place, value = (*place, value[0][:64]), value[1:]
        self._add_value(value, place, ())
        return type(value) is not str

    def _add_pairs(self, text: str, place: Place) -> None:
        end = len(text) - BYTES_AT_THE_END
        at_the_start = itertools.takewhile(lambda x: x.start() < end, _JSON_PAIR.finditer(text))
        for pair in itertools.chain(_JSON_PAIR.finditer(text, end), at_the_start):
            if self.items_read >= MOST_ITEMS:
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
                if self.items_read < MOST_ITEMS:
                    self._add_value(item, types, keys, depth + 1)
        elif type(value) is dict and depth < _MOST_DEPTH:
            named = (value[key] for key in value.keys() & _TYPE_KEYS)
            types += tuple(sorted(name[:64] for name in named if type(name) is str))
            if "user" in map(value.get, _SPEAKER_KEYS) or is_marked_as_thinking(value):
                return
            for key, item in value.items():
                is_type = key in _TYPE_KEYS and type(item) is str and len(value) > 1
                if self.items_read < MOST_ITEMS and item and not is_type:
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
        if self.items_read > MOST_ITEMS or not text:
            return
        if not may_hold_the_answer(place):
            if len(self.passed_over) < _MOST_PASSED_OVER and may_be_misnamed(place):
                self.passed_over.append(text[:_MOST_OF_A_TEXT])
            return
        self.texts.setdefault(place, []).append(text[:_MOST_OF_A_TEXT])
        label = ":" in text[:40] and _LABEL.match(text)
        if label and may_be_a_speaker(label[0]):
            rest = text[label.end() : label.end() + _MOST_OF_A_TEXT]
            self.texts.setdefault((*place, AFTER_A_LABEL), []).append(rest)
        if "<" in text or "&" in text:
            text = (
                text[:_START_OF_MARKUP] + text[max(_START_OF_MARKUP, len(text) - _END_OF_MARKUP) :]
            )
            self._add_markup(text, place)
        if "&lt;/" in text and "<" not in text:  # It may be markup that the front end unescapes.
            self._add_markup(html.unescape(text), (*place, MARKUP))

    def _add_markup(self, text: str, place: Place) -> None:
        self.bytes_read_again += 4 * len(text)
        shown = self.texts.setdefault((*place, MARKUP), [])
        open_elements: list[bool] = []  # Whether each may hold the answer.
        for number, part in enumerate(_TAG.split(text, max(1, MOST_ITEMS - self.items_read))):
            if number % 2 == 0:
                self.items_read += 1
                if part and all(open_elements):
                    shown.append(html.unescape(part[:_MOST_OF_A_TEXT]))
            elif part[1] == "/":
                del open_elements[-1:]
            elif not part.startswith(("<br", "<hr", "<img", "<input", "<meta", "<link", "<!")):
                names = (part[1:6].rstrip(">") if part.startswith("<think") else "",)
                open_elements.append(may_hold_the_answer((*names, *_CLASS.findall(part[:200]))))
