"""The requests on a Realtime or Live socket whose responses have not begun."""

from collections.abc import Callable
from dataclasses import dataclass

from firsttoken.dialects.conversations import Response
from firsttoken.dialects.fields import Fields


@dataclass
class Asked:
    response: Response
    event_id: str | None
    is_out_of_band: bool = False


class WaitingRequests:
    """Most errors are about some other event, and one that names no event may be about any."""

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
