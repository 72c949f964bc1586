"""The figures of a stream that has ended. One that cannot be known stays None."""

from dataclasses import dataclass

from firsttoken import semconv
from firsttoken.facts import Reply, Request
from firsttoken.timing.estimate import estimate_tokens
from firsttoken.timing.timeline import Timeline

# Past this share of the interval, the pace of the tokens is the program's, not the provider's.
_MOST_APP_SHARE = 0.1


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


class Result:
    """A call that has ended, as its span and its metrics tell it."""

    def __init__(
        self, request: Request, reply: Reply, timeline: Timeline, times: Measurements, start_ns: int
    ) -> None:
        self.request = request
        self.reply = reply
        self.times = times
        self.outcome = semconv.OUTCOME_COMPLETE
        self.error_type: str | None = None
        self.retries: int | None = None
        self.first_kind = timeline.first_kind
        self.samples = timeline.samples
        self.chunks = timeline.chunks if timeline.counts_chunks else None
        self.tokens: int | None = None
        self.tokens_estimated = False
        #: The start on the monotonic clock, which the samples' times count from.
        self.start = timeline.start
        self._start_ns = start_ns
        self.end_ns = None if times.duration is None else self.timestamp(times.duration)
        self._count_tokens(timeline)
        if request.resumed:
            times.time_to_first_token = times.time_to_first_answer = None
            times.time_to_first_text = times.app_time_before_first_token = None

    def end_as(self, outcome: str, error_type: str | None) -> None:
        """An error in the stream, or the provider's finish, outweighs how the reading ended."""
        if self.reply.error is not None or outcome == semconv.OUTCOME_ERROR:
            self.outcome = semconv.OUTCOME_ERROR
            self.error_type = error_type or self.reply.error or semconv.OTHER
        elif not self.reply.finished:
            self.outcome = outcome
            self.error_type = outcome if outcome == semconv.OUTCOME_TRUNCATED else None

    def timestamp(self, seconds: float) -> int:
        """The wall-clock time that lies `seconds` after the start."""
        return self._start_ns + round(seconds * 1e9)

    def _count_tokens(self, line: Timeline) -> None:
        reply, content_chunks = self.reply, line.chunks - line.silent_chunks
        # The usage of a resumed response covers more than this stream.
        if reply.output_tokens is not None and not self.request.resumed:
            self.tokens = reply.output_tokens
        elif content_chunks and line.counted_chunks == content_chunks and line.trusted:
            self.tokens = line.counted_tokens
        else:
            if line.counts_chunks and line.trusted:
                self.tokens = estimate_tokens(content_chunks, line.size, reply.tool_calls)
                self.tokens_estimated = True
            return
        if reply.choices == 1 and len(reply.finish_reasons) <= 1 and content_chunks > 1:
            hidden = reply.reasoning_summarised or not line.reasoning_chunks
            streamed = self.tokens - ((reply.reasoning_tokens or 0) if hidden else 0)
            pace = time_per_output_token(line, streamed, answer_only=hidden)
            self.times.time_per_output_token = pace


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
            line.stop_waiting(end)
            _measure_waits(line, found.duration, found)
    return found


def _measure_waits(line: Timeline, duration: float, found: Measurements) -> None:
    provider_time = line.wait_for_first_token + line.gap_total + line.open_gap
    found.app_time = max(0.0, duration - provider_time)
    found.loop_blocked = line.loop_blocked or None
    if found.time_to_first_token is None:
        return
    found.app_time_before_first_token = max(
        0.0, found.time_to_first_token - line.wait_for_first_token
    )
    found.longest_gap = max(line.longest_gap, line.open_gap)
    found.stalls = line.stalls + (line.open_gap >= line.stall_seconds)
    gaps = line.chunks - line.silent_chunks - 1
    if gaps > 0:
        found.time_per_chunk = line.gap_total / gaps


def time_per_output_token(line: Timeline, tokens: int, *, answer_only: bool) -> float | None:
    """The pace of `tokens` streamed tokens: those of the whole output, or of its answer alone."""
    first = line.first_answer if answer_only else line.first_token
    if first is None or line.first_token is None or tokens < 2 or not line.trusted:
        return None
    interval = line.last_output - first
    app_time = line.last_output - line.first_token - line.gap_total
    if interval <= 0 or app_time > interval * _MOST_APP_SHARE:
        return None
    return interval / (tokens - 1)
