"""The call behind an observed stream, which gives way to an instrumented call underneath it."""

import gc
import sys
import weakref
from types import AsyncGeneratorType, FrameType, GeneratorType

from opentelemetry.trace import INVALID_SPAN

from firsttoken import semconv
from firsttoken.guard import guarded, warn_once
from firsttoken.patching.call import Call
from firsttoken.patching.streamers import is_fed
from firsttoken.timing.samples import ChunkSamples

# The span's own limit is applied at the end. It is not known before the span starts.
_MOST_SAMPLES = 10_000


class UnusableValue(Exception):
    """A function of the user's returned what we cannot use. The message is ours, and is logged."""


class Observation(Call):
    """Its span starts at the first token, dated back, since until then it may still give way."""

    @guarded("handing a stream over")
    def hand_over(self) -> None:
        self.sending = False
        self.stop_waiting()
        self._prepare_for_chunks(INVALID_SPAN)
        if (settings := self._pipeline.settings).trace_chunks:
            self.timeline.keep_samples(ChunkSamples(settings.sample_rate, _MOST_SAMPLES))

    @property
    def is_over(self) -> bool:
        return self._result is not None

    @guarded("starting a span")
    def settle(self, source: object) -> None:
        """The first token is here, so the stream is ours to report, unless it was pushed."""
        if is_fed(source):
            self._withdraw()
        else:
            self._carrier()
            self._let_go_of_context()

    def give_way(self) -> None:
        """A call that starts after the first token is another stream, and both count."""
        if self.timeline.first_token is None:
            self._withdraw()

    @guarded("ending a stream")
    def _withdraw(self) -> None:
        self._supersede()
        self._spare, self._needs_span = None, False
        self._leave_adopted_span()
        self._finish(semconv.OUTCOME_COMPLETE)

    def missed_chunk(self) -> None:
        if isinstance(problem := sys.exc_info()[1], UnusableValue) and not self._faulted:
            self._faulted = True
            warn_once("firsttoken.observe cannot time this stream: %s", str(problem))
        super().missed_chunk()

    def _report(self) -> None:
        if not self._superseded:
            super()._report()


def is_watched(stream: object) -> bool:
    """Whether an open call ends with `stream`, or with something that it draws on."""
    return any(
        isinstance(getattr(reference.__callback__, "__self__", None), Call)
        for holder in _parts(stream)
        for reference in weakref.getweakrefs(holder)
        if type(reference) is weakref.ref
    )


def _parts(stream: object) -> list[object]:
    """The stream, its attributes, and what the generators among these hold, to any depth."""
    parts = [stream, *getattr(stream, "__dict__", {}).values()]
    opened: set[int] = set()
    for part in parts:
        if type(part) in (GeneratorType, AsyncGeneratorType, FrameType) and id(part) not in opened:
            opened.add(id(part))
            # What a `for` loop runs over is in no variable.
            parts.extend(gc.get_referents(part))
    return parts
