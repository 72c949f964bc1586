"""The figures of a stream that has ended. One that cannot be known stays None."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from firsttoken import semconv
from firsttoken.facts import Failure, Reply, Request
from firsttoken.timing.output import estimate_tokens
from firsttoken.timing.timeline import Point, RunStart, Timeline

#: The parts of the wait for the first token. Each goes by the name of its attribute.
SDK, RETRIES, POOL = semconv.WAIT_SDK, semconv.WAIT_RETRIES, semconv.WAIT_POOL
CONNECT, PROVIDER, PROGRAM = semconv.WAIT_CONNECT, semconv.WAIT_PROVIDER, semconv.WAIT_PROGRAM

# Past this share of the interval, the pace of the tokens is the program's, not the provider's.
_MOST_APP_SHARE = 0.1
# Chunks that are closer than this on average may have come together. Closer than the second, they
# have.
_BURST_GAP_SECONDS = 0.003
_SURE_BURST_GAP_SECONDS = 0.0003
# Less output than this often comes in one packet, with nothing holding it back.
_FEWEST_CHUNKS_BUFFERED = 8
_FEWEST_BYTES_BUFFERED = 160
# Up to this many tokens a chunk on average, the server sends them one by one.
_MOST_TOKENS_IN_SINGLES = 1.25
# Prose has more bytes to a token than the first, and even a table of numbers than the second.
_BYTES_PER_TOKEN = 3
_FEWEST_BYTES_PER_TOKEN = 1.5
_MOST_TOKENS_AROUND_TOOL_CALL = 50


@dataclass(slots=True)
class Measurements:
    """Seconds, counted from the start of the call where they mark a moment."""

    duration: float | None = None
    time_to_headers: float | None = None
    time_to_first_token: float | None = None
    time_to_first_answer: float | None = None
    time_to_first_text: float | None = None
    time_per_output_token: float | None = None
    time_per_chunk: float | None = None
    longest_gap: float | None = None
    stalls: int | None = None
    app_time: float | None = None
    app_time_before_first_token: float | None = None
    loop_blocked: float | None = None
    loop_blocked_by: str | None = None
    buffered: bool | None = None
    #: The time to the first token, or else to the end, that was the program's, and that was not.
    wait: tuple[float, float] | None = None


class Result:
    """A call that has ended, as its span and its metrics tell it."""

    def __init__(
        self, request: Request, reply: Reply, timeline: Timeline, times: Measurements, start_ns: int
    ) -> None:
        if timeline.has_tags:
            _end_text(timeline, reply, times)
        self.request = request
        self.reply = reply
        self.times = times
        self.outcome = semconv.OUTCOME_COMPLETE
        self.error_type: str | None = None
        self.retries: int | None = None
        self.failures: Sequence[Failure] = ()
        self.is_reused: bool | None = None
        self.parts: dict[str, float] = {}
        self.first_kind = timeline.first_kind
        self._said_nothing = timeline.trusted and not (
            timeline.first_token is not None or reply.finish_reasons or reply.has_unread_output
        )
        self.samples = timeline.samples
        self.chunks = timeline.chunks if timeline.counts_chunks else None
        self.tokens: int | None = None
        self.tokens_estimated = False
        #: The start on the monotonic clock, which the samples' times count from.
        self.start = timeline.start
        self._start_ns = start_ns
        self.end_ns = None if times.duration is None else self.timestamp(times.duration)
        self._count_tokens(timeline)
        _measure_pace(timeline, reply, None if self.tokens_estimated else self.tokens, times)
        if request.resumed:
            times.time_to_first_token = times.time_to_first_answer = None
            times.time_to_first_text = times.app_time_before_first_token = times.wait = None

    def end_as(self, outcome: str, error_type: str | None) -> None:
        """An error in the stream, or the provider's finish, outweighs how the reading ended."""
        reply = self.reply
        if reply.error is not None or outcome == semconv.OUTCOME_ERROR:
            self.outcome = semconv.OUTCOME_ERROR
            self.error_type = error_type or reply.error or semconv.OTHER
            return
        if self._said_nothing and (reply.finished or reply.has_end_marker):
            self.outcome = self.error_type = semconv.OUTCOME_TRUNCATED
        elif not reply.finished:
            self.outcome = outcome
            self.error_type = outcome if outcome == semconv.OUTCOME_TRUNCATED else None

    def timestamp(self, seconds: float) -> int:
        """The wall-clock time that lies `seconds` after the start."""
        return self._start_ns + round(seconds * 1e9)

    def _count_tokens(self, line: Timeline) -> None:
        reply, content_chunks = self.reply, line.chunks - line.silent_chunks
        reply.drop_placeholders(content_chunks, has_reasoned=line.last_reasoning is not None)
        # The usage of a resumed response covers more than this stream.
        if reply.output_tokens is not None and (reply.has_own_usage or not self.request.resumed):
            self.tokens = reply.output_tokens
        elif content_chunks and line.counted_chunks == content_chunks and line.trusted:
            self.tokens = line.counted_tokens
        elif line.counts_chunks and line.trusted:
            self.tokens = estimate_tokens(content_chunks, line.size, reply.tool_calls)
            self.tokens_estimated = True


