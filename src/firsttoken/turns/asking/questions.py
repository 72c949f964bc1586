"""What users have sent lately, as the program read it. It is held in memory and never recorded."""

import collections
import contextlib
import json
import os
import re
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import unquote_plus

from firsttoken.timing import clock
from firsttoken.turns import patrol, protobuf

if TYPE_CHECKING:
    from firsttoken.turns.turn import Turn

LONGEST_HELD_SECONDS = 300.0
MOST_HELD_BYTES = 4 * 2**20
#: Of a long request, this much of its start is held, and of its end, where the question usually is.
_START_BYTES, _END_BYTES = 32 * 2**10, 96 * 2**10
#: What a turn takes up besides its text, and a piece besides its bytes.
_BYTES_OF_A_TURN, _BYTES_OF_A_PIECE = 1_500, 64
_MOST_VALUES = 4_000
_MOST_SENTENCES = 64

_QUOTED = re.compile(r'(?:[^"\\]+|\\.)+', re.DOTALL)
_IN_A_LIST = re.compile(rb'[\[,]\s*("[^"\\]*(?:\\.[^"\\]*)*")(?=\s*[,\]])')
_FORM = re.compile(r"[\w.%\[\]-]+=[^\s\"]*")
_FORM_VALUE = re.compile(r"=([^&]+)")
_PART_OF_A_FORM = re.compile(r'name="[^"\r\n]*"\r\n(?:[^\r\n]+\r\n)*\r\n(.*?)\r\n--', re.DOTALL)
_SEPARATOR = "\0"

#: The turns whose questions are held, oldest first.
_held: "collections.OrderedDict[Turn, None]" = collections.OrderedDict()
_held_bytes = 0
_lock = threading.RLock()


def normal_form(text: str) -> str:
    return " ".join(text.split())


def is_sentence(text: str) -> bool:
    """Whether finding this inside another text means something. An id or a setting would not."""
    return (len(text) >= 10 and " " in text) or (len(text) >= 4 and not text.isascii())


