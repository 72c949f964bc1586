"""`Generation`: a call whose chunks the program marks by hand."""

import contextlib
from collections.abc import Iterator, Mapping
from types import TracebackType
from typing import Any

from opentelemetry import context, trace
from opentelemetry.instrumentation.utils import is_instrumentation_enabled
from opentelemetry.metrics import MeterProvider, NoOpMeterProvider
from opentelemetry.trace import Span, TracerProvider

from firsttoken import semconv
from firsttoken.calls.call import Call
from firsttoken.calls.current import note_generation
from firsttoken.calls.endings import outcome_of
from firsttoken.calls.phases import ENDED
from firsttoken.config import load_settings, sdk_disabled
from firsttoken.facts import Request, error_type_of
from firsttoken.guard import guarded, warn_once
from firsttoken.telemetry.attributes import known_attributes
from firsttoken.telemetry.pipeline import Pipeline
from firsttoken.timing import clock
from firsttoken.timing.output import Output
from firsttoken.tracing.call_span import CURRENT_GENERATION, span_of
from firsttoken.tracing.start import new_call

_OUTCOMES = (
    semconv.OUTCOME_COMPLETE,
    semconv.OUTCOME_CLOSED,
    semconv.OUTCOME_ABANDONED,
    semconv.OUTCOME_CANCELLED,
    semconv.OUTCOME_TRUNCATED,
    semconv.OUTCOME_ERROR,
)
_NO_TRACES = trace.NoOpTracerProvider()
_NO_METRICS = NoOpMeterProvider()


class Generation:
    """One streaming model call. Make one with `start_generation` or `start_as_current_generation`.

    After it has ended, its methods do nothing. As a context manager it ends when the block does.
    """

    def __init__(self, call: Call) -> None:
        self._call = call
        self._outcome = semconv.OUTCOME_COMPLETE
        call.hand_over()
        call.ends_with(self)
        note_generation(call)

    @property
    def span(self) -> Span:
        """The call's span, for attributes of your own. `end` ends it."""
        return span_of(self._call).span

    @guarded("recording a first token")
    def record_first_token(self, kind: str = semconv.KIND_TEXT) -> None:
        """The first output has just arrived. Only the first call counts."""
        timeline = self._call.timeline
        if timeline.first_token is None and not self._call.has_ended:
            timeline.mark_first_token(clock.now(), kind)

    @guarded("recording a chunk")
    def record_chunk(
        self, text: str | None = None, *, tokens: int | None = None, kind: str = semconv.KIND_TEXT
    ) -> None:
        """A chunk has just arrived. With text or tokens it holds output, perhaps the first."""
        if self._call.phase is not ENDED:  # This runs for every chunk, and `has_ended` costs more.
            self._call.timeline.mark_chunk(
                clock.now(), Output(kind, text or "", tokens) if text or tokens else None
            )

    def set_usage(
        self,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        *,
        cache_read_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        reasoning_tokens: int | None = None,
    ) -> None:
        """The provider's own counts. Input includes cached tokens; output includes reasoning."""
        counts = {
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "cache_read_tokens": cache_read_tokens,
            "cache_write_tokens": cache_write_tokens,
            "reasoning_tokens": reasoning_tokens,
        }
        for name, count in counts.items():
            if count is None or self._call.has_ended:
                continue
            if type(count) is int and count >= 0:
                setattr(self._call.reply, name, count)
            else:
                warn_once("firsttoken ignores %s: expected a whole number from 0.", name)

    def record_exception(self, exception: BaseException) -> None:
        """The stream failed or was cancelled. Only the exception's type is recorded."""
        if not self._call.has_ended:
            self._outcome = outcome_of(exception)
            if self._outcome == semconv.OUTCOME_ERROR:
                self._call.reply.error = error_type_of(exception)

    def end(self, outcome: str | None = None) -> None:
        """End the span: as `outcome`, or as the recorded exception says, or else as complete."""
        if outcome is not None and outcome not in _OUTCOMES:
            warn_once("firsttoken ignores outcome=%r: expected one of %s.", str(outcome), _OUTCOMES)
            outcome = None
        self._call.end(outcome or self._outcome)

    def __enter__(self) -> "Generation":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        exception: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if exception is not None:
            self.record_exception(exception)
        self.end()


def start_generation(
    operation: str = "chat",
    *,
    model: str | None = None,
    provider: str | None = None,
    attributes: Mapping[str, Any] | None = None,
    tracer_provider: TracerProvider | None = None,
    meter_provider: MeterProvider | None = None,
    trace_chunks: bool | None = None,
    sample_rate: int | None = None,
    event_names: str | None = None,
) -> Generation:
    """Start the span and the clock of one streaming call. The span is not made current."""
    settings = load_settings(
        {"trace_chunks": trace_chunks, "sample_rate": sample_rate, "event_names": event_names}
    )
    if sdk_disabled() or not is_instrumentation_enabled():
        tracer_provider, meter_provider = _NO_TRACES, _NO_METRICS
    request = Request(operation, provider, model, known_attributes(attributes))
    return Generation(new_call(Pipeline(settings, tracer_provider, meter_provider), "", request))


@contextlib.contextmanager
def start_as_current_generation(operation: str = "chat", **options: Any) -> Iterator[Generation]:
    """Like `start_generation`, with the span current inside the block and ended after it.

    An instrumented call inside adopts the span, and its reading of the stream wins over marks.
    """
    with start_generation(operation, **options) as generation:
        inside = context.set_value(CURRENT_GENERATION, generation._call)
        token = context.attach(trace.set_span_in_context(generation.span, inside))
        try:
            yield generation
        finally:
            context.detach(token)
