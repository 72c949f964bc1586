"""What the dialects of sockets share. A socket carries many responses, and each is a call."""

import json
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from firsttoken.dialects.fields import Fields, fields
from firsttoken.facts import Reply, Request
from firsttoken.timing.output import ChunkOutput


class Address(NamedTuple):
    host: str
    port: int | None
    path: str
    query: str


def parse_message(data: object) -> Fields:
    """Empty for a message that is not a JSON object."""
    try:
        return fields(json.loads(data)) if isinstance(data, (str, bytes, bytearray)) else {}
    except (ValueError, RecursionError):
        return {}


class Moment(NamedTuple):
    """A time from which a response may turn out to have been awaited."""

    timed_from: str
    at: float
    #: For how long in all the program had not been reading the socket by then.
    unread: float
    #: The context of the code that sent a message, if that is what happened then.
    context: Context | None = None


class Response(Protocol):
    request: Request
    reply: Reply

    @property
    def has_ended(self) -> bool: ...

    @property
    def silence(self) -> float:
        """For how long it has surely had no output."""

    def arrive(self, output: ChunkOutput) -> None: ...

    def end(self, outcome: str = ...) -> None: ...

    def end_with_last_output(self, outcome: str = ...) -> None:
        """Only a later silence has shown that it was over."""

    def suspect(self, error: Fields) -> None:
        """The error may have ended it. If more of the response arrives, it has not."""

    def settle_suspicion(self) -> bool:
        """Ends it at the error that is still suspected, if any. Returns whether there was one."""

    def forget_start(self) -> None:
        """What it was timed from has turned out not to be what asked for it."""


class Socket(Protocol):
    #: The session's model, for a response whose request names none.
    model: str | None

    def moment(self, timed_from: str, ago: float = 0.0) -> Moment:
        """Now, or that many seconds before."""

    def sending(self) -> Moment:
        """Now, for a message that is being sent and may get no response."""

    def heard(self, timed_from: str) -> Moment | None:
        """When the message that is being read came; None if it may have lain unread."""

    def request(self, body: Fields) -> Response:
        """Starts the response to the message that is being sent."""

    def begin(self, since: Moment | None, body: Fields | None = None) -> Response:
        """Starts a response that the server has begun by itself."""


class Conversation:
    """Tells which response each message on one socket belongs to. A subclass is a dialect."""

    operation = "chat"
    #: The provider to name unless an SDK or the host tells another.
    provider = "openai"
    #: A pattern for the end of the paths that speak it.
    path: str
    #: How the types of its events start. On its own path, any such event shows the dialect.
    telling_words: tuple[str, ...]
    #: A message to the server that has none of these is not parsed. Most are audio.
    request_words: tuple[str, ...] = ("response.create",)

    def __init__(self, socket: Socket) -> None:
        self.socket = socket

    @staticmethod
    def opens_with(message: Fields) -> object:
        """Whether an early message, sent or received, shows this dialect on any path."""
        raise NotImplementedError

    @classmethod
    def read_opening(cls, message: Fields) -> Request:
        """What the message that has shown the dialect says of all the socket's requests."""
        return Request(cls.operation, cls.provider)

    def sent(self, message: Fields) -> None:
        raise NotImplementedError

    def received(self, message: Fields) -> None:
        raise NotImplementedError

    def tick(self) -> None:
        """A message passes, either way, while the program is reading."""

    def closing(self) -> None:
        """The socket is over. Whatever is open after this ends as the socket did."""


@dataclass
class Asked:
    response: Response
    event_id: str | None
    is_out_of_band: bool = False


class WaitingRequests:
    """The requests on a Realtime or Live socket whose responses have not begun.

    Most errors are about some other event, and one that names no event may be about any.
    """

    def __init__(self) -> None:
        self._asked: list[Asked] = []

    def add(self, asked: Asked) -> None:
        self._asked.append(asked)

    def all(self) -> list[Asked]:
        self._asked = [asked for asked in self._asked if not asked.response.has_ended]
        return self._asked.copy()

    def first(self, fits: Callable[[Asked], object] = bool) -> Asked | None:
        return next(filter(fits, self.all()), None)

    def take(self, fits: Callable[[Asked], object] = bool) -> Response | None:
        """The response of the first request that fits has begun."""
        if (asked := self.first(fits)) is None:
            return None
        self._asked.remove(asked)
        return asked.response

    def read_error(self, error: Fields, event_id: str | None, *, is_refusal: bool = False) -> bool:
        """Returns whether the error has ended a request."""
        if (asked := self.first(lambda each: each.event_id == event_id)) is None:
            return False
        asked.response.suspect(error)
        return (is_refusal or event_id is not None) and asked.response.settle_suspicion()

    def settle_suspicions(self) -> bool:
        """A refused request must not take a later one's response. Returns whether one has ended."""
        have_ended = [asked.response.settle_suspicion() for asked in self.all()]
        return any(have_ended)
