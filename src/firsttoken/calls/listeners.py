"""Lets code that surrounds some calls, such as the handling of a request, hear of each of them."""

from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

from firsttoken.timing.measure import Result

if TYPE_CHECKING:
    from firsttoken.calls.call import Call


class Listener(Protocol):
    """An exception in any of these methods is a fault of ours, and does not reach the program."""

    def call_started(self, call: "Call") -> None: ...

    def output_arrived(self, call: "Call", now: float, kind: str, text: str) -> bool:
        """Return false to hear no more of this call's output, which makes its chunks cheaper."""

    def call_ended(self, call: "Call", result: Result | None) -> None:
        """There is no result if a call inside this one has reported the stream."""


#: A call takes its listener from here as it starts, and keeps it wherever it is read.
current_listener: ContextVar[Listener | None] = ContextVar("firsttoken_listener", default=None)