def measure(line: Timeline, end: float | None, *, waits_known: bool) -> Measurements:
    """Close the timeline at `end`. `waits_known` says that it was told when the program asked."""
    found = Measurements()
    if line.headers is not None:
        found.time_to_headers = line.headers - line.start
    if line.first_token is not None:
        found.time_to_first_token = line.first_token - line.start
    if line.first_answer is not None:
        found.time_to_first_answer = line.first_answer - line.start
    if line.first_text is not None:
        found.time_to_first_text = line.first_text - line.start
    if end is not None:
        found.duration = end - line.start
        if waits_known and line.trusted:
            line.end_waiting(end)
            _measure_waits(line, found.duration, found)
    return found


def _end_text(line: Timeline, reply: Reply, found: Measurements) -> None:
    line.end_text(is_whole=reply.has_stopped_by_itself)
    if line.first_answer is not None and line.first_text is not None:
        found.time_to_first_answer = line.first_answer - line.start
        found.time_to_first_text = line.first_text - line.start


def _measure_waits(line: Timeline, duration: float, found: Measurements) -> None:
    provider_time = line.wait_for_first_token + line.gap_total + line.work_time + line.open_gap
    found.app_time = max(0.0, duration - provider_time)
    found.loop_blocked = line.loop_blocked or None
    if line.blockers:
        found.loop_blocked_by = max(line.blockers, key=line.blockers.__getitem__)
    if found.time_to_first_token is None:
        found.wait = found.app_time, provider_time
        return
    found.app_time_before_first_token = max(
        0.0, found.time_to_first_token - line.wait_for_first_token
    )
    found.wait = found.app_time_before_first_token, line.wait_for_first_token
    found.longest_gap = max(line.longest_gap, line.open_gap)
    found.stalls = line.stalls + (line.open_gap >= line.stall_seconds)
    gaps = line.chunks - line.silent_chunks - 1
    if gaps > 0:
        found.time_per_chunk = line.gap_total / gaps


