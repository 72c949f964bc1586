"""Lets code that surrounds some calls, such as the handling of a request, hear of each of them.

An exception in a listener is a fault of ours, and does not reach the program.
"""

from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from opentelemetry.trace import Span

    from firsttoken.calls.call import Call
    from firsttoken.facts import Request
    from firsttoken.timing.measure import Result


class CallListener(Protocol):
    """Hears the rest of one call, wherever that is read."""

    def output_arrived(self, now: float, kind: str, text: str) -> bool:
        """Return false to hear no more of this call's output, which makes its chunks cheaper."""

    def call_ended(self, result: "Result | None") -> None:
        """There is no result if a call inside this one has reported the stream."""

    def parent_span(self) -> "Span":
        """The parent for a span of ours that would otherwise have none."""


class PlainCallListener(Protocol):
    def plain_call_ended(self, error: BaseException | None) -> None: ...


class Listener(Protocol):
    def call_started(self, call: "Call") -> CallListener | None: ...

    def plain_call_started(self, request: "Request") -> PlainCallListener | None:
        """A model call that does not stream starts."""


#: A call takes its listener from here as it starts.
current_listener: ContextVar[Listener | None] = ContextVar("firsttoken_listener", default=None)
#: Hears the calls of code that has no listener in its context, such as a queue's worker.
of_unowned_work: Listener | None = None


def listener_now() -> Listener | None:
    return current_listener.get() or of_unowned_work
