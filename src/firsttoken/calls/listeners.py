"""How the rest of firsttoken hears of a call: its span, its metrics and its turn all listen to it.

An exception in a listener is a fault of ours. It reaches neither the program nor another listener.
"""

from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from firsttoken.calls.attempts import Attempt
    from firsttoken.calls.call import Call
    from firsttoken.calls.phases import Phase
    from firsttoken.facts import Request
    from firsttoken.timing.measure import Result


class StepListener:
    """Hears what happens to one call before its end. Chunks are heard from its timeline.

    It is given the call with each event, and so need not keep it alive.
    """

    def attempt_began(self, call: "Call", attempt: "Attempt | None") -> None:
        """A request is about to be sent. There is an `attempt` if its end will be told too."""

    def attempt_ended(self, attempt: "Attempt", error: BaseException | None) -> None:
        """The HTTP client has returned or raised."""

    def handed_over(self, call: "Call") -> None:
        """The SDK returns the stream to the program."""

    def first_asked(self, call: "Call") -> None:
        """The first chunk is about to be asked for."""

    def recognised(self, call: "Call") -> None:
        """The call was tentative, and has turned out to be ours."""

    def call_failing(self) -> None:
        """An exception is about to end the call. This is told in the code that it was raised in."""


class EndListener(Protocol):
    def call_ended(self, result: "Result", last_phase: "Phase") -> None:
        """Perhaps told in another thread. If the call was superseded, another has its stream."""


class CallListener(EndListener, Protocol):
    """Hears one call for the code that it is made for, such as the handling of a request."""

    def output_arrived(self, now: float, kind: str, text: str) -> bool:
        """Return false to hear no more of this call's output, which makes its chunks cheaper."""

    def parent_span(self) -> object:
        """The parent for a span of ours that would otherwise have none."""


class UnstreamedCallListener(Protocol):
    def unstreamed_call_ended(self, error: BaseException | None) -> None: ...


class Listener(Protocol):
    """Hears of the start of each call that is made in some stretch of the program."""

    def call_started(self, call: "Call") -> CallListener | None: ...

    def unstreamed_call_started(self, request: "Request") -> UnstreamedCallListener | None:
        """A model call that does not stream starts."""


#: A call takes its listener from here as it starts.
current_listener: ContextVar[Listener | None] = ContextVar("firsttoken_listener", default=None)
#: Hears the calls of code that has no listener in its context, such as a queue's worker.
of_unowned_work: Listener | None = None


def listener_now() -> Listener | None:
    return current_listener.get() or of_unowned_work
