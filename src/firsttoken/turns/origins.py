"""Where a user's request came in: its route, the span above it, and where its telemetry goes."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from opentelemetry import baggage, context, trace

from firsttoken import semconv
from firsttoken.facts import Labels
from firsttoken.telemetry.labels import IN_CONTEXT, labels_from

if TYPE_CHECKING:
    from firsttoken.telemetry.pipeline import Pipeline

GetPipeline = Callable[[], "Pipeline"]


class Origin:
    """By itself, this is the origin of a turn that the program starts by hand."""

    #: A template. Subclasses look for it only when it is needed.
    route: str | None = None
    #: Tells apart the requests of one route, of which only some may ask a model.
    method = ""
    _has_server_span = False

    def __init__(self, get_pipeline: GetPipeline) -> None:
        self.get_pipeline = get_pipeline
        self.parent = trace.get_current_span()
        self.note_context()

    def note_context(self) -> None:
        """The context itself is not kept: it can lead to a stream that the program has dropped."""
        self._label_sources = context.get_value(IN_CONTEXT), baggage.get_all()

    def labels(self) -> Labels:
        """Those of the context that was noted last, for a turn with no stream."""
        return labels_from(*self._label_sources, self.get_pipeline().settings.baggage_labels) or ()

    def note_server_span(self, span: trace.Span) -> None:
        if not self._has_server_span:
            self.parent, self._has_server_span = span, True
            self.note_context()  # The server span's instrumentor has just read the baggage.

    def find_route(self) -> str | None:
        return self.route

    def route_of_server_span(self) -> str | None:
        attributes: Any = getattr(self.parent, "attributes", None) or {}
        route = attributes.get(semconv.HTTP_ROUTE)
        return route if isinstance(route, str) else None

    def header(self, name: str) -> str:
        """The value, in lower case, of a header of the response."""
        return ""

    def user_is_gone(self) -> bool:
        """Whether the server knows of a hang-up that it has not told the program of."""
        return False
