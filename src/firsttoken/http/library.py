"""The record with which an HTTP library's file describes it, and what its tap tells a body."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from firsttoken.dialects.dialect import Dialect
from firsttoken.dialects.recognition import stream_flag

if TYPE_CHECKING:
    from firsttoken.telemetry.pipeline import Pipeline

STREAM_TYPES = ("text/event-stream", "application/x-ndjson", "application/stream+json")
MOST_LEARNED_ADDRESSES = 256

GetPipeline = Callable[[], "Pipeline"]
#: The client whose hooked method sends a request, and that method's arguments.
Arguments = tuple[Any, tuple[Any, ...], dict[str, Any]]
#: A host and a port.
Server = tuple[str | None, int | None]

#: Changes when a body is tapped. A transport may pass a request on through another client.
last_tapped: ContextVar[object] = ContextVar("firsttoken_last_tapped", default=None)


class Body(Protocol):
    """A tap tells it of each read of a response, and of the ending. None of its methods raises."""

    #: Once this is false, the tap has nothing more to tell and should get out of the way.
    is_watched: bool

    def bypass(self, pieces: Any, *, is_async: bool) -> Any:
        """Reading begins. Gives the iterator to read from, if the reads need not be told."""

    def ask(self, *, on_loop: bool = False) -> None: ...

    def arrive(self, piece: bytes) -> None: ...

    def exhausted(self) -> None: ...

    def failed(self, error: BaseException) -> None: ...

    def closed(self) -> None: ...


class LearnedAddresses:
    """Where a request for a stream has got a model's stream, although the path is not known.

    Later requests there are followed from the start, as on a known path. A path such as `/ask`
    says nothing about another server, so each server is learned for itself.
    """

    def __init__(self) -> None:
        #: The dialect, by path and then by server.
        self.by_path: dict[str, dict[Server, Dialect]] = {}

    def add(self, url: str, server: Server, dialect: Dialect) -> None:
        if sum(map(len, self.by_path.copy().values())) >= MOST_LEARNED_ADDRESSES:
            self.by_path = {}  # Paths can hold ids. Those in steady use are soon learned again.
        self.by_path.setdefault(url.partition("?")[0], {})[server] = dialect

    def asked_for_stream(self, url: str, body: object) -> dict[Server, Dialect] | None:
        """The servers that have this path, if the body may ask for a stream."""
        servers = self.by_path.get(url.partition("?")[0])
        return servers if servers and stream_flag(body) is True else None


def _content_type(response: Any) -> object:
    headers = getattr(response, "headers", None)
    return None if headers is None else headers.get("content-type", "")


@dataclass(slots=True)
class Library:
    """The functions that take a client are also given the hooked method's arguments."""

    name: str
    get_pipeline: GetPipeline
    #: Gives a POST's URL, or at least its path, and its body. None for any other method.
    read_post: Callable[[Any, Any, Any], tuple[str, object] | None]
    #: Gives the whole URL.
    read_url: Callable[[Any, Any, Any], object]
    #: The name of the response's status.
    status: str
    #: Puts a tap on a response, for a `PlainBody`.
    tap: Callable[[Any, Any, Arguments], None]
    #: A request that comes from one of these packages is seen there, or is not to be seen.
    layers_above: tuple[str, ...] = ()
    #: Given a response that is an authentication challenge, and its `Exchange`: keeps that if code
    #: that runs after the hooked method may send the request again, and tells whether it has.
    keep_challenged: Callable[[Any, Any, Arguments], bool] = lambda *_: False
    #: Gives the kept exchange whose challenge the running code is answering.
    challenged: Callable[[], Any] = lambda: None
    read_type: Callable[[Any], object] = _content_type
    learned: LearnedAddresses = field(default_factory=LearnedAddresses)


class Sent(NamedTuple):
    """A request on its way."""

    library: Library
    arguments: Arguments
    at: float
    post: tuple[str, object] | None
    tapped_before: object
