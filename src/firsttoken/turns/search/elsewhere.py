"""Looks for a turn's answer on other connections: a socket, a second request, or a run of polls.

Other users' answers pass there too, so each connection is followed apart, and has to show the
answer's first 32 characters or all of it. A write is only put aside as it is made, and only while
some turn is looking. The patrol does the searching.
"""

import collections
import os
import re
import threading
import zlib
from collections.abc import Hashable, Iterable

from firsttoken.timing import clock
from firsttoken.turns.model_calls import ModelCall
from firsttoken.turns.origins import Origin
from firsttoken.turns.search.budget import Budget
from firsttoken.turns.search.delivery import Reading, is_keep_alive
from firsttoken.turns.search.sightings import Sighting
from firsttoken.turns.search.texts import MOST_BYTES
from firsttoken.turns.search.twins import ENOUGH_TO_TELL_APART
from firsttoken.turns.search.writes import both_ends

_BUDGET_MICROSECONDS = 4_500
MOST_HELD_BYTES = 8 * 2**20
LONGEST_HELD_SECONDS = 5.0
_BYTES_OF_A_WRITE = 256
_START_OF_A_LONG_WRITE = 16_384
_CHANNELS_TO_TRY = 3
#: An answer that has not reached a telling length by now is looked for as it is.
_PATIENCE_SECONDS = 1.0
_BYTES_TO_RANK_BY = 16_384
# A poll's cursor and its cache buster change each time, while its session id stays.
_PASSING_PARAMETER = re.compile(r"(?:^|&)(?:(?:t|_)=[^&]*|[^=&]*=[\d.]*(?=&|$))")

#: While this is empty, no write is put aside.
searches: set["Search"] = set()


class _Channel:
    """The recent writes of one connection, or of the polls of one address."""

    def __init__(self, origin: Origin | None) -> None:
        self.origin = origin
        self.writes: collections.deque[tuple[float, bytes | str]] = collections.deque()

    def since(self, moment: float) -> list[tuple[float, bytes | str]]:
        return [write for write in self.writes if write[0] > moment]


class _Store:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.inbox: collections.deque[tuple[float, Origin, bytes | str, bool]] = collections.deque()
        self.channels: dict[Hashable, _Channel] = {}
        self.size = 0
        #: When a write last found no room.
        self.lost_at = -1.0

    def sort_inbox(self) -> None:
        for _ in range(len(self.inbox)):
            at, origin, write, is_whole = self.inbox.popleft()
            key = _key_of_polls(origin) if is_whole else origin
            if (channel := self.channels.get(key)) is None:
                channel = self.channels[key] = _Channel(None if is_whole else origin)
            channel.writes.append((at, write))

    def forget_old_writes(self) -> None:
        self.sort_inbox()
        oldest_needed = min((search.since for search in searches.copy()), default=clock.now())
        before, size = max(oldest_needed, clock.now() - LONGEST_HELD_SECONDS), 0
        for key, channel in list(self.channels.items()):
            while channel.writes and channel.writes[0][0] <= before:
                channel.writes.popleft()
            size += sum(len(write) + _BYTES_OF_A_WRITE for _, write in channel.writes)
            if not channel.writes:
                del self.channels[key]
        self.size = size


_store = _Store()


def _key_of_polls(origin: Origin) -> tuple[object, str]:
    path, query = origin.address
    return path, query and _PASSING_PARAMETER.sub("", _as_bytes(query).decode("latin-1"))


def _as_bytes(write: bytes | str) -> bytes:
    return write.encode("utf-8", "replace") if isinstance(write, str) else write


def put_aside(now: float, origin: Origin, write: bytes | str, *, is_whole: bool) -> None:
    """`is_whole` says that this write is all of its response, as that of a poll is."""
    if _store.size > MOST_HELD_BYTES:
        _store.lost_at = now
        return
    kept = both_ends(write, _START_OF_A_LONG_WRITE)
    _store.size += len(kept) + _BYTES_OF_A_WRITE
    _store.inbox.append((now, origin, kept, is_whole))


def tidy() -> bool:
    """Returns true if any write is still held."""
    with _store.lock:
        _store.forget_old_writes()
        return bool(_store.channels)


