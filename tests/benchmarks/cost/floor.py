"""The least that any instrumentor could spend on the telemetry that firsttoken gives.

One call is made with firsttoken on, and what it tells OpenTelemetry's SDK is noted. From then on it
is off, and those same words are said again for each call, with nothing hooked, read or worked out.
A chunk passes through one generator, which reads the clock twice.
"""

import contextlib
import sys
from time import perf_counter
from unittest import mock

from opentelemetry import context, trace
from opentelemetry.sdk.metrics import Histogram
from opentelemetry.sdk.trace import Span, Tracer

from tests.benchmarks.cost.counting import SPANS

_WRITES = ((Span, "add_event"), (Span, "set_attributes"))


class Floor:
    def __init__(self):
        self._start, self._writes, self._samples = None, [], []

    @contextlib.contextmanager
    def noting(self):
        starts = []
        with contextlib.ExitStack() as stack:
            stack.enter_context(_noting(Tracer, "start_span", starts))
            stack.enter_context(_noting(Histogram, "record", self._samples))
            for method in _WRITES:
                stack.enter_context(_noting(*method, self._writes))
            yield
        assert self._writes and self._samples
        self._start = starts[0] if starts else None

    async def drain(self, feed, words):
        if self._start:
            start, tracer, args, kwargs = self._start
            token = context.attach(trace.set_span_in_context(start(tracer, *args, **kwargs)))
        stream = await feed.open(words) if feed.is_async else feed.open(words)
        if self._start:
            context.detach(token)
        span = SPANS.latest  # Ours, or the one that Anthropic's SDK makes and firsttoken adopts
        for write, _, args, kwargs in self._writes:
            write(span, *args, **kwargs)
        if feed.is_async:
            async for _ in _timed_async(stream):
                pass
        else:
            for _ in _timed(stream):
                pass
        for record, histogram, args, kwargs in self._samples:
            record(histogram, *args, **kwargs)
        if self._start:
            span.end()


def _noting(owner, name, notes):
    original = getattr(owner, name)

    def note(instance, *args, **kwargs):
        if sys._getframe(1).f_globals["__name__"].startswith("firsttoken"):
            notes.append((original, instance, args, kwargs))
        return original(instance, *args, **kwargs)

    return mock.patch.object(owner, name, note)


def _timed(chunks):
    for chunk in chunks:
        perf_counter()
        yield chunk
        perf_counter()


async def _timed_async(chunks):
    async for chunk in chunks:
        perf_counter()
        yield chunk
        perf_counter()
