"""One streaming call's life, from its start to its one ending."""

import functools
from types import TracebackType

from opentelemetry.context import Context, create_key
from opentelemetry.trace import INVALID_SPAN, Span, set_span_in_context

from firsttoken import semconv
from firsttoken.guard import guarded, report_fault, warn_once
from firsttoken.telemetry import finalizers, open_streams, spans
from firsttoken.telemetry.facts import Reply, Request, Result, error_type_of
from firsttoken.telemetry.pipeline import Pipeline
from firsttoken.timing import clock
from firsttoken.timing.estimate import estimate_tokens
from firsttoken.timing.measure import measure, time_per_output_token
from firsttoken.timing.output import Output
from firsttoken.timing.samples import ChunkSamples
from firsttoken.timing.timeline import Timeline

#: The context key of the generation that `start_as_current_generation` has made current.
CURRENT_GENERATION = create_key("firsttoken-generation")

_OUTCOMES = (
    semconv.OUTCOME_COMPLETE,
    semconv.OUTCOME_CLOSED,
    semconv.OUTCOME_ABANDONED,
    semconv.OUTCOME_CANCELLED,
    semconv.OUTCOME_TRUNCATED,
    semconv.OUTCOME_ERROR,
)


def outcome_of(error: BaseException) -> str:
    """How a stream ends when `error` passes through it."""
    if isinstance(error, Exception):
        return semconv.OUTCOME_ERROR
    if isinstance(error, GeneratorExit):
        return semconv.OUTCOME_CLOSED
    if isinstance(error, SystemExit):
        return semconv.OUTCOME_ABANDONED
    return semconv.OUTCOME_CANCELLED


