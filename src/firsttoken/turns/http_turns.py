"""The turn of one HTTP request, as any server tells of it."""

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from firsttoken.guard import guarded, report_fault
from firsttoken.timing import clock
from firsttoken.turns import open_turns
from firsttoken.turns.asking import questions
from firsttoken.turns.model_calls import StreamedCall
from firsttoken.turns.origins import Origin
from firsttoken.turns.search import held_writes
from firsttoken.turns.search.unpacking import GZIP_START
from firsttoken.turns.steps import recordings
from firsttoken.turns.turn import MOST_EARLY_BYTES, Turn

if TYPE_CHECKING:
    from firsttoken.calls.call import Call


def _ignore(write: object) -> None:
    pass


class HttpTurn(Turn):
    #: Once the search is over, all that a later write needs. It must be called in a guard.
    after_search: Callable[[Any], None] | None = None

    def __init__(self, origin: Origin) -> None:
        self.origin, self.arrival = origin, clock.now()
        self._entry: weakref.ref[Turn] = weakref.ref(self, open_turns.requests.discard)
        open_turns.requests.add(self._entry)
        recordings.begin(self)
        if query := origin.address[1]:
            self.read(query, is_query=True)

    def read(self, piece: object, *, is_query: bool = False) -> None:
        """The program has read this piece of the request."""
        try:
            if piece and isinstance(piece, (bytes, str)) and not self.has_responded:
                questions.hold(self, piece, is_query=is_query)
        except Exception:
            report_fault("holding a question")

    def wrote_body(self, now: float, write: Any, *, is_last: bool = False) -> None:
        search = self.search
        try:
            if self.after_search is not None:
                self.after_search(write)
                return
            if search is None and held_writes.searches and write:
                self._put_aside(now, write, is_last)
        except Exception:
            report_fault("watching a response")
        if search is None and is_last:
            self.first_byte = now if write and self.first_byte is None else self.first_byte
            return
        self.wrote(now, write)
        delivery = None if search is None else search.delivery
        if delivery is not None and delivery.is_settled and self._left_at is None:
            gaps = delivery.later_gaps()
            self.after_search = _ignore if gaps is None else gaps.wrote
        elif delivery is not None and delivery.has_given_up:
            self.after_search = _ignore

    def _put_aside(self, now: float, write: Any, is_last: bool) -> None:
        before, is_first = self._early_writes, self.first_byte is None
        if (before or write)[:2] != GZIP_START:
            held_writes.put_aside(now, self.origin, write, is_first, is_last)
        elif len(before) < MOST_EARLY_BYTES:
            held_writes.put_aside(now, self.origin, write, is_first, is_last, before)

    def add_stream(self, call: "Call") -> StreamedCall | None:
        if self.after_search is _ignore:  # The search may begin again, for this stream.
            self.after_search = None
        return super().add_stream(call)

    def user_left(self) -> None:
        if not self.has_responded:
            self.after_search = None
            super().user_left()

    def completed(self, now: float) -> None:
        """The response's last write began at `now`. A hang-up after that is the normal one."""
        if self._left_at is not None and self._left_at > now:
            self._left_at = None
        # An adapter that collects the body sends it only when the application has returned.
        if self.search is None or not self.origin.is_buffered():
            self.response_ended()

    def response_ended(self) -> None:
        if self.has_responded:
            return
        self.after_search = None
        open_turns.requests.discard(self._entry)
        self.origin.is_open = False
        super().response_ended()
        if self.question is not None:
            try:
                self.origin.forget_request()
            except Exception:
                report_fault("finding a route")

    def handler_ended(self) -> None:
        self.is_being_handled = False
        self.response_ended()
        if self.has_ended:
            self._let_question_go()

    @guarded("holding a question")
    def _let_question_go(self) -> None:
        """While its work goes on, it tells a late call of its own from one for another user."""
        if not self.work_goes_on:
            questions.let_go(self)
