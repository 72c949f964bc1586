"""The sending of a call's request: the SDK's own call as a whole, and each attempt inside it."""

import operator
import sys
from collections.abc import Awaitable, Callable
from types import CoroutineType
from typing import Any, TypeVar

from opentelemetry import context, trace
from opentelemetry.context import Context

from firsttoken import semconv
from firsttoken.calls.call import Call, current_call, running_call
from firsttoken.dialects.requests import provider_of_host, server_of
from firsttoken.dialects.server_account import read_headers
from firsttoken.facts import Failure, error_type_of
from firsttoken.guard import guarded, report_fault
from firsttoken.timing.measure import CONNECT, POOL, PROVIDER, RETRIES, SDK

T = TypeVar("T")
#: Starts the call for an instance and its arguments; None for one that does not stream.
Start = Callable[[Any, tuple[Any, ...], dict[str, Any]], Call | None]
#: Starts to watch what the SDK returned, and gives what the program is to get.
Watcher = Callable[[Call, Any], Any]
#: The statuses with which a server or a proxy asks for authentication.
CHALLENGES = ("401", "407")
_destination_of = operator.attrgetter("provider", "model", "host")


class Sending:
    """A stretch in which the SDK may make the call's requests. A failure in it ends the call."""

    __slots__ = ("_call", "_outer")

    def __init__(self, call: Call) -> None:
        self._call = call
        self._outer: tuple[Call | None, Context] | None = None

    def __enter__(self) -> None:
        self._outer = current_call.get(), context.get_current()
        current_call.set(self._call)
        self._call.count_as_open()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """It may run twice, because an exception from a signal handler can cut it short."""
        if self._outer is not None and self._outer[0] is not self._call:
            self._call.stop_sending()
        # A coroutine that is collected half-way is closed in some other task's context.
        if self._outer is not None and not isinstance(error, GeneratorExit):
            # This also undoes `Attempt.begin`, across other tools' attaches in between.
            context.attach(self._outer[1])
            current_call.set(self._outer[0])
        self._outer = None  # It can lead to the stream.
        if error is not None and self._call.is_sending:  # In a read, the watcher sees it next.
            self._call.failed(error)


def while_sending(call: Call, work: Callable[..., T], args: Any, kwargs: Any) -> T:
    """Run the part of the SDK that sends the call's request."""
    sending = Sending(call)
    try:
        with sending:
            return work(*args, **kwargs)
    except BaseException as error:
        sending.__exit__(None, error, None)
        raise


async def while_sending_async(
    call: Call, work: Callable[..., Awaitable[T]], args: Any, kwargs: Any
) -> T:
    call.watch_event_loop()
    sending = Sending(call)
    try:
        with sending:
            return await work(*args, **kwargs)
    except BaseException as error:
        sending.__exit__(None, error, None)
        raise


class Attempt:
    """One try at sending a call's request. A call can have several, also after output has begun.

    Use it in `with` around the sending, or call `begin` where a hook sees only the start of that.
    Each takes over the account of the wait from the one before. None of its methods raises.
    """

    was_answered = False
    #: A connection pool has the request now.
    is_in_pool = False
    #: None where the HTTP library does not show it.
    is_reused: bool | None = None
    _reason: str | None = None
    #: Inside `with`: the context before it, and the one in which our span is current.
    _contexts: tuple[Context, Context] | None = None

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
        if before is not None and not (call.may_continue and before.was_answered):
            self._start_again(before.failure(sys.exc_info()[1]))
        self._enter(PROVIDER)

    def begin(self, *, until_exit: bool = False) -> None:
        """Make our span current, so that HTTP spans nest under it."""
        try:
            if (span := self._call.begin_attempt(self)) is not None:
                ours = trace.set_span_in_context(span)
                if until_exit:
                    self._contexts = context.get_current(), ours
                context.attach(ours)
        except Exception:
            report_fault("starting an attempt")

    def step_out(self) -> None:
        """The call has failed. If that was by an exception in `__exit__`, our span is current."""
        if self._contexts is not None and context.get_current() is self._contexts[1]:
            context.attach(self._contexts[0])

    # The parts of the wait

    def _enter(self, part: str) -> None:
        timeline = self._call.timeline
        if timeline.first_token is None and timeline.trusted:
            counted = timeline.provider_time(self._call.now())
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
        timeline, now = self._call.timeline, self._call.now()
        if timeline.first_token is None and timeline.trusted:
            timeline.headers = now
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
        if self._contexts is not None and not isinstance(error, GeneratorExit):
            context.attach(self._contexts[0])
        self._note_server()  # A client's own hook can readdress the request, as Cohere's for AWS.
        self.request = self._contexts = None
        if isinstance(error, Exception):
            self.failed(error)

    @guarded("reading a request")
    def _note_server(self) -> None:
        if self.request is not None:
            host, port = server_of(getattr(self.request, "url", None))
            self._call.redirect(host=host, port=port, provider=provider_of_host(host))
            self._asked = _destination_of(self._call.request)


def call_sent_by(client: object) -> Call | None:
    """The running call, unless this is some other client, such as one that fetches credentials."""
    call = running_call()
    return call if call is not None and call.client_id == id(client) else None


def send(start: Start, watch: Watcher, wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """With its first two arguments bound, a wrapper for a method that sends its request at once."""
    if (call := start(instance, args, kwargs)) is None:
        return wrapped(*args, **kwargs)
    result = while_sending(call, wrapped, args, kwargs)
    if type(result) is CoroutineType:  # A plain function stands around the SDK's async one.
        rest = send_async(lambda *_: call, watch, lambda: result, None, (), {})
        call.ends_with(rest, even_while_sending=True)  # The program may never await it.
        return rest
    return hand_over(call, watch, result)


async def send_async(
    start: Start, watch: Watcher, wrapped: Any, instance: Any, args: Any, kwargs: Any
) -> Any:
    """`start` runs when the coroutine does, so one that is never awaited starts no call."""
    if (call := start(instance, args, kwargs)) is None:
        return await wrapped(*args, **kwargs)
    return hand_over(call, watch, await while_sending_async(call, wrapped, args, kwargs))


def hand_over(call: Call, watch: Watcher, result: Any) -> Any:
    try:
        call.hand_over()
        try:
            return watch(call, result)
        except Exception:
            call.fault("attaching to a stream")
            call.unwatchable()
            return result
    except BaseException as error:  # A job's timeout: the program will never get this stream.
        call.failed(error)
        raise


def watched_already(call: Call, result: Any) -> Any:
    """The watcher for an SDK whose stream other hooks find, while the request is being sent."""
    if not call.has_holder:  # Middleware or a stub has answered without a request.
        call.unwatchable()
    return result
