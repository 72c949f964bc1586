"""The calls that the running code works for. Hooks that every request passes load only this."""

from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from firsttoken.calls.call import Call

#: The call on whose behalf the running code sends or reads. Hooks ask `running_call` instead.
current_call: ContextVar["Call | None"] = ContextVar("firsttoken_call", default=None)

_MOST_GENERATIONS = 64
_generations: ContextVar[tuple["Call", ...]] = ContextVar("firsttoken_generations", default=())


def running_call() -> "Call | None":
    """The call that the program is waiting for in the current code."""
    call = current_call.get()
    # A background task can inherit the variable and outlive the call.
    return call if call is not None and call.is_waiting and not call.options.gives_way else None


def call_sent_by(client: object) -> "Call | None":
    """The running call, unless this is some other client, such as one that fetches credentials."""
    call = current_call.get()
    is_its = call is not None and call.options.client_id == id(client) and call.is_waiting
    return call if is_its else None


def is_in_http_client(call: "Call") -> bool:
    return call.attempt is not None and call.attempt.request is not None


def enclosing_call() -> "Call | None":
    """The running call, if an SDK's method that is called now does that call's own work.

    A method that the program calls from a hook, such as a guardrail's, is a call of its own.
    """
    if current_call.get() is None or (call := running_call()) is None or is_in_http_client(call):
        return None
    delegates = (call.attempt and call.attempt.asks_for_rest) or call.options.delegates
    return call if delegates is not None and delegates() else None


def take_over_from_outer_call(call: "Call") -> None:
    """An `observe` around the code that starts or reads this call gives way to it."""
    if (outer := current_call.get()) is not None and outer is not call and outer.options.gives_way:
        give_way(outer)


def give_way(call: "Call") -> None:
    """A call that starts after the first token is another stream, and both count."""
    if call.timeline.first_token is None:
        call.withdraw()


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
    if call is not None and call.options.gives_way and call.is_waiting:
        return True
    generations = _generations.get()
    return bool(generations) and not all(each.has_ended for each in generations)
