"""The account of one stream's time.

Every moment belongs either to the provider (from when the program asks until something arrives)
or to the program. A gap is the provider's time between two content chunks, so empty keep-alive
chunks cannot hide a stall and a slow reader cannot cause one. Time in which the provider shows that
it is working is its own too, but is no gap.
"""

import math
import struct
from collections.abc import Callable, Iterable
from typing import Protocol, TypeAlias

from firsttoken import semconv
from firsttoken.semconv import KIND_REASONING, KIND_TEXT
from firsttoken.timing.output import KINDS_OF_WORDS, ChunkOutput, utf8_size
from firsttoken.timing.samples import ChunkSamples
from firsttoken.timing.think_tags import FIRST_CHARACTERS, OPENING_TAGS, ThinkTags

_NO_ROUTINE = -math.inf
_MOST_RECORDS = 32
# No SDK takes this long to parse a chunk, so the chunk was not there when the program asked.
_SURE_WAIT_SECONDS = 0.05
# A shorter wait than this is the SDK's parsing of a chunk that was there, on a blocked loop too.
_PARSING_SECONDS = 0.005
# How much longer than a stall the provider's own tool may be silent, before it shows as one.
_TOOL_PATIENCE_SECONDS = 60.0

#: A time and a gap, and then the totals so far: gaps, content chunks, bytes and counted tokens.
Point: TypeAlias = tuple[float, float, float, int, int, float]
# A point takes a quarter of the memory when it is packed. A server's count can be of any size.
_PACKED_POINT = struct.Struct("dddqqd")
#: Where a run of output begins, with the gap that led up to it; where its records begin;
#: and for how long its first chunk may have lain unread.
RunStart: TypeAlias = tuple[Point, int, float]


class EventLoop(Protocol):
    """The loop on which a stream is read. While it is blocked, the time is the program's."""

    def is_blocked(self, now: float) -> bool: ...

    def time_blocked(self, since: float, now: float) -> float: ...

    def blockers_within(self, seconds: float, now: float) -> list[tuple[str, float]]: ...


