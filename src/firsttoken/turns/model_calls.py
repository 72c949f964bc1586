"""What a turn keeps of each model call that is made for it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from opentelemetry.trace import INVALID_SPAN_CONTEXT, Span, SpanContext

from firsttoken import semconv
from firsttoken.calls.phases import SUPERSEDED, Phase
from firsttoken.facts import Request, error_type_of
from firsttoken.timing import clock
from firsttoken.timing.output import KINDS_OF_WORDS
from firsttoken.tracing.call_span import CallSpan, span_of
from firsttoken.turns.search.answers import Answer
from firsttoken.turns.search.twins import Opening

if TYPE_CHECKING:
    from firsttoken.calls.call import Call
    from firsttoken.timing.measure import Result


class ModelCall:
    """By itself, this is a call that does not stream."""

    is_streamed = False
    first_token: float | None = None
    first_text: float | None = None
    answer: Answer | None = None
    has_tool_calls = False
    #: Another stream began after this call had ended.
    is_followed = False

    def __init__(self, request: Request, start: float) -> None:
        self.request, self.start = request, start
        self.end: float | None = None
        self.error_type: str | None = None
        #: Another call in the turn stands for the same request.
        self.is_duplicate = False

    @property
    def has_text(self) -> bool:
        return self.first_text is not None and not self.is_duplicate

    def stands_for(self, inner: "ModelCall") -> bool:
        """Whether a stream that starts while this call runs is the same request, seen again."""
        return self.end is None and self.request.model in (None, inner.request.model)

    def unstreamed_call_ended(self, error: BaseException | None) -> None:
        self.end = clock.now()
        if isinstance(error, Exception):
            self.error_type = error_type_of(error)

    def running_until(self, now: float) -> float:
        return now if self.end is None else self.end

    @property
    def span_context(self) -> SpanContext:
        return INVALID_SPAN_CONTEXT


class StreamedCall(ModelCall):
    """The listener of a call that streams."""

    is_streamed = True

    def __init__(
        self,
        call: "Call",
        span_of_turn: Callable[[], Span],
        on_first_text: "Callable[[StreamedCall], None]",
    ) -> None:
        super().__init__(call.request, call.timeline.start)
        self._is_marked_by_hand = call.read is None
        self.answer = Answer()
        self._answer_since: float | None = None
        #: Its span is a child of the turn's, and so needs no link.
        self.is_child = False
        self._span: CallSpan | None = span_of(call)
        self._timeline = call.timeline
        self._span_of_turn, self._on_first_text = span_of_turn, on_first_text
        #: Set at the first text, for as long as that is looked for.
        self.opening: Opening | None = None
        self._span_context = INVALID_SPAN_CONTEXT

    @property
    def first_token(self) -> float | None:  # type: ignore[override]
        return self._timeline.first_token

    @property
    def first_text(self) -> float | None:  # type: ignore[override]
        return self._timeline.first_text

    def stands_for(self, inner: ModelCall) -> bool:
        is_wrapper = self._is_marked_by_hand and self.first_token is None
        is_sdks = isinstance(inner, StreamedCall) and not inner._is_marked_by_hand
        return is_wrapper and is_sdks and super().stands_for(inner)

    @property
    def is_being_read(self) -> bool:
        return not self._is_marked_by_hand and self._timeline.asked is not None

    def running_until(self, now: float) -> float:
        """A stream that the program has stopped reading is open, but nobody waits for it."""
        is_idle = self.end is None and self._timeline.asked is None
        return self._timeline.last_arrival if is_idle else super().running_until(now)

    @property
    def span_context(self) -> SpanContext:
        span = self._span
        return self._span_context if span is None else span.ids

    def parent_span(self) -> Span:
        self.is_child = True
        return self._span_of_turn()

    def output_arrived(self, now: float, kind: str, text: str) -> bool:
        if (answer := self.answer) is None or self.is_duplicate:
            return False
        if kind in KINDS_OF_WORDS:
            # A closing think tag can show that all the text so far was reasoning.
            if self._answer_since not in (None, self.first_text):
                answer = self.answer = Answer()
            if self._answer_since != self.first_text:
                self._answer_since = self.first_text
                self._on_first_text(self)
            if answer.wants_more:
                answer.add_text(text, now)
                if self.opening is not None:
                    self.opening.add(text)
        elif kind == semconv.KIND_REASONING:
            answer.add_reasoning(text)
        return True

    def call_ended(self, result: "Result", last_phase: Phase) -> None:
        if last_phase is SUPERSEDED:
            self.is_duplicate, self.answer = True, None
        else:
            self._span_context = self.span_context
            self.error_type, self.has_tool_calls = result.error_type, result.reply.tool_calls > 0
        if (answer := self.answer) is not None:
            answer.finish()
        duration = None if last_phase is SUPERSEDED else result.times.duration
        self.end = self._timeline.last_arrival if duration is None else self.start + duration
        self._span = None
