"""Looks for a turn's answer on other connections: a socket, a second request, or a run of polls.

Other users' answers pass there too, so each connection is followed apart, and has to show the
answer's first 32 characters or all of it. The patrol does the searching.
"""

import heapq
import re
from collections.abc import Hashable, Iterable

from firsttoken.timing import clock
from firsttoken.turns.model_calls import ModelCall
from firsttoken.turns.origins import Origin
from firsttoken.turns.search.budget import Budget
from firsttoken.turns.search.delivery import Reading, is_keep_alive
from firsttoken.turns.search.held_writes import as_bytes, searches, store
from firsttoken.turns.search.sightings import Sighting
from firsttoken.turns.search.texts import MOST_BYTES
from firsttoken.turns.search.twins import ENOUGH_TO_TELL_APART
from firsttoken.turns.search.unpacking import GZIP_START, Unpacker
from firsttoken.turns.search.wrapped_pieces import WrappedPieces

_BUDGET_MICROSECONDS = 4_500
_CHANNELS_TO_TRY = 3
#: An answer that has not reached a telling length by now is looked for as it is.
_PATIENCE_SECONDS = 1.0
_BYTES_TO_RANK_BY = 16_384
_MOST_GLANCES, _BYTES_OF_A_GLANCE = 100, 2_048


class Search:
    """That of one turn, from its first text on."""

    def __init__(self, own: Origin, since: float) -> None:
        self._own, self.since = own, since
        self.budget = Budget(_BUDGET_MICROSECONDS)
        #: The channels that are being followed, and the time of the last write that was read.
        self._followed: dict[Hashable, tuple[Reading, float]] = {}
        self._looked_at = since
        #: Pieces that no channel can give as text: in polls whose address changes, or in binary.
        self._scattered: dict[ModelCall, WrappedPieces] = {}
        self._glances_left = _MOST_GLANCES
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
        return self.budget.has_run_out or store.lost_at > self.since

    def go_on(self, streams: list[ModelCall], *, is_last_look: bool = False) -> None:
        texts = [
            beginning
            for call in streams[-2:]
            if (answer := call.answer) is not None
            for beginning in answer.beginnings[-2:]
        ]
        is_telling = any(len(t.text) >= ENOUGH_TO_TELL_APART or t.is_whole for t in texts)
        is_due = is_last_look or is_telling or clock.now() - self.since > _PATIENCE_SECONDS
        with store.lock:
            if self not in searches or not is_due:
                return
            store.sort_inbox()
            looked_at = self._looked_at
            for key in self._most_promising({clue for t in texts for clue in _clues(t.text)}):
                origin = store.channels[key].origin
                reading = Reading.of_response(origin, self.budget, is_unpacked=True)
                self._followed[key] = reading, self.since
            self._look_for_scattered_pieces(streams[-1:], looked_at)
            for key in self._followed.keys() & store.channels.keys():
                self._follow(key, streams)
            if self.is_certain or self.has_given_up:
                self.stop()

    def _look_for_scattered_pieces(self, streams: list[ModelCall], since: float) -> None:
        if not self._glances_left:
            return
        channels = (
            channel
            for key, channel in store.channels.items()
            if channel.origin is None or key in self._followed
        )
        writes = (write for channel in channels for write in channel.since(since))
        for at, write in heapq.nsmallest(self._glances_left, writes, key=lambda each: each[0]):
            self._glances_left -= 1
            text = str(as_bytes(write[:_BYTES_OF_A_GLANCE]), "utf-8", "ignore")
            for call in streams:
                if call not in self._scattered and (answer := call.answer) is not None:
                    self._scattered[call] = WrappedPieces(answer, answer.beginnings[0])
                if pieces := self._scattered.get(call):
                    pieces.look_in(at, [text], self.budget)

    def _is_a_late_copy(self, word: Sighting) -> bool:
        pieces = None if word.call is None else self._scattered.get(word.call)
        return not word.is_streamed and pieces is not None and pieces.noticed_at < word.at

    def _most_promising(self, clues: set[bytes]) -> list[Hashable]:
        scores, looked_at, self._looked_at = {}, self._looked_at, clock.now()
        for key, channel in store.channels.items():
            is_new = key not in self._followed and channel.origin is not self._own
            if is_new and channel.writes[-1][0] > looked_at and not self.budget.has_run_out:
                writes = (_unzipped(write) for _, write in channel.since(self.since)[-64:])
                text = b"".join(map(as_bytes, writes))[-_BYTES_TO_RANK_BY:]
                scores[key] = sum(map(text.__contains__, clues))
                self.budget.spend(3 + len(text) / 100 + len(clues) * (0.05 + len(text) / 2_000))
        best = sorted(scores, key=scores.__getitem__, reverse=True)[:_CHANNELS_TO_TRY]
        return best if len(scores) <= _CHANNELS_TO_TRY else list(filter(scores.get, best))

    def _follow(self, key: Hashable, streams: list[ModelCall]) -> None:
        channel, (reading, read_until) = store.channels[key], self._followed[key]
        for at, write in channel.since(read_until):
            if self.budget.has_run_out or reading.is_certain:
                break
            self._followed[key] = reading, at
            if not is_keep_alive(write):
                reading.follow(at, _unzipped(write), streams)
        self.is_certain |= reading.is_certain

    def first_word(self) -> Sighting | None:
        """With several connections, as when a chat is open in two tabs, it is the earliest."""
        with store.lock:
            chosen = [reading.finder.choose() for reading, _ in self._followed.values()]
        telling = (word for word in chosen if word and word.is_telling)
        words = [word for word in telling if not self._is_a_late_copy(word)]
        if self.has_given_up and not self.is_certain:
            return None
        return min(words, key=lambda word: (not word.is_streamed, word.at), default=None)


def _unzipped(write: bytes | str) -> bytes | str:
    """Each poll's response is compressed by itself, and only if it is long."""
    return (write[:2] == GZIP_START and Unpacker(MOST_BYTES).unpack(write)) or write


def _clues(text: str) -> Iterable[bytes]:
    """Short pieces of a text, many of which survive its being cut into tokens and escaped."""
    start = text[:ENOUGH_TO_TELL_APART]
    for piece in re.findall(r"[A-Za-z0-9]{1,3}|[^\x00-\x7f]", start):
        yield piece.encode("utf-8", "replace")
        if not piece.isascii():
            yield b"\\u%04x" % ord(piece)