class _Run:
    """The output from its first chunk to its last: all of it, or the answer alone."""

    def __init__(self, line: Timeline, start: RunStart) -> None:
        (first, _, self._gaps, self._chunks, self._size, self._counted), place, late = start
        self._records, self._last = line.records_from(place), line.last_output
        self._wait_before = first - line.start
        self.first = first
        self.chunks = line.chunks - line.silent_chunks - self._chunks
        self.size = line.size - self._size
        self.counted_tokens = line.counted_tokens - self._counted
        self.waited = line.gap_total - self._gaps
        #: The program's time in it, and before it if the first chunk may have lain unread.
        self.held = late + self._last - first - self.waited

    def is_burst(self, parse_seconds: float) -> bool:
        """Whether the chunks came about as fast as an SDK can parse them."""
        gaps, waited, wait_before = self.chunks - 1, self.waited, self._wait_before
        if gaps < 1 or not self._records:
            return True
        if not parse_seconds:  # Nothing lies between a model in this process and its reader.
            return False
        if self.chunks >= _FEWEST_CHUNKS_BUFFERED:  # One pause does not make two bursts a flow.
            longest = max(record[1] for record in self._records)
            gaps, waited, wait_before = gaps - 1, waited - longest, max(wait_before, longest)
        if waited < gaps * _SURE_BURST_GAP_SECONDS:
            return True
        # An answer that was held back has taken far longer to make than it takes to read.
        return (
            waited < gaps * max(_BURST_GAP_SECONDS, 2 * parse_seconds) and waited < wait_before / 5
        )

    def pace(self, tokens: int) -> float | None:
        """The tokens of the first chunk, or of the burst that it opens, were made before it."""
        since, _, _, chunks, size, counted = self._end_of_opening()
        chunks -= self._chunks
        if self.counted_tokens == tokens:
            early = counted - self._counted
        elif self.size and tokens > self.chunks * _MOST_TOKENS_IN_SINGLES:
            early = tokens * (size - self._size) // self.size
        else:
            early = min(chunks, tokens * chunks // self.chunks)
        made = tokens - max(early, 1)
        return (self._last - since) / made if made > 0 else None

    def _end_of_opening(self) -> Point:
        fast = min(self.waited / (self.chunks - 1) / 4, _BURST_GAP_SECONDS)
        for record in reversed(self._records):
            _, next_gap, gaps, chunks, _, _ = record
            if next_gap > fast and gaps - self._gaps <= fast * (chunks - self._chunks - 1):
                return record
        return self._records[0]


def _measure_pace(line: Timeline, reply: Reply, tokens: int | None, found: Measurements) -> None:
    """Time per token divides a time only by the tokens that were seen to be made in it."""
    answer_only = bool(reply.reasoning_tokens) and _is_reasoning_unseen(line, reply)
    start = line.answer_start if answer_only else line.token_start
    if start is None or not line.trusted or not line.counts_chunks:
        return
    run = _Run(line, start)
    if (line.last_restart or -math.inf) > run.first:
        return
    if answer_only and (line.last_reasoning or -math.inf) >= run.first:
        return
    if run.is_burst(reply.parse_seconds):
        is_long = run.size >= _FEWEST_BYTES_BUFFERED and not reply.tool_calls
        if is_long or run.chunks >= _FEWEST_CHUNKS_BUFFERED:
            # What piles up while the program does not read comes in a burst too.
            least_time = max(run.chunks, run.size / _BYTES_PER_TOKEN) * _BURST_GAP_SECONDS
            found.buffered = run.held <= least_time or None
        return
    if tokens is None or reply.choices > 1 or len(reply.finish_reasons) > 1:
        return
    if run.held > (line.last_output - run.first) * _MOST_APP_SHARE:
        return
    tokens -= reply.discarded_tokens + ((reply.reasoning_tokens or 0) if answer_only else 0)
    is_seen = run.counted_tokens == tokens or not _hides_tokens(reply, tokens, run.chunks, run.size)
    if is_seen and run.waited >= (run.chunks - 1) * reply.parse_seconds:
        found.time_per_output_token = run.pace(tokens)


def _is_reasoning_unseen(line: Timeline, reply: Reply) -> bool:
    """Whether the reasoning that was counted did not stream, or did only as a summary."""
    if line.last_reasoning is None or reply.reasoning_summarised:
        return True
    chunks, size = line.chunks - line.silent_chunks, line.size
    if line.answer_start is not None and line.last_reasoning < line.answer_start[0][0]:
        _, _, _, chunks, size, _ = line.answer_start[0]
    return (reply.reasoning_tokens or 0) > _likely_most(chunks, size)


def _hides_tokens(reply: Reply, tokens: int, chunks: int, size: int) -> bool:
    """Whether `tokens` includes some that these chunks did not hold."""
    if reply.hides_tokens or (reply.reasoning_withheld and not reply.reasoning_tokens):
        return True
    framing = reply.tool_calls * _MOST_TOKENS_AROUND_TOOL_CALL
    if reply.reasoning_summarised and not reply.reasoning_tokens:
        return tokens - framing > _likely_most(chunks, size)
    return tokens - framing > max(_likely_most(chunks, size), size / _FEWEST_BYTES_PER_TOKEN)


def _likely_most(chunks: int, size: int) -> float:
    """The most tokens that ordinary prose of this size has, with those that end it."""
    return max(chunks * _MOST_TOKENS_IN_SINGLES, size / _BYTES_PER_TOKEN) + 3
