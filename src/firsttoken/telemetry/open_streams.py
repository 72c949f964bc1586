"""What the gauges and the program's exit do with the streams that have not ended yet."""

from collections.abc import Iterator

from firsttoken import semconv
from firsttoken.calls import open_calls
from firsttoken.calls.phases import SUPERSEDED
from firsttoken.facts import Request
from firsttoken.telemetry import finalizers
from firsttoken.timing import clock


class CountingListener:
    """A listener that records its call's metrics."""

    def counts_on(self, metrics: object) -> bool:
        """Whether its call is recorded on these instruments."""
        raise NotImplementedError


def states(metrics: object) -> Iterator[tuple[Request, str, float]]:
    """The request, state and age of each open stream that reports to `metrics`."""
    for call in open_calls.by_id.copy().values():
        counters = (each for each in call.end_listeners if isinstance(each, CountingListener))
        if call.phase is SUPERSEDED or call.request.cache_hit:
            continue
        if any(each.counts_on(metrics) for each in counters):
            state = call.timeline.state(now := clock.now())
            cannot_stall = state == semconv.STATE_STALLED and call.read is None
            has_begun = state == semconv.STATE_WAITING and call.request.resumed
            state = semconv.STATE_FLOWING if cannot_stall or has_begun else state
            yield call.request, state, now - call.timeline.start


def abandon_all() -> None:
    for call in open_calls.by_id.copy().values():
        call.abandon()
    finalizers.run_pending()