class Timeline:
    __slots__ = (
        "_has_broken_off",
        "_last_wait",
        "_last_wait_end",
        "_next_sample",
        "_opened_as_text",
        "_record_gap",
        "_records",
        "_routine_gap",
        "_runs_tool",
        "_tags",
        "answer_start",
        "asked",
        "blockers",
        "chunks",
        "counted_chunks",
        "counted_tokens",
        "counts_chunks",
        "faults",
        "first_answer",
        "first_kind",
        "first_text",
        "first_token",
        "gap_total",
        "headers",
        "last_output",
        "last_reasoning",
        "last_restart",
        "longest_gap",
        "loop",
        "loop_blocked",
        "on_gap",
        "on_output",
        "open_gap",
        "samples",
        "silent_chunks",
        "size",
        "stall_seconds",
        "stalls",
        "start",
        "token_start",
        "trusted",
        "wait_for_first_token",
        "work_time",
    )

    def __init__(self, start: float, stall_seconds: float, *, counts_chunks: bool = True) -> None:
        self.start = start
        self.stall_seconds = stall_seconds
        #: When the program began its current wait for the provider; None while it is not waiting.
        self.asked: float | None = start
        #: False once a chunk or a clock reading was missed: nothing later is a true measurement.
        self.trusted = True
        #: How often an exception of ours has made it miss something.
        self.faults = 0
        self.headers: float | None = None
        self.first_token: float | None = None
        self.first_kind = semconv.KIND_TEXT
        self.first_answer: float | None = None
        #: When the first output came that a person would read or hear as the answer.
        self.first_text: float | None = None
        self.last_output = start
        self._last_wait_end = start
        #: False if chunks may have passed without being counted.
        self.counts_chunks = counts_chunks
        self.chunks = 0
        self.silent_chunks = 0
        self.size = 0
        #: The content chunks that came with a token count, and the sum of those counts.
        self.counted_chunks = 0
        self.counted_tokens = 0
        self.wait_for_first_token = 0.0
        #: The provider's time since the last content chunk, not counting the current wait.
        self.open_gap = 0.0
        self.gap_total = 0.0
        self.longest_gap = 0.0
        self.stalls = 0
        #: The time after the first token in which the provider showed that it was working.
        self.work_time = 0.0
        self.last_reasoning: float | None = None
        #: When output last went on after such work, or in another response.
        self.last_restart: float | None = None
        self.token_start: RunStart | None = None
        self.answer_start: RunStart | None = None
        #: The content chunk before each gap that was the longest so far, of the reasoning and then
        #: of the answer. A burst that opens either of them ends at one of these.
        self._records = b""
        self._record_gap = _NO_ROUTINE
        self._last_wait = 0.0
        self._runs_tool = self._has_broken_off = self._opened_as_text = False
        self._tags: ThinkTags | None = None
        self.loop: EventLoop | None = None
        #: The time in which a blocked loop kept a chunk from being seen.
        self.loop_blocked = 0.0
        #: How long each function was seen to block the loop. None unless that is asked for.
        self.blockers: dict[str, float] | None = None
        self.samples: ChunkSamples | None = None
        self.on_gap: Callable[[float], object] | None = None
        #: Is given the time, kind and text of each output, for as long as it returns true. Text
        #: and refusals are the answer's own words, and are empty only where those are not known.
        self.on_output: Callable[[float, str, str], object] | None = None
        self._next_sample = 0
        # Text that arrives within this gap changes nothing but the running totals.
        self._routine_gap = _NO_ROUTINE

    @property
    def last_arrival(self) -> float:
        """When the provider's part last ended, with output or without."""
        return max(self._last_wait_end, self.last_output)

    @property
    def has_tags(self) -> bool:
        return self._tags is not None

    def keep_samples(self, samples: ChunkSamples) -> None:
        self.samples = samples
        self._next_sample = samples.next_number

    def tell_gaps_to(self, listener: Callable[[float], object]) -> None:
        self.on_gap = listener

    def tell_output_to(self, listener: Callable[[float, str, str], object]) -> None:
        self.on_output = listener

    def note_headers(self, now: float) -> None:
        """The headers of a response that will stream have arrived."""
        if self.first_token is None and self.trusted:
            self.headers = now

    def arrive(self, now: float, output: ChunkOutput) -> None:
        """The chunk that the program asked for is here. Runs for every chunk: keep it short."""
        gap = now - self.asked  # type: ignore[operator]
        self.chunks += 1
        if gap <= self._routine_gap and type(output) is str and "<" not in output:
            self.size += len(output) if output.isascii() else utf8_size(output)
            self.gap_total += gap
            self.last_output = now
            self.asked = None
            if self._next_sample and self.chunks == self._next_sample:
                self._sample(now, utf8_size(output), None)
        else:
            self._arrive_in_full(now, gap, output)

    def arrive_together(self, now: float, outputs: Iterable[ChunkOutput]) -> None:
        """One read has brought any number of chunks, as a piece of a raw body does."""
        for output in outputs:
            self.arrive(now, output)
            self.asked = now

    def mark_chunk(self, now: float, output: ChunkOutput) -> None:
        """The program marks a chunk by hand, and is taken to wait for the next one at once."""
        self.counts_chunks = True
        self.arrive(now, output)
        self.asked = now

    def mark_first_token(self, now: float, kind: str) -> None:
        """The program marks the first token by hand, and perhaps none of the chunks."""
        self.mark_output(now, kind)
        self.asked = self.last_output

    def _arrive_in_full(self, now: float, wait: float, output: ChunkOutput) -> None:
        self._last_wait = wait if self.loop is None else self._less_blocked_time(now, wait)
        self.open_gap += self._last_wait
        self.asked, self._last_wait_end, self._routine_gap = None, now, _NO_ROUTINE
        kind, size, tokens = "", None, None
        if output:
            kind, text, tokens, answer, runs_tool = (
                (KIND_TEXT, output, None, None, False) if isinstance(output, str) else output
            )
            if self._runs_tool or not kind:
                self._note_work()
            self._runs_tool = runs_tool
        if kind:
            self.mark_output(now, kind, text, answer)
            size = len(text) if text.isascii() else utf8_size(text)
            self.size += size
            if tokens is not None:
                self.counted_chunks += 1
                self.counted_tokens += tokens
        else:
            self.silent_chunks += 1
        if self.chunks == self._next_sample:
            self._sample(now, size, tokens)

    def _note_work(self) -> None:
        """The provider shows that it has been working. Until the first token, that is its wait."""
        if self.first_token is not None and self.trusted:
            if not self._runs_tool:
                self.longest_gap = max(self.longest_gap, self.open_gap)
                self.stalls += self.open_gap >= self.stall_seconds
            self.work_time += self.open_gap
            self.open_gap, self._has_broken_off = 0.0, True

    def break_off(self) -> None:
        """Any more output will come in another response."""
        self._runs_tool, self._has_broken_off = False, True
        self._routine_gap = _NO_ROUTINE

    def mark_output(self, now: float, kind: str, text: str = "", answer: str | None = None) -> None:
        """Output came at `now`, which closes the open gap."""
        if not self.trusted:
            return
        if self.first_text is None or self.on_output or self._tags or "<" in text:
            kind = self._read_words(now, kind, text, answer)
        gap, self.open_gap = self.open_gap, 0.0
        if self.first_token is None:
            self.first_token, self.first_kind = now, kind
            self.wait_for_first_token = gap
            self.token_start = self._start_of_run(now, gap)
        else:
            self._close_gap(now, gap)
        self.last_output = now
        if kind == KIND_REASONING:
            self.last_reasoning = now
        elif self.first_answer is None:
            self.first_answer, self._record_gap = now, _NO_ROUTINE
            is_first = self.last_reasoning is None
            self.answer_start = self.token_start if is_first else self._start_of_run(now, gap)
        if self.first_text is not None and not (
            self.on_gap
            or self.on_output
            or self._runs_tool
            or (self._tags and self._tags.needs_next_chunk)
        ):
            has_stalled = self._record_gap >= self.stall_seconds
            self._routine_gap = (
                math.nextafter(self.stall_seconds, 0) if has_stalled else self._record_gap
            )

    def _close_gap(self, now: float, gap: float) -> None:
        if gap > self._record_gap:
            if len(self._records) < _MOST_RECORDS * _PACKED_POINT.size or self._record_gap < 0:
                self._records += _PACKED_POINT.pack(*self._point(self.last_output, gap))
            self._record_gap = gap
            if gap > self.longest_gap:
                self.longest_gap = gap
        self.gap_total += gap
        self.stalls += gap >= self.stall_seconds
        if self._has_broken_off:
            self.last_restart, self._has_broken_off = now, False
        if self.on_gap:
            self.on_gap(gap)

    def _point(self, time: float, gap: float) -> Point:
        chunks = (self.chunks - self.silent_chunks or 1) - 1
        return time, gap, self.gap_total, chunks, self.size, self.counted_tokens

    def _start_of_run(self, now: float, gap: float) -> RunStart:
        held = now - self.start - self.wait_for_first_token - self.gap_total - self.work_time
        late = 0.0 if self._last_wait >= _SURE_WAIT_SECONDS else held
        return self._point(now, gap), len(self._records), late

    def records_from(self, place: int) -> list[Point]:
        """The records of the run whose start names this place."""
        return list(_PACKED_POINT.iter_unpack(self._records[place:]))

    # The answer's words

    def _read_words(self, now: float, kind: str, text: str, answer: str | None) -> str:
        """Finds the first text, and tells `on_output`. Returns the kind that the output is of."""
        is_words = kind in KINDS_OF_WORDS
        words = answer if answer is not None else text if is_words else ""
        if words:
            sure = words
            if self._tags or self._may_hold_tag(words):
                words, sure = self._through_tags(words)
            if self.first_text is None and words and not words.isspace():
                self.first_text = now
            if sure and self.on_output:
                self._tell(now, kind if is_words else KIND_TEXT, sure)
            return KIND_REASONING if is_words and not words else kind
        if is_words and text:  # A compaction or another choice, which goes as the first one does
            thinks = (self._tags and self._tags.is_open) or text.startswith(OPENING_TAGS)
            return KIND_REASONING if thinks and self.first_answer is None else kind
        if self.first_text is None and (is_words or kind == semconv.KIND_AUDIO):
            self.first_text = now
        self._tell(now, kind, "" if is_words else text)
        return kind

    def _may_hold_tag(self, words: str) -> bool:
        if self.first_text is not None:  # Where reasoning came as such, the text holds none.
            return "<" in words and self.last_reasoning is None
        first = words.lstrip()[:1]
        return not first or first in FIRST_CHARACTERS or "<" in words

    def _through_tags(self, words: str) -> tuple[str, str]:
        """The part that counts as the answer for now, and the text that is now sure to be it."""
        tags = self._tags = self._tags or ThinkTags(in_answer=self.first_text is not None)
        finds = tags.finds
        words = tags.feed(words)
        if tags.finds > finds:
            if self.first_kind == KIND_TEXT or self.first_token is None:
                self._opened_as_text = not finds
                self.first_kind = KIND_REASONING
            if self.first_kind == KIND_REASONING:
                self.first_answer = self.answer_start = None
            self.first_text, self.last_reasoning = None, self.last_output
        return words, tags.release()

    def end_text(self, *, is_whole: bool) -> None:
        """No more follows. In a text that `is_whole`, a tag that never closed was the answer's."""
        if (tags := self._tags) is None:
            return
        if tags.is_open:
            if not (is_whole and self._opened_as_text and tags.finds == 1) or self.first_answer:
                return
            self.first_kind, self.last_reasoning = KIND_TEXT, None
            self.first_answer = self.first_text = self.first_token
            self.answer_start = self.token_start
        if rest := tags.release(is_over=True):
            self._tell(self.last_output, KIND_TEXT, rest)

    def _tell(self, now: float, kind: str, text: str) -> None:
        if self.on_output is not None and not self.on_output(now, kind, text):
            self.on_output = None

    # The waits

    def stop_waiting(self, now: float) -> None:
        """The program's current wait is over, whether or not it brought a chunk."""
        if self.asked is not None:
            wait = now - self.asked
            self.open_gap += wait if self.loop is None else self._less_blocked_time(now, wait)
            self.asked = None
            self._last_wait_end = now
            self._routine_gap = _NO_ROUTINE

    def end_waiting(self, now: float) -> None:
        """The stream is over. A read that is under way may still bring a chunk."""
        asked = self.asked
        self.stop_waiting(now)
        self.asked = asked

    def take_back_waits(self, open_gap: float) -> None:
        """The stream turns out to have ended earlier, when the open gap was this long."""
        self.asked, self.open_gap = None, open_gap

    def _less_blocked_time(self, now: float, wait: float) -> float:
        if self.loop is None or wait < _PARSING_SECONDS:
            return wait
        blocked = self.loop.time_blocked(now - wait, now)
        self.loop_blocked += blocked
        if blocked and (blockers := self.blockers) is not None:
            for function, seconds in self.loop.blockers_within(blocked, now):
                blockers[function] = blockers.get(function, 0.0) + seconds
        return wait - blocked

    def ask_who_blocks(self) -> None:
        self.blockers = {}

    def look_closely_at_next_chunk(self) -> None:
        self._routine_gap = _NO_ROUTINE

    def provider_time(self, now: float) -> float:
        """The time so far, before the first token, that is not the program's."""
        if self.asked is not None:
            self.stop_waiting(now)
            self.asked = now
        return self.open_gap

    def distrust(self) -> None:
        self.trusted = False
        self._routine_gap = _NO_ROUTINE

    def lose_count(self) -> None:
        """The stream is in a form that cannot be read, so only its ending will be known."""
        self.counts_chunks = False
        self.distrust()

    def _sample(self, now: float, size: int | None, tokens: int | None) -> None:
        if self.samples is not None and self.trusted:
            self.samples.add((self.chunks, now, size, tokens))
            self._next_sample = self.samples.next_number

    def state(self, now: float) -> str:
        """What the stream is doing at this moment. Safe to ask from another thread."""
        asked = self.asked
        if asked is None or (self.loop is not None and self.loop.is_blocked(now)):
            return semconv.STATE_PAUSED
        if not self.trusted:
            return semconv.STATE_FLOWING
        if self.first_token is None:
            return semconv.STATE_WAITING
        patience = _TOOL_PATIENCE_SECONDS if self._runs_tool else 0.0
        if self.open_gap + now - asked >= self.stall_seconds + patience:
            return semconv.STATE_STALLED
        return semconv.STATE_FLOWING
