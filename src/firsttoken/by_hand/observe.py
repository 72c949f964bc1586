"""`observe`: the telemetry of an instrumented call, for any stream."""

from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeVar, overload

from opentelemetry import context
from opentelemetry.instrumentation.utils import is_instrumentation_enabled
from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider

from firsttoken import semconv
from firsttoken.by_hand.observed_streams import (
    AsyncObservedStream,
    ObservedStream,
    open_source,
    wrap_source,
)
from firsttoken.calls.call import Call
from firsttoken.calls.current import enclosing_call
from firsttoken.calls.options import Options
from firsttoken.config import load_settings, sdk_disabled
from firsttoken.dialects.fields import count, first_count, label
from firsttoken.facts import Reply, Request
from firsttoken.guard import guarded, warn_once
from firsttoken.telemetry.attributes import known_attributes
from firsttoken.telemetry.pipeline import Pipeline
from firsttoken.timing.output import ChunkOutput, Output, Reader
from firsttoken.tracing.sending import run_in_context
from firsttoken.tracing.start import new_call

T = TypeVar("T")
_Async = AsyncIterable[T] | Awaitable[AsyncIterable[T]]
_OutputOf = Callable[[T], str | tuple[str, str | None] | None]
_UsageOf = Callable[[T], tuple[int | None, int | None] | None]
_ReasonOf = Callable[[T], str | None]

_WORDS = (semconv.KIND_TEXT, semconv.KIND_REASONING, semconv.KIND_REFUSAL)
_KINDS = (*_WORDS, semconv.KIND_TOOL_CALL, semconv.KIND_AUDIO, semconv.KIND_IMAGE)
_OBSERVED = Options(starts_tentative=True, gives_way=True)
_NEEDS_NO_FINISH = _OBSERVED._replace(ended_cleanly=lambda: True)


@overload
def observe(
    stream: _Async[T] | Callable[[], _Async[T]], output: _OutputOf[T] | None = None, **options: Any
) -> AsyncObservedStream[T]: ...
@overload
def observe(
    stream: Iterable[T] | Callable[[], Iterable[T]],
    output: _OutputOf[T] | None = None,
    **options: Any,
) -> ObservedStream[T]: ...
def observe(  # type: ignore[misc]
    stream: Any,
    output: _OutputOf[Any] | None = None,
    *,
    usage: _UsageOf[Any] | None = None,
    finish_reason: _ReasonOf[Any] | None = None,
    operation: str = "chat",
    model: str | None = None,
    provider: str | None = None,
    attributes: Mapping[str, Any] | None = None,
    tracer_provider: TracerProvider | None = None,
    meter_provider: MeterProvider | None = None,
    trace_chunks: bool | None = None,
    sample_rate: int | None = None,
    event_names: str | None = None,
) -> Any:
    """An iterator over the chunks of `stream`, sync or async as it is, that times them.

    `stream` may also be the function or the coroutine that opens it, whose time then counts too.
    `output`, `usage` and `finish_reason` are each given every chunk, and say what it holds.
    """
    arguments = {
        "trace_chunks": trace_chunks,
        "sample_rate": sample_rate,
        "event_names": event_names,
    }
    parent, read = context.get_current(), _reader(output, usage, finish_reason)
    wanted = not sdk_disabled() and is_instrumentation_enabled()

    @guarded("starting a call")
    def start() -> Call | None:
        if not wanted or enclosing_call():
            return None
        pipeline = Pipeline(load_settings(arguments), tracer_provider, meter_provider)
        request = Request(operation, provider, model, known_attributes(attributes))
        options = _NEEDS_NO_FINISH if finish_reason is None else _OBSERVED

        def read_or_warn(chunk: Any, reply: Reply) -> ChunkOutput:
            try:
                return read(chunk, reply)
            except _UnusableValue as problem:
                if timeline.trusted:
                    warn_once("firsttoken.observe cannot time this stream: %s", str(problem))
                timeline.distrust()
                return None

        # A server may read the stream in another context.
        call = run_in_context(parent, new_call, pipeline, "", request, read_or_warn, None, options)
        timeline = call.timeline
        return call

    observed = wrap_source(stream, start)
    if observed is None and callable(stream):
        stream, observed = open_source(stream, start)
    if observed is None:
        warn_once("firsttoken.observe needs an iterable, and got %s.", type(stream).__name__)
    return stream if observed is None else observed


class _UnusableValue(Exception):
    """A function of the user's returned what we cannot use. The message is ours, and is logged."""


def _reader(
    output: _OutputOf[Any] | None, usage: _UsageOf[Any] | None, finish_reason: _ReasonOf[Any] | None
) -> Reader:
    def read(chunk: Any, reply: Reply) -> ChunkOutput:
        if usage is not None and (counts := usage(chunk)):
            _note_usage(counts, reply)
        if finish_reason is not None and (reason := finish_reason(chunk)):
            reply.finished = True
            if name := label(reason):
                reply.finish(name)
        held = chunk if output is None else output(chunk)
        return (held or None) if isinstance(held, str) else _checked_output(held)

    return read


def _checked_output(held: object) -> Output | None:
    match held:
        case (str(kind), str() | None as text) if kind in _KINDS:
            return Output(kind, text or "") if text or kind not in _WORDS else None
        case _ if not held:
            return None
    raise _UnusableValue(
        f"`output` must give a string, None, or a pair of a kind and a string, and gave "
        f"{type(held).__name__}. The kinds are {', '.join(_KINDS)}."
    )


def _note_usage(counts: object, reply: Reply) -> None:
    match counts:
        case (prompt, generated) if all(n is None or count(n) == n for n in (prompt, generated)):
            reply.input_tokens = first_count(prompt, reply.input_tokens)
            reply.output_tokens = first_count(generated, reply.output_tokens)
        case _:
            raise _UnusableValue("`usage` must give None, or a pair of whole numbers or None.")
