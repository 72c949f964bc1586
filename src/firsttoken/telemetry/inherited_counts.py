"""Makes a forked child's meter provider forget what the parent has counted.

OpenTelemetry's SDK keeps it, and the child would export it again as its own. The SDK has no public
way to start afresh, so this reads its private names. Another kind of provider is left as it is.
"""

from typing import Any

from opentelemetry.metrics import Counter, Histogram

from firsttoken import semconv


def forget(provider: object, *, only_ours: bool) -> None:
    """Ours, and unless `only_ours` the counters and histograms of others too."""
    consumer: Any = getattr(provider, "_measurement_consumer", None)
    for reader, storage in getattr(consumer, "_reader_storages", {}).items():
        totals = storage._instrument_view_instrument_matches
        for instrument in list(totals):
            is_ours = instrument.instrumentation_scope.name == semconv.SCOPE
            if is_ours or (not only_ours and isinstance(instrument, (Counter, Histogram))):
                del totals[instrument]
        # A thread that was exporting at the fork is gone, and would hold these for ever.
        for lock in (consumer._lock, storage._lock, getattr(reader, "_export_lock", None)):
            if reset := getattr(lock, "_at_fork_reinit", None):
                reset()
