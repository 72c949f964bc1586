"""The calls that the running code works for. Hooks that every request passes load only this."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

from opentelemetry import context

if TYPE_CHECKING:
    from firsttoken.calls.call import Call

T = TypeVar("T")

#: The call on whose behalf the running code sends or reads. Hooks ask `running_call` instead.
current_call: ContextVar["Call | None"] = ContextVar("firsttoken_call", default=None)

_MOST_GENERATIONS = 64
_generations: ContextVar[tuple["Call", ...]] = ContextVar("firsttoken_generations", default=())


def run_in_context(parent: context.Context, work: Callable[..., T], *args: object) -> T:
    before = context.get_current()
    try:  # Not with `finally`, which an exception from a signal handler can cut short.
        context.attach(parent)
        result = work(*args)
        context.attach(before)
    except BaseException:
        context.attach(before)
        raise
    return result


# These two are for a hook's `only_if`, which also makes its wrapper a function that costs less.


def inside_a_call(_: object) -> object:
    return current_call.get()


def outside_calls(_: object) -> bool:
    return (call := current_call.get()) is None or not call.is_waiting


def note_generation(call: "Call") -> None:
    """The program has started a call whose chunks it marks by hand."""
    still_open = [each for each in _generations.get() if not each.has_ended]
    _generations.set((*still_open[-_MOST_GENERATIONS:], call))


def is_timed_by_hand() -> bool:
    """Whether the running code is inside an `observe`, or has started a generation that is open."""
    call = current_call.get()
    if call is not None and call.on_inner_call is not None and call.is_waiting:
        return True
    generations = _generations.get()
    return bool(generations) and not all(each.has_ended for each in generations)
