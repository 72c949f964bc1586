"""Writes a turn that has ended as a span, its events and its metrics."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from opentelemetry import metrics, trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanContext, StatusCode

from firsttoken import semconv
from firsttoken.facts import Attributes, Labels
from firsttoken.guard import guarded
from firsttoken.telemetry import buckets
from firsttoken.telemetry.attributes import known_attributes
from firsttoken.telemetry.events import free_event_slots
from firsttoken.telemetry.instruments import Pairs, Sums, histogram
from firsttoken.telemetry.labels import CappedLabels, CappedValues
from firsttoken.telemetry.pipeline import Pipeline
from firsttoken.turns.gauges import TurnGauges
from firsttoken.turns.model_calls import ModelCall, StreamedCall
from firsttoken.turns.result import TurnResult
from firsttoken.turns.steps.division import MOST_STEPS, Step, longest

if TYPE_CHECKING:
    from firsttoken.turns.turn import Turn

_PART_PREFIX = semconv.TURN_WAIT_PROGRAM.removesuffix("program")
_MOST_LINKS = 128
_MOST_FUNCTIONS_OF_A_ROUTE = 20


class _Instruments:
    _bounds = buckets.WAIT_SECONDS

    def __init__(self, meter: metrics.Meter) -> None:
        self.routes = CappedValues()
        self.gauges = TurnGauges(meter, self._series_of, self.admit_function)
        self.own_labels = CappedLabels()
        self.first_word = histogram(
            meter,
            semconv.METRIC_TIME_TO_FIRST_WORD,
            self._bounds,
            "From the arrival of a user's request until the answer's first word leaves",
        )
        self.turns = Sums(meter, semconv.METRIC_TURNS, "{turn}", "Turns that have ended")
        self.wait = Sums(
            meter, semconv.METRIC_TURN_WAIT_TIME, "s", "The wait for the first word, in its parts"
        )
        self.steps = Sums(
            meter, semconv.METRIC_TURN_STEP_TIME, "s", "The wait for the first word, by function"
        )
        self._functions: dict[object, set[str]] = {}

    def admit_function(self, route: object, function: str) -> str:
        known = self._functions.setdefault(route, set())
        if function not in known and len(known) >= _MOST_FUNCTIONS_OF_A_ROUTE:
            return semconv.OTHER
        known.add(function)
        return function

    def attributes(self, route: str | None, own: Labels) -> dict[str, str]:
        found = {semconv.HTTP_ROUTE: self.routes.admit(route)} if route else {}
        return {**found, **dict(self.own_labels.admit(own))} if own else found

    def _series_of(self, turn: "Turn") -> Pairs | None:
        if _instruments(turn.origin.get_pipeline()) is not self:
            return None
        return tuple(self.attributes(turn.origin.find_route(), turn.labels()).items())

    def forget_counts(self) -> None:
        self.gauges.known.clear()
        self.gauges.known_with_function.clear()
        self.turns.forget()
        self.wait.forget()
        self.steps.forget()


class _LeanInstruments(_Instruments):
    _bounds = buckets.LEAN_WAIT_SECONDS


def _instruments(pipeline: Pipeline) -> _Instruments:
    return pipeline.instruments(_LeanInstruments if pipeline.metrics().is_lean else _Instruments)


def ids_of(span: Span) -> Span:
    """What a turn keeps of its span once that has ended."""
    return trace.NonRecordingSpan(span.get_span_context())


def start_span(pipeline: Pipeline, route: str | None, parent: SpanContext, start_ns: int) -> Span:
    within = trace.set_span_in_context(trace.NonRecordingSpan(parent), Context())
    attributes = known_attributes({semconv.HTTP_ROUTE: route})
    return pipeline.tracer().start_span(
        _span_name(route), within, attributes=attributes, start_time=start_ns
    )


def _span_name(route: str | None) -> str:
    return f"turn {route}" if route else "turn"


@guarded("recording a turn's metrics")
def record_metrics(pipeline: Pipeline, result: TurnResult, own: Labels, span: Span) -> None:
    instruments = _instruments(pipeline)
    labels = instruments.attributes(result.route, own)
    if result.route:
        instruments.gauges.known.add(tuple(labels.items()))
    instruments.turns.add(1, (*labels.items(), (semconv.OUTCOME, result.outcome)))
    if result.time_to_first_word is not None:
        exemplar = trace.set_span_in_context(span, Context())
        instruments.first_word.record(result.time_to_first_word, labels, exemplar)
        for part, seconds in result.parts.items():
            instruments.wait.add(seconds, (*labels.items(), (semconv.PART, part)))
        _count_steps(instruments, result.steps, labels.get(semconv.HTTP_ROUTE))


def _count_steps(instruments: _Instruments, steps: Sequence[Step], route: str | None) -> None:
    # The longest come first, so that they get the names that a route has room for.
    for step in sorted(steps, key=lambda step: -step.duration):
        pairs = (
            (semconv.HTTP_ROUTE, route),
            (semconv.CODE_FUNCTION_NAME, instruments.admit_function(route, step.place.function)),
            (semconv.STATE, step.state),
        )
        instruments.steps.add(step.duration, tuple(pair for pair in pairs if pair[1]))


def finish_span(
    span: Span,
    result: TurnResult,
    labels: Labels,
    calls: Sequence[ModelCall],
    arrival: float,
    start_ns: int,
) -> None:
    def timestamp(seconds: float) -> int:
        return start_ns + round(seconds * 1e9)

    try:
        if span.is_recording():
            span.update_name(_span_name(result.route))
            span.set_attributes(_attributes(result) | dict(labels))
            if result.error_type is not None:
                span.set_status(StatusCode.ERROR)
            if result.time_to_first_word is not None:
                span.add_event(semconv.EVENT_FIRST_WORD, None, timestamp(result.time_to_first_word))
            # Where the events do not all fit, steps and calls each get half of the room.
            room = max(0, free_event_slots(span)) if result.steps else 0
            for step in longest(result.steps, min(MOST_STEPS, max(room - len(calls), room // 2))):
                span.add_event(
                    semconv.EVENT_TURN_STEP, _step_attributes(step), timestamp(step.start - arrival)
                )
            for call in calls[: max(0, free_event_slots(span))]:
                span.add_event(
                    semconv.EVENT_TURN_CALL, _call_attributes(call), timestamp(call.start - arrival)
                )
            elsewhere = [c for c in calls if isinstance(c, StreamedCall) and not c.is_child]
            for call in elsewhere[:_MOST_LINKS]:
                if call.span_context.is_valid:
                    span.add_link(call.span_context)
    finally:
        span.end(timestamp(result.duration))


def _attributes(result: TurnResult) -> Attributes:
    return known_attributes(
        {
            semconv.HTTP_ROUTE: result.route,
            semconv.TURN_OUTCOME: result.outcome,
            semconv.ERROR_TYPE: result.error_type,
            semconv.TURN_TIME_TO_FIRST_WORD: result.time_to_first_word,
            semconv.TURN_TIME_TO_FIRST_TEXT: result.time_to_first_text,
            semconv.TURN_TIME_TO_FIRST_BYTE: result.time_to_first_byte,
            semconv.TURN_TIME_TO_LEAVE: result.time_to_leave,
            semconv.TURN_LONGEST_GAP: result.longest_gap,
            semconv.TURN_UNSEEN_REASON: result.unseen_reason,
            semconv.TURN_HUNG_UP: result.hung_up,
            semconv.TURN_TIME_AFTER_HANG_UP: result.time_after_hang_up,
            semconv.TURN_CALLS: result.calls,
            semconv.TURN_MODEL: result.model,
            **{_PART_PREFIX + part: seconds for part, seconds in result.parts.items()},
        }
    )


def _step_attributes(step: Step) -> Attributes:
    return known_attributes(
        {
            semconv.DURATION: step.duration,
            semconv.CODE_FUNCTION_NAME: step.place.function,
            semconv.CODE_FILE_PATH: step.place.file,
            semconv.CODE_LINE_NUMBER: step.place.line,
            semconv.LIBRARY: step.place.library,
            semconv.STATE: step.state,
            semconv.BLOCKS_LOOP: step.blocks_loop or None,
        }
    )


def _call_attributes(call: ModelCall) -> Attributes:
    ids = call.span_context
    return known_attributes(
        {
            semconv.GEN_AI_OPERATION_NAME: call.request.operation,
            semconv.GEN_AI_REQUEST_MODEL: call.request.model,
            semconv.STREAMED: call.is_streamed,
            semconv.DURATION: None if call.end is None else call.end - call.start,
            semconv.SPAN_ID: trace.format_span_id(ids.span_id) if ids.is_valid else None,
        }
    )
