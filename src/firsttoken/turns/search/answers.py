"""The start of a model's answer, which is held so that it can be recognised as it leaves."""

import itertools
import json
import re
from collections.abc import Callable, Iterator

# With the reasoning, at most 256 characters of one answer are held.
_MOST_OF_TEXT = 160
_MOST_OF_REASONING = 96
_MOST_OF_JSON = 16
_MOST_OF_FIELD = 24
_FIELDS_AT_EACH_END = 3
#: A string that begins later than this in structured output is not looked for.
_MOST_JSON_TO_READ = 65_536

_NOT_A_LETTER = re.compile(r"[\W\d_]+")
_LETTER = re.compile(r"[^\W\d_]")
_OPENS_JSON = re.compile(r'(?:```(?:json)?)?\[?[{\[]"')
_JSON_PIECE = re.compile(r'\\u[0-9a-fA-F]{4}|\\[^u]|"|:|[^"\\:]+|\\.{0,4}$', re.DOTALL)
_REASONING_KEY = re.compile("reason|think|thought|scratch", re.IGNORECASE)


def without_spaces(text: str) -> str:
    return "".join(text.split())


def letters_only(text: str) -> str:
    """What is left of Markdown when it is rendered, numbered lists included."""
    return _NOT_A_LETTER.sub("", text)


def first_character(simplify: Callable[[str], str], text: str) -> str:
    """That of the simplified text, or nothing. It costs far less than simplifying all of it."""
    if simplify is without_spaces:
        return text.lstrip()[:1]
    return letter[0] if (letter := _LETTER.search(text)) else ""


def shared_length(one: str, other: str) -> int:
    """For how many characters two texts begin alike."""
    differences = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


class Beginning:
    """The first characters of a text that the user may be shown, in one simplified form."""

    __slots__ = ("_room", "is_whole", "simplify", "text")

    def __init__(self, simplify: Callable[[str], str], room: int) -> None:
        self.simplify, self._room = simplify, room
        self.text = ""
        #: The model has finished this text.
        self.is_whole = False

    @property
    def is_full(self) -> bool:
        return len(self.text) >= self._room

    def add(self, piece: str) -> None:
        if not self.is_full:
            self.text = (self.text + self.simplify(piece[: 4 * self._room]))[: self._room]

    def shorten(self, room: int) -> None:
        self._room, self.text = room, self.text[:room]


class _Letters(Beginning):
    """The letters of another beginning, which need no room of their own."""

    __slots__ = ("_source",)

    def __init__(self, source: Beginning) -> None:
        super().__init__(letters_only, 0)
        self._source = source

    @property
    def is_full(self) -> bool:
        return self._source.is_full

    def add(self, piece: str) -> None:
        self.text = letters_only(self._source.text)


class Answer:
    """What one call has said so far: as it came, as letters, and as the strings of its JSON."""

    def __init__(self) -> None:
        self._exact = Beginning(without_spaces, _MOST_OF_TEXT)
        self._reasoning = Beginning(without_spaces, _MOST_OF_REASONING)
        self._as_text: list[Beginning] = [self._exact, _Letters(self._exact)]
        self._fields: _Fields | None = None
        #: When each piece came, and the length of the exact text before it.
        self._growth: list[tuple[float, int]] = []

    def length_at(self, moment: float, beginning: Beginning) -> int:
        """How much of this text the model had said by then. A write may be read some time later."""
        if beginning in self._as_text and self._growth and self._growth[-1][0] > moment:
            length = next(length for at, length in self._growth if at > moment)
            return len(beginning.simplify(self._exact.text[:length]))
        return len(beginning.text)

    def pieces_after(self, length: int, beginning: Beginning) -> Iterator[str]:
        """The pieces in which the model said the rest of its exact text."""
        if beginning is self._exact:
            starts = [before for _, before in self._growth if before >= length]
            for start, end in itertools.pairwise([*starts, len(beginning.text)]):
                yield beginning.text[start:end]

    @property
    def beginnings(self) -> list[Beginning]:
        return self._as_text if self._fields is None else [self._exact, *self._fields.values]

    @property
    def wants_more(self) -> bool:
        return not self._exact.is_full if self._fields is None else self._fields.wants_more

    def add_reasoning(self, piece: str) -> None:
        self._reasoning.add(piece)

    def add_text(self, piece: str, now: float) -> None:
        before = self._exact.text
        if not self._exact.is_full and not piece.isspace():
            self._growth.append((now, len(before)))
        for beginning in self._as_text:
            beginning.add(piece)
        if self._fields is not None:
            self._fields.add(piece)
        elif len(before) < _MOST_OF_JSON and _OPENS_JSON.match(self._exact.text):
            self._exact.shorten(_MOST_OF_JSON)
            self._as_text, self._fields = [self._exact], _Fields()
            self._fields.add(before + piece)

    def finish(self) -> None:
        for beginning in self.beginnings:
            beginning.is_whole = True

    def shared_with_reasoning(self, beginning: Beginning) -> int:
        """For how many characters this text and the call's reasoning begin alike."""
        reasoning = beginning.simplify(self._reasoning.text)
        return shared_length(beginning.text, reasoning)


class _Fields:
    """Reads JSON as it streams, and keeps the start of its first and its latest string values."""

    def __init__(self) -> None:
        self.values: list[Beginning] = []
        self._string: Beginning | None = None
        self._closed: Beginning | None = None
        self._is_reasoning = False
        self._escape_so_far = ""
        self._read = 0

    @property
    def wants_more(self) -> bool:
        return self._read < _MOST_JSON_TO_READ

    def add(self, piece: str) -> None:
        text, self._escape_so_far = self._escape_so_far + piece[:_MOST_JSON_TO_READ], ""
        self._read += len(piece)
        for part in _JSON_PIECE.findall(text):
            if part == '"':
                self._open_or_close()
            elif self._string is not None:
                self._add_to_string(self._string, part)
            elif part == ":" and (key := self._closed) is not None:
                self._is_reasoning = _REASONING_KEY.search(key.text) is not None
                self.values = [value for value in self.values if value is not key]

    def _open_or_close(self) -> None:
        if self._string is not None:
            self._string.is_whole = True
            self._closed, self._string = self._string, None
            return
        # Only a colon after it will show that the string is a key.
        self._string = Beginning(without_spaces, _MOST_OF_FIELD)
        if not self._is_reasoning:
            first, rest = self.values[:_FIELDS_AT_EACH_END], self.values[_FIELDS_AT_EACH_END:]
            self.values = [*first, *rest[1 - _FIELDS_AT_EACH_END :], self._string]

    def _add_to_string(self, string: Beginning, part: str) -> None:
        if part[0] != "\\":
            string.add(part)
        elif len(part) < (6 if part[1:2] == "u" else 2):
            self._escape_so_far = part
        elif part[1] in 'u"\\/':
            string.add(json.loads(f'"{part}"'))
            if part[1] == "u":  # An emoji comes as two escapes, which stand for one character.
                pairs = string.text.encode("utf-16", "surrogatepass")
                string.text = pairs.decode("utf-16", "surrogatepass")
