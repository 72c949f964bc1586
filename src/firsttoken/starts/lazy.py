"""For a function that returns a generator, which sends nothing until it is first read.

The call starts at that read, as its request does, so a generator that is never read is no call. Its
parent is the span that was current where the program made the generator, which a web framework
often reads elsewhere. If there was none, it is the reader's.
"""

import functools
import inspect
import weakref
from collections.abc import Callable
from contextvars import ContextVar, Token
from typing import Any

from opentelemetry import baggage, context, trace
from opentelemetry.context import Context
from opentelemetry.instrumentation.utils import is_instrumentation_enabled

from firsttoken.calls.call import Call
from firsttoken.calls.current import current_call
from firsttoken.guard import guarded
from firsttoken.patching.patches import Wrapper
from firsttoken.starts.functions import start_safely
from firsttoken.streams.generators import GENERATORS, Reading, watch_generator
from firsttoken.telemetry.labels import IN_CONTEXT
from firsttoken.tracing.call_span import span_of
from firsttoken.tracing.sending import Start, run_in_context

_current_loop: ContextVar["_ToolLoop | None"] = ContextVar("firsttoken_loop", default=None)
#: True inside a read of a generator that was to have no call, so that other hooks start none.
reads_unwatched: ContextVar[bool] = ContextVar("firsttoken_unwatched", default=False)


def lazy_function(
    start: Start, is_model_stream: Callable[[Any, Any], bool] | None = None
) -> Wrapper:
    """A wrapper for a function, sync or async, whose generator makes one request.

    Where the function also serves other requests, `is_model_stream` tells by the arguments.
    """
    applies = guarded("reading a request")(is_model_stream) if is_model_stream else None
    start = within_tool_loop(start)

    def wrapper(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        if applies is not None and not applies(args, kwargs):
            return wrapped(*args, **kwargs)
        begin = functools.partial(start_safely, start, instance, args, kwargs)
        return _run(lambda: _OneRequest(begin), wrapped, args, kwargs)

    return wrapper


def tool_loop_function(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """A wrapper for a function whose generator draws on one hooked request after another.

    It makes no call itself. It gives those requests their parent, and tells the open one when the
    program closes the generator.
    """
    if (loop := _loop_between_requests()) is not None:
        loop.note_inner_span()
        return wrapped(*args, **kwargs)
    return _run(_ToolLoop, wrapped, args, kwargs)


def within_tool_loop(start: Start) -> Start:
    """Makes the calls that `start` starts known to the tool loop that they are a part of."""

    def start_within(instance: Any, args: Any, kwargs: Any) -> Call | None:
        if (loop := _loop_between_requests()) is None:
            return start(instance, args, kwargs)
        begin = functools.partial(start, instance, args, kwargs)
        # A span that was opened inside the read is nearer to the request than the loop's parent.
        return loop.start_call(
            begin, loop.made_in if trace.get_current_span() is loop.reader else None
        )

    return start_within


def _loop_between_requests() -> "_ToolLoop | None":
    """While its request is open, the loop can only be running a tool of the program's."""
    loop = _current_loop.get()
    if loop is None or loop.reader is None or (loop.call is not None and not loop.call.has_ended):
        return None
    return loop


def _has_span(within: Context | None) -> bool:
    return trace.get_current_span(within).get_span_context().is_valid


class _LazyGenerator:
    """One generator of the SDK's. As a context manager, it is one stretch of the SDK's work."""

    call: Call | None = None
    _watched: Callable[[], object]
    _token: Token[Any]

    def __init__(self) -> None:
        # The context matters if it has a span or labels, or suppresses instrumentation.
        matters = _has_span(None) or context.get_value(IN_CONTEXT) or baggage.get_all()
        self.made_in = (
            context.get_current() if matters or not is_instrumentation_enabled() else None
        )

    def watch(self, chunks: Any) -> Any:
        if type(chunks) not in GENERATORS:
            return chunks
        watched = watch_generator(chunks, Reading(self._first_read, self._leave, around_read=self))
        self._watched = weakref.ref(watched)
        return watched

    def start_call(self, begin: Callable[[], Call | None], parent: Context | None) -> Call | None:
        if parent and not _has_span(parent):
            parent = trace.set_span_in_context(trace.get_current_span(), parent)
        if parent and is_instrumentation_enabled():
            self.call = run_in_context(parent, begin)
        else:
            self.call = begin()
        if self.call is not None:
            span_of(self.call).choose_in_read(self.call)
        return self.call

    def _first_read(self) -> Call | None:
        return None

    @guarded("ending a stream")
    def _leave(self) -> None:
        if self.call is not None and self._watched() is None:
            self.call.abandon()
        elif self.call is not None:
            self.call.closed()

    def __enter__(self) -> None:
        self._token = (
            reads_unwatched.set(True) if self.call is None else current_call.set(self.call)
        )

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # A coroutine that is collected half-way is closed in some other task's context.
        if not isinstance(error, GeneratorExit):
            self._token.var.reset(self._token)
        del self._token


class _OneRequest(_LazyGenerator):
    def __init__(self, begin: Callable[[], Call | None]) -> None:
        super().__init__()
        self._begin = begin

    @guarded("starting a call")
    def _first_read(self) -> Call | None:
        call = self.start_call(self._begin, self.made_in)
        del self._begin, self.made_in  # They hold the prompt, and the caller's span.
        if call is not None:
            call.hand_over()
            call.ends_with(self._watched())
        return call


class _ToolLoop(_LazyGenerator):
    #: The span that was current as the present read began; None between reads.
    reader: trace.Span | None = None

    def note_inner_span(self) -> None:
        """An inner generator is being made, perhaps under a span that is left before it is read."""
        if trace.get_current_span() is not self.reader:
            self.made_in = context.get_current()

    def __enter__(self) -> None:
        self.reader = trace.get_current_span()
        self._token = _current_loop.set(self)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.reader = None
        super().__exit__(kind, error, traceback)


def _run(new: Callable[[], _LazyGenerator], wrapped: Any, args: Any, kwargs: Any) -> Any:
    if inspect.iscoroutinefunction(wrapped):
        return _run_async(new, functools.partial(wrapped, *args, **kwargs))
    with (generator := new()):
        result = wrapped(*args, **kwargs)
    if inspect.iscoroutine(result):  # Another tool's sync wrapper stands around the SDK's method.
        return _run_async(lambda: generator, lambda: result)
    return generator.watch(result)


async def _run_async(new: Callable[[], _LazyGenerator], function: Callable[[], Any]) -> Any:
    with (generator := new()):
        result = await function()
    return generator.watch(result)