class Generation:
    """One streaming model call. Make one with `start_generation` or `start_as_current_generation`.

    After it has ended, its methods do nothing. As a context manager it ends when the block does.
    """

    #: Whether the timeline is told when the program asks for a chunk. Marks by hand cannot tell.
    _waits_known = False
    _counts_chunks = False
    #: An instrumented call inside has adopted the span, and its reading of the stream wins.
    _superseded = False
    _stopped_by: str | None = None

    def __init__(self, pipeline: Pipeline, request: Request, reply: Reply) -> None:
        # What every call reads is set here: Python is slower to read a default on the class.
        self._result: Result | None = None
        self._span: Span = INVALID_SPAN
        self._left_to_peers: frozenset[str] = frozenset()
        self._pipeline = pipeline
        self._request = request
        self._reply = reply
        try:
            self._start_ns, start = clock.wall_ns(), clock.now()
        except Exception:
            report_fault("reading the clock")
            self._start_ns, start = 0, 0.0
        self._timeline = Timeline(start, pipeline.settings.stall_seconds)
        if not self._start_ns:
            self._timeline.distrust()
        open_streams.add(self)

    @property
    def span(self) -> Span:
        """The call's span, for attributes of your own. `end` ends it."""
        return self._span

    @guarded("recording a first token")
    def record_first_token(self, kind: str = semconv.KIND_TEXT) -> None:
        """The first output has just arrived. Only the first call counts."""
        timeline = self._timeline
        if timeline.first_token is None and self._result is None:
            timeline.mark_output(clock.now(), kind)
            timeline.asked = timeline.last_output

    @guarded("recording a chunk")
    def record_chunk(
        self, text: str | None = None, *, tokens: int | None = None, kind: str = semconv.KIND_TEXT
    ) -> None:
        """A chunk has just arrived. With text or tokens it holds output, perhaps the first."""
        if self._result is None:
            now = clock.now()
            self._counts_chunks = True
            self._timeline.arrive(now, Output(kind, text or "", tokens) if text or tokens else None)
            self._timeline.asked = now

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
            if count is None or self._result is not None:
                continue
            if type(count) is int and count >= 0:
                setattr(self._reply, name, count)
            else:
                warn_once("firsttoken ignores %s: expected a whole number from 0.", name)

    def record_exception(self, exception: BaseException) -> None:
        """The stream failed or was cancelled. Only the exception's type is recorded."""
        if self._result is None:
            self._stopped_by = outcome_of(exception)
            if self._stopped_by == semconv.OUTCOME_ERROR:
                self._reply.error = error_type_of(exception)

    def end(self, outcome: str | None = None) -> None:
        """End the span: as `outcome`, or as the recorded exception says, or else as complete."""
        if outcome is not None and outcome not in _OUTCOMES:
            warn_once("firsttoken ignores outcome=%r: expected one of %s.", str(outcome), _OUTCOMES)
            outcome = None
        self._finish(outcome or self._stopped_by or semconv.OUTCOME_COMPLETE)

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

    def __del__(self) -> None:
        if getattr(self, "_result", "never made") is None:
            self._abandon()

    def _start_span(self, parent: Context | None) -> None:
        self._span = spans.start_span(self._pipeline.tracer, self._request, parent, self._start_ns)

    def _prepare_for_chunks(self, span: Span) -> None:
        """Switch on the per-chunk telemetry that the settings ask for."""
        settings, timeline = self._pipeline.settings, self._timeline
        if settings.trace_chunks and span.is_recording():
            timeline.keep_samples(ChunkSamples(settings.sample_rate, spans.event_limit(span)))
        if (
            settings.chunk_metrics
            and semconv.METRIC_TIME_PER_OUTPUT_CHUNK not in self._left_to_peers
        ):
            timeline.on_gap = functools.partial(self._pipeline.metrics.record_gap, self._request)

    def _supersede(self) -> None:
        self._superseded = True
        self._timeline.on_gap = None

    def _observe(self, metrics: object) -> tuple[Request, str] | None:
        if self._superseded or metrics is not self._pipeline.metrics:
            return None
        state = self._timeline.state(clock.now())
        if state == semconv.STATE_STALLED and not self._waits_known:
            return self._request, semconv.STATE_FLOWING
        if state == semconv.STATE_WAITING and self._request.resumed:
            return self._request, semconv.STATE_FLOWING
        return self._request, state

    def _abandon(self) -> None:
        self._finish(semconv.OUTCOME_ABANDONED)

    @guarded("ending a stream")
    def _finish(self, outcome: str, error_type: str | None = None) -> None:
        """The one way a call ends. Whoever comes first, from whichever thread, decides how."""
        if open_streams.remove(self):
            self._result = self._conclude(outcome, error_type)
            finalizers.run_outside_collector(self._report)

    def _conclude(self, outcome: str, error_type: str | None) -> Result:
        timeline, reply = self._timeline, self._reply
        times = measure(timeline, self._end_time(outcome), waits_known=self._waits_known)
        if reply.error is not None:
            outcome, error_type = semconv.OUTCOME_ERROR, error_type or reply.error
        elif reply.finished and outcome != semconv.OUTCOME_ERROR:
            outcome = semconv.OUTCOME_COMPLETE
        result = Result(self._request, reply, outcome, times, self._start_ns)
        if outcome == semconv.OUTCOME_TRUNCATED:
            result.error_type = semconv.OUTCOME_TRUNCATED
        elif outcome == semconv.OUTCOME_ERROR:
            result.error_type = error_type or semconv.OTHER
        result.for_langfuse = self._pipeline.settings.langfuse
        result.start = timeline.start
        result.first_kind = timeline.first_kind
        result.samples = timeline.samples
        if self._counts_chunks:
            result.chunks = timeline.chunks
        self._count_tokens(result)
        if self._request.resumed:
            times.time_to_first_token = times.time_to_first_answer = None
            times.app_time_before_first_token = None
        return result

    def _end_time(self, outcome: str) -> float | None:
        if not self._start_ns:
            return None
        idle = self._timeline.asked is None or not self._waits_known
        if outcome == semconv.OUTCOME_ABANDONED and idle and self._timeline.trusted:
            # When the object happens to be collected says nothing about the stream.
            return self._timeline.last_arrival
        try:
            return clock.now()
        except Exception:
            report_fault("reading the clock")
            return None

    def _count_tokens(self, result: Result) -> None:
        timeline, reply = self._timeline, self._reply
        content_chunks = timeline.chunks - timeline.silent_chunks
        # The usage of a resumed response covers more than this stream.
        if reply.output_tokens is not None and not self._request.resumed:
            result.tokens = reply.output_tokens
        elif content_chunks and timeline.counted_chunks == content_chunks and timeline.trusted:
            result.tokens = timeline.counted_tokens
        else:
            if self._counts_chunks and timeline.trusted:
                result.tokens = estimate_tokens(content_chunks, timeline.size, reply.tool_calls)
                result.tokens_estimated = True
            return
        if reply.choices == 1 and len(reply.finish_reasons) <= 1 and content_chunks > 1:
            hidden = reply.reasoning_summarised or not timeline.reasoning_chunks
            streamed = result.tokens - ((reply.reasoning_tokens or 0) if hidden else 0)
            result.times.time_per_output_token = time_per_output_token(
                timeline, streamed, answer_only=hidden
            )

    @guarded("reporting a stream")
    def _report(self) -> None:
        if (result := self._result) is None:
            return
        if not self._superseded:
            self._record_metrics(result, self._span)
        spans.end_own_span(self._span, result, None if self._superseded else self._pipeline.events)

    def _record_metrics(self, result: Result, span: Span) -> None:
        context = set_span_in_context(span, Context())
        self._pipeline.metrics.record(result, self._left_to_peers, context)
