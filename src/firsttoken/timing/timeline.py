"""The account of one stream's time.

Every moment belongs either to the provider (from when the program asks until something arrives)
or to the program. A gap is the provider's time between two content chunks, so empty keep-alive
chunks cannot hide a stall and a slow reader cannot cause one.
"""

import math
from collections.abc import Callable
from typing import Protocol

from firsttoken import semconv
from firsttoken.timing.output import KINDS_OF_WORDS, ChunkOutput, utf8_size
from firsttoken.timing.samples import ChunkSamples

_NO_ROUTINE = -math.inf


class EventLoop(Protocol):
    """The loop on which a stream is read. While it is blocked, the time is the program's."""

    def is_blocked(self, now: float) -> bool: ...

    def time_blocked(self, since: float, now: float) -> float: ...


class Timeline:
    __slots__ = (
        "_last_wait_end",
        "_next_sample",
        "_routine_gap",
        "asked",
        "chunks",
        "counted_chunks",
        "counted_tokens",
        "counts_chunks",
        "first_answer",
        "first_kind",
        "first_text",
        "first_token",
        "gap_total",
        "headers",
        "last_output",
        "longest_gap",
        "loop",
        "loop_blocked",
        "on_gap",
        "on_output",
        "open_gap",
        "reasoning_chunks",
        "samples",
        "silent_chunks",
        "size",
        "stall_seconds",
        "stalls",
        "start",
        "trusted",
        "wait_for_first_token",
    )

    def __init__(self, start: float, stall_seconds: float) -> None:
        self.start = start
        self.stall_seconds = stall_seconds
        #: When the program began its current wait for the provider; None while it is not waiting.
        self.asked: float | None = start
        #: False once a chunk or a clock reading was missed: nothing later is a true measurement.
        self.trusted = True
        self.headers: float | None = None
        self.first_token: float | None = None
        self.first_kind = semconv.KIND_TEXT
        self.first_answer: float | None = None
        #: When the first output came that a person would read or hear as the answer.
        self.first_text: float | None = None
        self.last_output = start
        self._last_wait_end = start
        #: False if chunks may have passed without being counted.
        self.counts_chunks = True
        self.chunks = 0
        self.silent_chunks = 0
        self.reasoning_chunks = 0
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
        self.loop: EventLoop | None = None
        #: The time in which a blocked loop kept a chunk from being seen.
        self.loop_blocked = 0.0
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

    def keep_samples(self, samples: ChunkSamples) -> None:
        self.samples = samples
        self._next_sample = samples.next_number

    def arrive(self, now: float, output: ChunkOutput) -> None:
        """The chunk that the program asked for is here. Runs for every chunk: keep it short."""
        gap = now - self.asked  # type: ignore[operator]
        self.chunks += 1
        if gap <= self._routine_gap and type(output) is str and output:
            self.size += len(output) if output.isascii() else utf8_size(output)
            self.gap_total += gap
            self.last_output = now
            self.asked = None
            if self._next_sample and self.chunks == self._next_sample:
                self._sample(now, utf8_size(output), None)
        else:
            self._arrive_in_full(now, gap, output)

    def _arrive_in_full(self, now: float, wait: float, output: ChunkOutput) -> None:
        self.open_gap += wait if self.loop is None else self._less_blocked_time(now, wait)
        self.asked, self._last_wait_end, self._routine_gap = None, now, _NO_ROUTINE
        size, tokens = 0, None
        if output:
            kind, text, tokens, answer = (
                (semconv.KIND_TEXT, output, None, None) if isinstance(output, str) else output
            )
            size = len(text) if text.isascii() else utf8_size(text)
            self.size += size
            if tokens is not None:
                self.counted_chunks += 1
                self.counted_tokens += tokens
            self.reasoning_chunks += kind == semconv.KIND_REASONING
            self.mark_output(now, kind, text, answer)
        else:
            self.silent_chunks += 1
        if self.chunks == self._next_sample:
            self._sample(now, size if output else None, tokens)

    def mark_output(self, now: float, kind: str, text: str = "", answer: str | None = None) -> None:
        """Output came at `now`, which closes the open gap."""
        if not self.trusted:
            return
        gap, self.open_gap = self.open_gap, 0.0
        self.last_output = now
        if self.first_token is None:
            self.first_token, self.first_kind = now, kind
            self.wait_for_first_token = gap
        else:
            self.gap_total += gap
            if gap > self.longest_gap:
                self.longest_gap = gap
            self.stalls += gap >= self.stall_seconds
            if self.on_gap:
                self.on_gap(gap)
        if self.first_answer is None and kind != semconv.KIND_REASONING:
            self.first_answer = now
        if self.first_text is None or self.on_output is not None:
            self._note_words(now, kind, text, answer)
        if self.first_text is not None and self.on_gap is None and self.on_output is None:
            has_stalled = self.longest_gap >= self.stall_seconds
            self._routine_gap = (
                math.nextafter(self.stall_seconds, 0) if has_stalled else self.longest_gap
            )

    def _note_words(self, now: float, kind: str, text: str, answer: str | None) -> None:
        if self.first_text is None and kind == semconv.KIND_AUDIO:
            self.first_text = now
        if answer:
            kind, text = kind if kind in KINDS_OF_WORDS else semconv.KIND_TEXT, answer
        elif answer is not None and kind in KINDS_OF_WORDS:
            return
        if self.first_text is None and kind in KINDS_OF_WORDS and not text.isspace():
            self.first_text = now
        if self.on_output is not None and not self.on_output(now, kind, text):
            self.on_output = None

    def stop_waiting(self, now: float) -> None:
        """The program's current wait is over, whether or not it brought a chunk."""
        if self.asked is not None:
            self.open_gap += self._less_blocked_time(now, now - self.asked)
            self.asked = None
            self._last_wait_end = now
            self._routine_gap = _NO_ROUTINE

    def _less_blocked_time(self, now: float, wait: float) -> float:
        blocked = 0.0 if self.loop is None else self.loop.time_blocked(now - wait, now)
        self.loop_blocked += blocked
        return wait - blocked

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
        if self.open_gap + now - asked >= self.stall_seconds:
            return semconv.STATE_STALLED
        return semconv.STATE_FLOWING
