"""The connection that a question came on: its route, the span above it, and its telemetry."""

import select
import sys
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from opentelemetry import baggage, context, trace

from firsttoken import semconv
from firsttoken.facts import Labels
from firsttoken.telemetry.labels import IN_CONTEXT, labels_from

if TYPE_CHECKING:
    from firsttoken.telemetry.pipeline import Pipeline
    from firsttoken.turns.turn import Turn

MOST_FIRST_WRITES = 256
_MOST_TURNS_OF_A_SOCKET = 64

GetPipeline = Callable[[], "Pipeline"]


class Origin:
    """By itself, this is the origin of a turn that the program starts by hand."""

    #: A template. Subclasses look for it only when it is needed.
    route: str | None = None
    #: Tells apart the requests of one route, of which only some may ask a model.
    method = ""
    #: The path and the query, by which the polls of one user are told from those of another.
    address: tuple[Any, Any] = ("", "")
    is_open = True
    is_socket = has_begun_response = False
    #: The program is waiting for the server's next message, and so will be told of a hang-up.
    is_listened_to = False
    #: The answer may reach the user on another connection, as it does after a POST.
    may_answer_elsewhere = False
    #: On a socket, the turns that its writes are shown to, and the first write after each message.
    turns_with_streams: "list[Turn]"
    first_writes: "deque[float]"
    #: On a socket, when its latest message came, and when its user hung up.
    last_message_at: float | None = None
    closed_at: float | None = None
    _has_server_span = False

    def __init__(self, get_pipeline: GetPipeline) -> None:
        self.get_pipeline = get_pipeline
        self.note_context()
        self.parent = trace.get_current_span()

    def note_context(self) -> None:
        """The context itself is not kept: it can lead to a stream that the program has dropped."""
        now = context.get_current()
        self._label_sources = (now.get(IN_CONTEXT), baggage.get_all(now)) if now else (None, {})

    def labels(self) -> Labels:
        """Those of the context that was noted last, for a turn with no stream."""
        return labels_from(*self._label_sources, self.get_pipeline().settings.baggage_labels) or ()

    def note_server_span(self, span: trace.Span) -> None:
        if not self._has_server_span:
            self.parent, self._has_server_span = span, True
            self.note_context()  # The server span's instrumentor has just read the baggage.

    def send_writes_to(self, turn: "Turn") -> None:
        if self.is_socket and self.is_open and turn not in self.turns_with_streams:
            others = [each for each in self.turns_with_streams if not each.has_ended]
            self.turns_with_streams = [*others[-_MOST_TURNS_OF_A_SOCKET:], turn]

    def first_write_since(self, moment: float) -> float | None:
        """On a socket. None if there has been none, or if that is too many messages ago."""
        writes = self.first_writes.copy()
        if len(writes) == MOST_FIRST_WRITES and writes[0] > moment:
            return None
        return next((at for at in writes if at >= moment), None)

    def find_route(self) -> str | None:
        return self.route

    def route_of_server_span(self) -> str | None:
        attributes: Any = getattr(self.parent, "attributes", None) or {}
        route = attributes.get(semconv.HTTP_ROUTE)
        return route if isinstance(route, str) else None

    def forget_request(self) -> None:
        """Keep only what a turn needs, because one may live on for minutes after its response."""
        self.find_route()
        if self._has_server_span or self.parent is not trace.INVALID_SPAN:
            self.parent = trace.NonRecordingSpan(self.parent.get_span_context())

    def header(self, name: str) -> str:
        """The value, in lower case, of a header of the response."""
        return ""

    def user_is_gone(self) -> bool:
        """Whether the server knows of a hang-up that it has not told the program of."""
        return False

    def is_buffered(self) -> bool:
        """Whether something outside the application collects the body, and sends it at the end."""
        return False


def peer_has_closed(connection: Any) -> bool:
    """The first write to a closed connection succeeds, so the system is asked. Nothing is read."""
    if connection is None or not hasattr(select, "POLLHUP"):
        return False
    if (descriptor := connection.fileno()) < 0:
        return True
    # gevent's `poll` would switch to other greenlets, and knows fewer events.
    monkey = sys.modules.get("gevent.monkey")
    poll = (monkey.get_original("select", "poll") if monkey else select.poll)()
    poll.register(descriptor, select.POLLHUP | getattr(select, "POLLRDHUP", 0))
    return bool(poll.poll(0))
