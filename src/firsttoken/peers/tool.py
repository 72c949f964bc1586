"""What a file in this folder can say about another tool: its spans, and its metrics."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from types import FrameType
from typing import Any

from opentelemetry.trace import Span

from firsttoken import semconv
from firsttoken.stack import is_calling, is_within

Names = frozenset[str]

#: Gives another tool's span of a response, by that response's id.
FindByResponse = Callable[[str | None], Span | None]

NONE: Names = frozenset()
# Each figure is here under both of its names. A tool's instruments show which one it records.
DURATION = frozenset({semconv.METRIC_OPERATION_DURATION, semconv.METRIC_INFERENCE_DURATION})
USAGE = frozenset(
    {
        semconv.METRIC_TOKEN_USAGE,
        semconv.METRIC_INFERENCE_INPUT_TOKENS,
        semconv.METRIC_INFERENCE_OUTPUT_TOKENS,
        semconv.METRIC_INFERENCE_USAGE_INPUT,
        semconv.METRIC_INFERENCE_USAGE_OUTPUT,
        semconv.METRIC_INFERENCE_USAGE_CACHE_READ,
        semconv.METRIC_INFERENCE_USAGE_CACHE_WRITE,
        semconv.METRIC_INFERENCE_USAGE_REASONING,
    }
)
FIRST_CHUNK = frozenset(
    {semconv.METRIC_TIME_TO_FIRST_CHUNK, semconv.METRIC_INFERENCE_TIME_TO_FIRST_CHUNK}
)
CHUNK_TIMES = FIRST_CHUNK | {
    semconv.METRIC_TIME_PER_OUTPUT_CHUNK,
    semconv.METRIC_INFERENCE_TIME_PER_OUTPUT_CHUNK,
}
TOTALS = DURATION | USAGE
ALL = TOTALS | CHUNK_TIMES
_RELEASED = frozenset(name for name in ALL if ".inference." not in name)


@dataclass(frozen=True)
class Recorder:
    """The standard metrics that a package records however a call ends, and for each ending.

    That it is installed proves little: it may not cover this API, or have its metrics off. It must
    be taking part in this very call, and have the instrument on the provider that we report to.
    """

    package: str
    always: Names = NONE
    read_to_end: Names = NONE
    left_early: Names = NONE
    #: More for a stream that is left early, if it had output by then.
    left_after_output: Names = NONE
    broken: Names = NONE
    refused: Names = NONE
    takes_part: Callable[[str], bool] = is_calling
    #: Its meters' names, if they are not in its package; None if it has a provider of its own.
    meters: tuple[str, ...] | None = ()
    #: The instruments that it turns out to have made. Unseen, they are taken for the older ones.
    made: Names = _RELEASED

    def records(self, outcome: str, while_sending: bool, had_output: bool) -> Names:
        if outcome == semconv.OUTCOME_ERROR:
            added = self.refused if while_sending else self.broken
        elif outcome in (semconv.OUTCOME_COMPLETE, semconv.OUTCOME_TRUNCATED):
            added = self.read_to_end
        else:
            added = self.left_early | (self.left_after_output if had_output else NONE)
        return (self.always | added) & self.made

    def on_provider(self, provider: object) -> "Recorder":
        """This, cut down to the instruments that it has made on an SDK's meter provider."""
        meters = getattr(provider, "_meters", None)
        if self.meters is None or not isinstance(meters, dict):
            return self
        made = ALL.intersection(
            instrument.name
            for scope, meter in meters.copy().items()
            if any(is_within(scope.name, name) for name in (self.package, *self.meters))
            for instrument in meter._instrument_id_instrument.copy().values()
        )
        return replace(self, made=made)


@dataclass(frozen=True)
class Tool:
    #: While any of these modules is loaded, the tool may take part in a call to any SDK.
    modules: tuple[str, ...] = ()
    #: Packages that wrap nothing but an SDK's own methods, and do not make their span current.
    #: A span that one of their frames holds while a stream is requested stands for that request.
    wrappers: tuple[str, ...] = ()
    held_by: Callable[[FrameType], Iterable[object]] = lambda _: ()
    #: The package of each of its LangChain callback handlers, and how to get a run's span from it.
    langchain_handlers: Mapping[str, Callable[[Any, Any], Any]] = field(default_factory=dict)
    #: Finds any other span that it has for the model call being made now.
    find_spans: Callable[[], Iterable[Span]] = tuple
    #: For a socket's response that begins now, if the tool will start its span only later.
    find_late_span: Callable[[], FindByResponse | None] = lambda: None
    #: What records standard metrics, by the `_module` of our instrumentor, or under "" for any.
    recorders: Mapping[str, tuple[Recorder, ...]] = field(default_factory=dict)