class Search:
    """That of one turn, from its first text on."""

    def __init__(self, own: Origin, since: float) -> None:
        self._own, self.since = own, since
        self.budget = Budget(_BUDGET_MICROSECONDS)
        #: The channels that are being followed, and the time of the last write that was read.
        self._followed: dict[Hashable, tuple[Reading, float]] = {}
        self._looked_at = since
        self.is_certain = False
        searches.add(self)

    def stop(self) -> None:
        searches.discard(self)

    @property
    def is_looking(self) -> bool:
        return self in searches

    def resume(self) -> None:
        """Another stream has text, which may be the answer."""
        if self not in searches and not self.is_certain:
            self.budget.renew()
            self.since = self._looked_at = clock.now()
            searches.add(self)

    @property
    def has_given_up(self) -> bool:
        return self.budget.has_run_out or _store.lost_at > self.since

    def go_on(self, streams: list[ModelCall], *, is_last_look: bool = False) -> None:
        texts = [
            beginning
            for call in streams[-2:]
            if (answer := call.answer) is not None
            for beginning in answer.beginnings[-2:]
        ]
        is_telling = any(len(t.text) >= ENOUGH_TO_TELL_APART or t.is_whole for t in texts)
        is_due = is_last_look or is_telling or clock.now() - self.since > _PATIENCE_SECONDS
        with _store.lock:
            if self not in searches or not is_due:
                return
            _store.sort_inbox()
            for key in self._most_promising({clue for t in texts for clue in _clues(t.text)}):
                origin = _store.channels[key].origin
                self._followed[key] = Reading.of_response(origin, self.budget), self.since
            for key in self._followed.keys() & _store.channels.keys():
                self._follow(key, streams)
            if self.is_certain or self.has_given_up:
                self.stop()

    def _most_promising(self, clues: set[bytes]) -> list[Hashable]:
        scores, looked_at, self._looked_at = {}, self._looked_at, clock.now()
        for key, channel in _store.channels.items():
            is_new = key not in self._followed and channel.origin is not self._own
            if is_new and channel.writes[-1][0] > looked_at and not self.budget.has_run_out:
                writes = (_unzipped(write) for _, write in channel.since(self.since)[-64:])
                text = b"".join(map(_as_bytes, writes))[-_BYTES_TO_RANK_BY:]
                scores[key] = sum(map(text.__contains__, clues))
                self.budget.spend(3 + len(text) / 100 + len(clues) * (0.05 + len(text) / 2_000))
        best = sorted(scores, key=scores.__getitem__, reverse=True)[:_CHANNELS_TO_TRY]
        return best if len(scores) <= _CHANNELS_TO_TRY else list(filter(scores.get, best))

    def _follow(self, key: Hashable, streams: list[ModelCall]) -> None:
        channel, (reading, read_until) = _store.channels[key], self._followed[key]
        for at, write in channel.since(read_until):
            if self.budget.has_run_out or reading.is_certain:
                break
            self._followed[key] = reading, at
            if not is_keep_alive(write):
                unpacked = _unzipped(write) if channel.origin is None else reading.unpacked(write)
                reading.follow(at, unpacked, streams)
        self.is_certain |= reading.is_certain

    def first_word(self) -> Sighting | None:
        """With several connections, as when a chat is open in two tabs, it is the earliest."""
        with _store.lock:
            chosen = [reading.finder.choose() for reading, _ in self._followed.values()]
        words = [word for word in chosen if word and word.is_telling]
        if self.has_given_up and not self.is_certain:
            return None
        return min(words, key=lambda word: (not word.is_streamed, word.at), default=None)


def _unzipped(write: bytes | str) -> bytes | str:
    """Each poll's response is compressed by itself, and only if it is long."""
    if write[:2] != b"\x1f\x8b" or isinstance(write, str):
        return write
    try:
        return zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(write, MOST_BYTES)
    except zlib.error:
        return write


def _clues(text: str) -> Iterable[bytes]:
    """Short pieces of a text, many of which survive its being cut into tokens and escaped."""
    start = text[:ENOUGH_TO_TELL_APART]
    for piece in re.findall(r"[A-Za-z0-9]{1,3}|[^\x00-\x7f]", start):
        yield piece.encode("utf-8", "replace")
        if not piece.isascii():
            yield b"\\u%04x" % ord(piece)


def _forget_all() -> None:
    searches.clear()
    _store.__init__()  # type: ignore[misc]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_all)
