"""Follows what is written to one user: the first byte, the first word, and the gaps after it."""

import re
import zlib

from firsttoken.turns.first_word import FirstWordFinder, Sighting
from firsttoken.turns.model_calls import ModelCall
from firsttoken.turns.writes import MOST_BYTES, WriteReader

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_MOST_TO_UNPACK = 4 * MOST_BYTES
_LONGEST_KEEP_ALIVE = 160
_PING = r"(ping|pong|heartbeat|keep[-_ ]?alive|typing)"
_KEEP_ALIVE = re.compile(
    rf"""\s*(?:$ | event:\s*{_PING}\b | (?:data:\s*)?(?:
        \{{\s*\}}\s*$ | \{{\s*"{_PING}" | \{{\s*"(?:type|event|status|op)"\s*:\s*"{_PING}"
    ) | (?:data:\s*\[?{_PING}\]?\s*$))""",
    re.IGNORECASE | re.VERBOSE,
)
_COMMENTS = re.compile(r"(?::[^\n]*\n|\s)*$")
#: With this many different writes after a model's text, the user has probably been reading it.
_WRITES_OF_AN_ANSWER = 4


def is_keep_alive(write: bytes | str, *, may_be_comment: bool = False) -> bool:
    if len(write) > _LONGEST_KEEP_ALIVE:
        return False
    text = write if isinstance(write, str) else str(write, "latin-1")
    return bool(_KEEP_ALIVE.match(text) or (may_be_comment and _COMMENTS.match(text)))


class Delivery:
    """Made when a turn needs it, so that a request with no model call has none."""

    def __init__(self, content_type: str = "", encoding: str = "") -> None:
        self._reader: WriteReader | None = WriteReader(content_type)
        self._is_events = "event-stream" in content_type
        self._is_packed = encoding not in ("", "identity")
        self._unpacker = zlib.decompressobj(_GZIP_OR_ZLIB) if self._is_packed else None
        self._finder: FirstWordFinder | None = FirstWordFinder()
        self._first_word: Sighting | None = None
        self._last_write = 0.0
        self._writes_after_text: set[int] = set()

    @property
    def is_settled(self) -> bool:
        return self._finder is None

    @property
    def has_written_after_text(self) -> bool:
        return bool(self._writes_after_text)

    @property
    def may_have_shown_text(self) -> bool:
        """Whether the text may have left in a form that we cannot read."""
        return len(self._writes_after_text) >= _WRITES_OF_AN_ANSWER

    def wrote(
        self, now: float, write: bytes | str, streams: list[ModelCall], longest_pause: float
    ) -> None:
        finder = self._finder
        if finder is None:
            if self._first_word is not None:
                self._note_gap(now, write, [self._first_word], longest_pause)
            return
        self._note_gap(now, write, finder.sightings, longest_pause)
        plain = self._unpacked(write) if self._is_packed else write
        if not any(call.first_text is not None and call.first_text <= now for call in streams):
            return
        if not self.may_have_shown_text and not self._is_keep_alive(plain or write):
            self._writes_after_text.add(hash(repr((plain or write)[:256])))
        if plain and self._reader is not None and (trails := finder.open_trails(streams)):
            is_certain = finder.follow(trails, now, self._reader.texts_in(plain))
            if is_certain:
                self.settle(finder.choose(), streams)

    def _is_keep_alive(self, write: bytes | str) -> bool:
        return is_keep_alive(write, may_be_comment=self._is_events)

    def _note_gap(
        self, now: float, write: bytes | str, sightings: list[Sighting], longest_pause: float
    ) -> None:
        # In a compressed body, a keep-alive could not be told from a word.
        if self._is_packed or self._is_keep_alive(write):
            return
        gap = now - self._last_write
        if gap <= longest_pause or not sightings:
            self._last_write = now
            for sighting in sightings:
                if sighting.longest_gap is None or gap > sighting.longest_gap:
                    sighting.longest_gap = gap

    def _unpacked(self, write: bytes | str) -> bytes:
        """Empty from the moment that the body cannot be read within our limits."""
        unpacker, self._unpacker = self._unpacker, None
        if unpacker is None or isinstance(write, str):
            return b""
        try:
            plain = unpacker.decompress(write[:_MOST_TO_UNPACK], _MOST_TO_UNPACK)
        except zlib.error:
            return b""
        if not unpacker.unconsumed_tail and len(write) <= _MOST_TO_UNPACK:
            self._unpacker = unpacker
        return plain

    def settle(self, first_word: Sighting | None, streams: list[ModelCall]) -> None:
        """Stop looking, and let go of all the text that was held for it."""
        self._first_word = first_word
        self._finder = self._reader = self._unpacker = None
        for call in streams:
            call.answer = None

    def mark_first_word(self, first_word: Sighting, streams: list[ModelCall]) -> None:
        self._last_write = first_word.at
        self.settle(first_word, streams)

    def first_word(self, streams: list[ModelCall], *, was_cut_short: bool) -> Sighting | None:
        if self._finder is not None:
            self.settle(self._finder.choose(was_cut_short=was_cut_short), streams)
        word = self._first_word
        return None if word is None or word.was_reasoning else word
