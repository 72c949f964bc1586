"""The figures of a stream that has ended. One that cannot be known stays None."""

from dataclasses import dataclass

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
    time_per_output_token: float | None = None
    time_per_chunk: float | None = None
    longest_gap: float | None = None
    stalls: int | None = None
    app_time: float | None = None
    app_time_before_first_token: float | None = None


def measure(line: Timeline, end: float | None, *, waits_known: bool) -> Measurements:
    """Close the timeline at `end`. `waits_known` says that it was told when the program asked."""
    found = Measurements()
    if line.headers is not None:
        found.time_to_headers = line.headers - line.start
    if line.first_token is not None:
        found.time_to_first_token = line.first_token - line.start
    if line.first_answer is not None:
        found.time_to_first_answer = line.first_answer - line.start
    if end is not None:
        found.duration = end - line.start
        if waits_known and line.trusted:
            line.stop_waiting(end)
            _measure_waits(line, found.duration, found)
    return found


def _measure_waits(line: Timeline, duration: float, found: Measurements) -> None:
    provider_time = line.wait_for_first_token + line.gap_total + line.open_gap
    found.app_time = max(0.0, duration - provider_time)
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
