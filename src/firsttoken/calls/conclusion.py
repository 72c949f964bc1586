"""Works out the result of a call that is ending."""

from typing import TYPE_CHECKING

from firsttoken import semconv
from firsttoken.guard import report_fault
from firsttoken.timing import clock
from firsttoken.timing.measure import PROGRAM, PROVIDER, SDK, Result, measure

if TYPE_CHECKING:
    from firsttoken.calls.call import Call


def conclude(call: "Call", outcome: str, error_type: str | None, at: float | None) -> Result:
    request, reply, timeline = call.request, call.reply, call.timeline
    try:
        reply.review()
    except Exception:
        call.fault("reading a reply")
    if request.cache_hit:
        reply.input_tokens = reply.output_tokens = reply.reasoning_tokens = None
        reply.cache_read_tokens = reply.cache_write_tokens = None
    times = measure(timeline, _end_time(call, outcome, at), waits_known=call.read is not None)
    result = Result(request, reply, timeline, times, call.start_ns)
    result.end_as(outcome, error_type)
    if (attempt := call.attempt) is not None:
        result.retries, result.is_reused = len(attempt.failures), attempt.is_reused
        result.failures = attempt.failures
        if result.error_type is not None and timeline.first_token is None:
            result.failures = [*attempt.failures, attempt.failure(code=result.error_type)]
    if times.wait is not None:
        program, rest = times.wait
        # A call that knows its client would have seen a request, had one been sent.
        only_part = SDK if call.options.client_id or request.cache_hit else PROVIDER
        result.parts = attempt.parts(rest) if attempt else {only_part: rest}
        result.parts[PROGRAM] = program
    return result


def _end_time(call: "Call", outcome: str, at: float | None) -> float | None:
    if not call.start_ns:
        return None
    if at is not None:
        return at
    timeline = call.timeline
    is_idle = timeline.asked is None or call.read is None
    if outcome == semconv.OUTCOME_ABANDONED and is_idle and timeline.trusted:
        # When the object happens to be collected says nothing about the stream.
        return timeline.last_arrival
    try:
        return clock.now()
    except Exception:
        report_fault("reading the clock")
        return None
