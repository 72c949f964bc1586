"""Tells why a stream ends, from an exception or from what the current thread is doing."""

import sys
from typing import Any

from firsttoken import semconv
from firsttoken.guard import guarded
from firsttoken.stack import callers, module_of

_TRIO_FINALIZERS = "trio._core._asyncgens"


def outcome_of(error: BaseException) -> str:
    """How a stream ends when `error` passes through it."""
    if isinstance(error, Exception):
        return semconv.OUTCOME_ERROR
    if isinstance(error, GeneratorExit):
        return semconv.OUTCOME_CLOSED
    if isinstance(error, SystemExit):
        return semconv.OUTCOME_ABANDONED
    return semconv.OUTCOME_CANCELLED


def outcome_of_close() -> str:
    """What a close means: on the way out of a cancelled task, say, the stream was cancelled."""
    if is_loop_closing_generator():
        return semconv.OUTCOME_ABANDONED
    unwinding = sys.exc_info()[1]
    if unwinding is None or isinstance(unwinding, Exception):
        return semconv.OUTCOME_CLOSED
    return outcome_of(unwinding)


@guarded("ending a stream")
def is_loop_closing_generator() -> bool:
    """Whether this task exists only to close an async generator.

    An event loop starts one for each generator that is dropped, or open as it shuts down, in no
    fixed order. So it must not matter whose generator it is, or what that does on its way out.
    """
    asyncio: Any = sys.modules.get("asyncio")
    if asyncio and asyncio._get_running_loop() and (task := asyncio.current_task()):
        return type(task.get_coro()).__name__ == "async_generator_athrow"
    return _TRIO_FINALIZERS in sys.modules and _TRIO_FINALIZERS in map(module_of, callers())
