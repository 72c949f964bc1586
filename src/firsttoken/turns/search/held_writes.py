"""Holds what is written to all connections, while some turn looks for its answer elsewhere.

A write is only put aside as it is made. The patrol sorts it into a channel, which is one connection
or the polls of one address.
"""

import collections
import os
import re
import threading
from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

from firsttoken.timing import clock
from firsttoken.turns.origins import Origin
from firsttoken.turns.search.unpacking import Unpacker
from firsttoken.turns.search.writes import both_ends

if TYPE_CHECKING:
    from firsttoken.turns.search.elsewhere import Search

MOST_HELD_BYTES = 8 * 2**20
LONGEST_HELD_SECONDS = 5.0
_BYTES_OF_A_WRITE = 256
_START_OF_A_LONG_WRITE = 16_384
# A poll's cursor and its cache buster change each time, while its session id stays.
_PASSING_PARAMETER = re.compile(
    r"(?:^|&)(?:(?:t|_|(?:after|cursor|since|last)\w*)=[^&]*|[^=&]*=[\d.]*(?=&|$))"
)

#: While this is empty, no write is put aside.
searches: set["Search"] = set()


class Write(NamedTuple):
    at: float
    origin: Origin
    body: bytes | str
    #: Its place in its response. A socket's message is neither.
    is_first: bool = False
    is_last: bool = False
    #: All that a response in gzip has written before. Such a body is read only from its start.
    packed_before: bytes | None = None


class Channel:
    def __init__(self, origin: Origin | None) -> None:
        """Polls have no one origin."""
        self.origin = origin
        self.writes: collections.deque[tuple[float, bytes | str]] = collections.deque()
        self._unpacker: Unpacker | None = None
        self._packed_bytes = 0

    def add(self, write: Write) -> None:
        body, before = write.body, write.packed_before
        if before is not None and self.origin is not None:
            if self._unpacker is None or len(before) != self._packed_bytes:
                self._unpacker = Unpacker()
                self._unpacker.unpack(before)
            self._packed_bytes = len(before) + len(body)
            body = both_ends(self._unpacker.unpack(body), _START_OF_A_LONG_WRITE)
        self.writes.append((write.at, body))

    def since(self, moment: float) -> list[tuple[float, bytes | str]]:
        return [write for write in self.writes if write[0] > moment]


class _Store:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.inbox: collections.deque[Write] = collections.deque()
        self.channels: dict[Hashable, Channel] = {}
        self.size = 0
        #: When a write last found no room.
        self.lost_at = -1.0

    def sort_inbox(self) -> None:
        writes = [self.inbox.popleft() for _ in range(len(self.inbox))]
        continued = {write.origin for write in writes if not write.is_first}
        for write in writes:
            origin = write.origin
            is_a_poll = write.is_first and origin not in continued and _is_all(write)
            key = _key_of_polls(origin) if is_a_poll else origin
            if (channel := self.channels.get(key)) is None:
                channel = self.channels[key] = Channel(None if is_a_poll else origin)
            channel.add(write)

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


store = _Store()


def _is_all(first: Write) -> bool:
    """Middleware often sends a whole body as a stream of one piece, and then an empty one."""
    has_ended = first.is_last or not first.origin.is_open
    return has_ended or first.origin.header("content-length") == str(len(first.body))


def _key_of_polls(origin: Origin) -> tuple[object, str]:
    path, query = origin.address
    return path, query and _PASSING_PARAMETER.sub("", as_bytes(query).decode("latin-1"))


def as_bytes(write: bytes | str) -> bytes:
    return write.encode("utf-8", "replace") if isinstance(write, str) else write


def put_aside(
    now: float,
    origin: Origin,
    body: bytes | str,
    is_first: bool = False,
    is_last: bool = False,
    packed_before: bytes | None = None,
) -> None:
    if store.size > MOST_HELD_BYTES:
        store.lost_at = now
        return
    kept = both_ends(body, _START_OF_A_LONG_WRITE)
    store.size += len(kept) + len(packed_before or b"") + _BYTES_OF_A_WRITE
    store.inbox.append(Write(now, origin, kept, is_first, is_last, packed_before))


def tidy() -> bool:
    """Returns true if any write is still held."""
    with store.lock:
        store.forget_old_writes()
        return bool(store.channels)


def _forget_all() -> None:
    searches.clear()
    store.__init__()  # type: ignore[misc]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_all)