class Question:
    """The query and the body of one request, or one message on a socket."""

    __slots__ = ("_pieces", "_query", "_values", "size")

    def __init__(self) -> None:
        self._query: bytes | str = b""
        self._pieces: list[bytes | str] = []
        #: Its strings, with a separator around each. They are worked out on first use.
        self._values: str | None = None
        self.size = _BYTES_OF_A_TURN

    def add(self, piece: bytes | str, *, is_query: bool) -> None:
        self._values = None
        if is_query:
            self._query = piece = piece[:_START_BYTES]
        else:
            self._pieces.append(piece)
        self.size += len(piece) + _BYTES_OF_A_PIECE
        if self.size > 2 * (_START_BYTES + _END_BYTES):
            whole = self._body()
            if len(whole) > _START_BYTES + _END_BYTES:
                whole = whole[:_START_BYTES] + b"\n" + whole[-_END_BYTES:]
            self._pieces = [whole]
            self.size = _BYTES_OF_A_TURN + len(self._query) + len(whole)

    def _body(self) -> bytes:
        ends = (p if len(p) <= 4 * _END_BYTES else _ends_of(p) for p in self._pieces)
        return b"".join(p.encode("utf-8", "replace") if isinstance(p, str) else p for p in ends)

    def has_as_json(self, quoted: bytes) -> bool:
        """A quick look for the commonest case, which needs no decoding."""
        return any(type(piece) is bytes and quoted in piece for piece in self._pieces)

    def has_whole(self, text: str) -> bool:
        """Whether one of its strings is this text, or has it inside, as after a command."""
        needle = text if is_sentence(text) else f"{_SEPARATOR}{text}{_SEPARATOR}"
        return needle in self._all_values()

    def sentences(self) -> list[str]:
        found = list(filter(is_sentence, self._all_values().split(_SEPARATOR)))
        del found[_MOST_SENTENCES // 4 : -(_MOST_SENTENCES * 3 // 4)]
        return found

    def unnamed_values(self) -> list[str]:
        """The strings of its JSON that stand in a list, and not under a key."""
        found = []
        for quoted in _IN_A_LIST.findall(self._body())[-_MOST_SENTENCES:]:
            with contextlib.suppress(ValueError):
                found.append(normal_form(json.loads(quoted)))
        return found

    def _all_values(self) -> str:
        if (values := self._values) is None:
            body, query = self._body(), self._query
            found = [*_form_values(query if isinstance(query, str) else str(query, "latin-1"))]
            found += _values_of(body)
            found += (text for _, text in protobuf.Strings(body).found)
            distinct = dict.fromkeys(map(normal_form, found))
            values = self._values = _SEPARATOR.join(("", *distinct, ""))
        return values


def _ends_of(piece: bytes | str) -> bytes | str:
    return piece[:_START_BYTES] + piece[-_END_BYTES:]  # type: ignore[operator]


def _values_of(body: bytes) -> Iterator[str]:
    text = str(body, "utf-8", "replace")
    if text.startswith("--"):
        for value in _PART_OF_A_FORM.findall(text):
            if "\ufffd" not in value:
                yield from _with_quoted(value)
    elif _FORM.fullmatch(text):
        yield from _form_values(text)
    elif not protobuf.CONTROL_CHARACTER.search(body, 0, 256):
        yield from _with_quoted(text)


def _form_values(text: str) -> Iterator[str]:
    for value in _FORM_VALUE.findall(text)[-_MOST_VALUES:]:
        yield from _with_quoted(unquote_plus(value))


def _with_quoted(text: str, depth: int = 0) -> Iterator[str]:
    """The text, unless it is JSON, and JSON's strings. The JSON may have a prefix, or be cut."""
    may_be_json = depth < 2 and ('{"' in text or '["' in text or '":' in text or text[:1] == '"')
    if depth or not text.rstrip().endswith(("}", "]")) or not may_be_json:
        yield text
    for part in _QUOTED.findall(text)[-_MOST_VALUES:] if may_be_json else ():
        if "\\" not in part:
            if part.strip(" \r\n\t{}[]:,0123456789.") or part.isdigit():
                yield part
        else:
            with contextlib.suppress(ValueError):
                yield from _with_quoted(json.loads(f'"{part}"', strict=False), depth + 1)


def hold(turn: "Turn", piece: bytes | str, *, is_query: bool = False) -> None:
    """The program has read this piece of the turn's question."""
    global _held_bytes
    with _lock:
        if (question := turn.question) is None:
            question = turn.question = Question()
            _held[turn] = None
        else:
            _held_bytes -= question.size
        question.add(piece, is_query=is_query)
        _held_bytes += question.size
        while _held_bytes > MOST_HELD_BYTES:
            _let_oldest_go()
    patrol.come_within(LONGEST_HELD_SECONDS)


def let_go(turn: "Turn") -> None:
    global _held_bytes
    with _lock:
        _held.pop(turn, None)
        if turn.question is not None:
            _held_bytes -= turn.question.size
        turn.question = None


def _let_oldest_go() -> None:
    let_go(next(iter(_held)))


def held_since(moment: float) -> "list[Turn]":
    """The turns that arrived after this moment and whose questions are held, newest first."""
    found = []
    with _lock:
        for turn in reversed(_held):
            if turn.arrival > moment:
                found.append(turn)
            elif turn.arrival < moment - 1:  # A body is read a little after its request arrives.
                break
    return found


def _let_old_ones_go() -> None:
    with _lock:
        while _held:
            time_left = next(iter(_held)).arrival + LONGEST_HELD_SECONDS - clock.now()
            if time_left > 1:
                patrol.come_within(min(time_left, LONGEST_HELD_SECONDS))
                return
            _let_oldest_go()


def forget_all() -> None:
    """Also runs in a forked child, where another thread's hold on the lock would never end."""
    global _lock, _held_bytes
    _lock = threading.RLock()
    while _held:
        _let_oldest_go()
    _held_bytes = 0


patrol.chores.append(_let_old_ones_go)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forget_all)
