"""Each try at sending a call's request: its steps, its headers, and its part of the wait."""

import operator
import sys
from collections.abc import Callable
from typing import Any

from firsttoken import semconv
from firsttoken.calls.call import Call
from firsttoken.dialects.requests import provider_of_host, server_of
from firsttoken.dialects.server_account import read_headers
from firsttoken.facts import Failure, error_type_of
from firsttoken.guard import guarded, report_fault
from firsttoken.timing import clock
from firsttoken.timing.measure import CONNECT, POOL, PROVIDER, RETRIES, SDK

#: The statuses with which a server or a proxy asks for authentication.
CHALLENGES = ("401", "407")
_destination_of = operator.attrgetter("provider", "model", "host")


class Attempt:
    """One try at sending a call's request. A call can have several, also after output has begun.

    Use it in `with` around the sending, or call `begin` where a hook sees only the start of that.
    Each takes over the account of the wait from the one before. None of its methods raises.
    """

    asks_for_rest: Callable[[], bool] | None
    was_answered = False
    #: A connection pool has the request now.
    is_in_pool = False
    #: None where the HTTP library does not show it.
    is_reused: bool | None = None
    _reason: str | None = None

    def __init__(self, call: Call, request: Any = None) -> None:
        self._call, self._asked = call, _destination_of(call.request)
        #: The HTTP client's request, which is kept only while it is being sent.
        self.request = request
        before = call.attempt
        self.failures: list[Failure] = [] if before is None else before.failures
        #: The seconds of each part of the wait, less the program's, up to the part that is running.
        self._parts: dict[str, float] = {} if before is None else before._parts
        self._part: str = SDK if before is None else before._part
        self._counted: float = 0.0 if before is None else before._counted
        #: Whose the time is until a pool gets the request, if one is seen to.
        self._until_pool: str | None = SDK if before is None else None
        self.may_continue: bool = (before or call.options).may_continue
        self.asks_for_rest = None if before is None else before.asks_for_rest
        if before is not None and not (self.may_continue and before.was_answered):
            self._start_again(before.failure(sys.exc_info()[1]))
        self._enter(PROVIDER)

    def begin(self, *, until_exit: bool = False) -> None:
        call = self._call
        call.attempt = self
        if call.timeline.first_token is not None:
            call.timeline.break_off()
        for listener in call.step_listeners:
            try:
                listener.attempt_began(call, self if until_exit else None)
            except Exception:
                report_fault("starting an attempt")

    def continued(self, asks_for_rest: Callable[[], bool] | None = None) -> None:
        """The SDK joins this response with later ones, whose requests are no retries.

        `asks_for_rest` tells whether the hooked method that is being called makes such a request.
        """
        self.may_continue, self.asks_for_rest = True, asks_for_rest or self.asks_for_rest

    # The parts of the wait

    def _enter(self, part: str) -> None:
        timeline = self._call.timeline
        if timeline.first_token is None and timeline.trusted:
            try:
                counted = timeline.provider_time(clock.now())
            except Exception:
                self._call.fault("reading the clock")
                return
            self._parts[self._part] = self._parts.get(self._part, 0.0) + counted - self._counted
            self._part, self._counted = part, counted

    def _move_to(self, part: str, *others: str) -> None:
        """The time so far of the `others` turns out to belong to this part."""
        self._enter(self._part)
        if self._call.timeline.first_token is None:
            moved = sum([self._parts.pop(other, 0.0) for other in others])
            self._parts[part] = self._parts.get(part, 0.0) + moved

    def _start_again(self, failure: Failure) -> None:
        self.failures.append(failure)
        self._call.reply.account.clear()
        self._move_to(RETRIES, POOL, CONNECT, PROVIDER)
        self._reason, self.is_reused, self._until_pool = None, None, RETRIES

    def enter_pool(self) -> None:
        if self._reason in CHALLENGES:  # It is being answered, so like a redirect it is no failure.
            self._reason = None
        elif self._reason is not None:  # A transport is trying again by itself.
            self.repeat()
        if self._until_pool is not None and self._call.timeline.first_token is None:
            self._part = self._until_pool
        self._enter(POOL)
        self.is_in_pool, self._until_pool = True, None

    def step(self, part: str) -> None:
        """The pool begins to open a connection, or to send on one."""
        if part is CONNECT or self.is_reused is None:
            self.is_reused = part is not CONNECT
        self._enter(part)

    def leave_pool(self, result: Any) -> None:
        """`result` is a response, a connection to send on, or an exception."""
        self.is_in_pool = False
        if isinstance(result, Exception):
            self.failed(result)
        elif not isinstance(result, BaseException):
            if self._part is not PROVIDER:
                self.step(PROVIDER)
            self.note_if_refused(result)

    def parts(self, provider_time: float) -> dict[str, float]:
        """`provider_time` is all of the wait that is not the program's."""
        parts = {SDK: 0.0, RETRIES: 0.0, PROVIDER: 0.0, **self._parts}
        parts[self._part] = parts.get(self._part, 0.0) + max(0.0, provider_time - self._counted)
        if POOL in parts:
            parts.setdefault(CONNECT, 0.0)
        return parts

    # How it goes

    def repeat(self) -> None:
        """The HTTP client has failed, and sends the request again by itself."""
        self._start_again(self.failure(sys.exc_info()[1]))
        self._enter(PROVIDER)

    def answered(self, headers: Any = None) -> None:
        """The headers of a response that will stream have arrived."""
        self.was_answered, self._reason = True, None
        try:
            self._call.timeline.note_headers(clock.now())
        except Exception:
            self._call.fault("reading the clock")
        try:
            if headers:
                read_headers(headers, self._call.reply)
        except Exception:
            report_fault("reading a response's headers")

    def note_if_refused(self, response: Any) -> None:
        """`response` is that of any HTTP library, or anything else, which is then no refusal."""
        try:
            status = getattr(response, "status_code", None) or getattr(response, "status", None)
            if isinstance(status, int) and status >= 400:
                self._reason = str(int(status))
                if headers := getattr(response, "headers", None):
                    read_headers(headers, self._call.reply)
        except Exception:
            report_fault("reading a response's headers")

    @guarded("reading an error")
    def failed(self, error: BaseException) -> None:
        """The first reason stays: each layer above wraps the error in one that says less."""
        if self._reason is None and not self.was_answered:
            self.note_if_refused(getattr(error, "response", None))
        self._reason = self._reason or error_type_of(error)

    def failure(self, error: BaseException | None = None, code: str | None = None) -> Failure:
        if error is not None:
            self.failed(error)
        return Failure(self._reason or code or semconv.OTHER, *self._asked)

    def __enter__(self) -> "Attempt":
        self._note_server()
        self.begin(until_exit=True)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        for listener in self._call.step_listeners:
            try:
                listener.attempt_ended(self, error)
            except Exception:
                report_fault("ending an attempt")
        self._note_server()  # A client's own hook can readdress the request, as Cohere's for AWS.
        self.request = None
        if isinstance(error, Exception):
            self.failed(error)

    @guarded("reading a request")
    def _note_server(self) -> None:
        if self.request is not None:
            host, port = server_of(getattr(self.request, "url", None))
            self._call.request.redirect(host=host, port=port, provider=provider_of_host(host))
            self._asked = _destination_of(self._call.request)
