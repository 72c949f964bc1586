"""Where every contender's spans go: they are counted, to show that it was on, and not exported."""

from opentelemetry.sdk.trace import SpanProcessor


class _Counter(SpanProcessor):
    ended = 0

    def on_end(self, span):
        self.ended += 1


SPANS = _Counter()
