"""Watches one connection of the `websockets` library, on which each response is a call.

Its `send`, `recv` and `close` are replaced on that one object, so no other socket pays for it. The
time is the provider's while the program waits in `recv`, or sends a request.
"""

import contextvars
import functools
import inspect
import json
import threading
import weakref
from collections.abc import Callable
from typing import Any

from firsttoken import semconv
from firsttoken.calls.call import Call
from firsttoken.calls.current import current_call, take_over_from_outer_call
from firsttoken.calls.event_loops import watch_event_loop
from firsttoken.calls.options import Options
from firsttoken.dialects.conversations import Conversation, Moment
from firsttoken.dialects.fields import Fields, fields
from firsttoken.facts import Reply, Request
from firsttoken.guard import guarded, report_fault
from firsttoken.patching import patches
from firsttoken.timing import clock
from firsttoken.timing.output import ChunkOutput
from firsttoken.tracing.call_span import span_of

#: Gives the request for an operation and its settings.
ReadRequest = Callable[[str, Fields], Request]
StartCall = Callable[..., Call | None]

# A server that never ends its responses must not make a session grow.
_MOST_OPEN_RESPONSES = 256
# A read that takes this long has found no message waiting.
_SURE_WAIT_SECONDS = 0.01
# A message that may have lain unread for longer than this does not tell when it came.
_MOST_BACKLOG_SECONDS = 0.1
_ON_SOCKET = Options(is_on_socket=True)


class _Response:
    """It has no call where instrumentation is suppressed, but keeps its place in the order."""

    def __init__(self, socket: "WatchedSocket", request: Request, start_call: StartCall) -> None:
        self._socket, self.request, self.reply = socket, request, Reply()
        self.reply.has_own_usage = True
        self.call = start_call(request, _as_read, self.reply, _ON_SOCKET)
        self._has_ended = False
        self._suspected_error: Fields | None = None
        #: When that error came, and how much of the wait was the provider's by then.
        self._possible_end = 0.0, 0.0

    @property
    def has_ended(self) -> bool:
        return self._has_ended or (self.call is not None and self.call.has_ended)

    @property
    def silence(self) -> float:
        if self.call is None:
            return 0.0
        return clock.now() - self.call.timeline.last_output - self._socket.backlog

    def arrive(self, output: ChunkOutput) -> None:
        self._suspected_error = None
        if self.call is not None and not self.call.has_ended:
            if self.call.timeline.asked is None:
                self.call.ask()
            self.call.arrive(output)

    def end(self, outcome: str = semconv.OUTCOME_COMPLETE) -> None:
        self._has_ended = True
        if self.call is not None:
            self.call.end(outcome)

    def end_with_last_output(self, outcome: str = semconv.OUTCOME_COMPLETE) -> None:
        self._end_earlier(outcome, self.call.timeline.last_output if self.call else 0.0, 0.0)

    def suspect(self, error: Fields) -> None:
        self._suspected_error = error
        if self.call is not None:
            self._possible_end = (now := clock.now()), self.call.timeline.provider_time(now)

    def settle_suspicion(self) -> bool:
        if (error := self._suspected_error) is None:
            return False
        self.reply.fail(error.get("code"), error.get("type"))
        self._end_earlier(semconv.OUTCOME_COMPLETE, *self._possible_end)
        return True

    def _end_earlier(self, outcome: str, at: float, open_gap: float) -> None:
        self._has_ended = True
        if self.call is not None and not self.call.has_ended:
            self.call.timeline.take_back_waits(open_gap)
            self.call.end(outcome, at=at)

    def forget_start(self) -> None:
        self.request.resumed = True
        self.request.parameters[semconv.FIRSTTOKEN_TIMED_FROM] = semconv.FROM_UNKNOWN
        if self.call is not None and not self.call.has_ended:
            span = span_of(self.call).span
            span.set_attribute(semconv.FIRSTTOKEN_TIMED_FROM, semconv.FROM_UNKNOWN)


def _as_read(output: ChunkOutput, reply: Reply) -> ChunkOutput:
    return output


class WatchedSocket:
    """Its responses are abandoned when `holder`, the SDK's connection, is collected."""

    def __init__(
        self,
        dialect: type[Conversation],
        start_call: StartCall,
        read_request: ReadRequest,
        holder: "weakref.ref[Any]",
        model: str | None,
    ) -> None:
        self.model = model
        self._start_call, self._read_request, self._holder = start_call, read_request, holder
        self._conversation: Conversation | None = dialect(self)
        self._operation = dialect.operation
        self._open: list[_Response] = []
        # One thread may send while another reads.
        self._lock = threading.RLock()
        self._waiters = 0
        self._changed_at = clock.now()
        self._unread = 0.0
        #: The time that the program has spent elsewhere since it last found no message waiting.
        self.backlog = 0.0
        self._is_async = False
        self._requested: _Response | None = None

    def watch(self, socket: Any) -> None:
        self._is_async = inspect.iscoroutinefunction(socket.recv)
        for name, wrap in _ASYNC_WRAPPERS if self._is_async else _WRAPPERS:
            original = getattr(socket, name)
            wrapper = functools.partial(wrap, self, original)
            patches.replace(socket, name, patches.looking_like(original, wrapper))

    # For the dialect

    def moment(self, timed_from: str, ago: float = 0.0) -> Moment:
        now = clock.now()
        unread = self._unread + (0.0 if self._waiters else now - self._changed_at)
        return Moment(timed_from, now - ago, unread)

    def sending(self) -> Moment:
        return self.moment(semconv.FROM_REQUEST)._replace(context=contextvars.copy_context())

    def heard(self, timed_from: str) -> Moment | None:
        return self.moment(timed_from) if self.backlog <= _MOST_BACKLOG_SECONDS else None

    def request(self, body: Fields) -> _Response:
        self._begin_wait()
        self._requested = self._start(body, semconv.FROM_REQUEST)
        return self._requested

    def begin(self, since: Moment | None, body: Fields | None = None) -> _Response:
        if since is None:
            return self._start(body or {}, semconv.FROM_UNKNOWN)
        start = functools.partial(self._start, body or {}, since.timed_from, since)
        if since.context is None:
            return start()
        response = since.context.run(start)
        if response.call is not None:
            take_over_from_outer_call(response.call)  # The reader may be inside an `observe`.
        return response

    def _start(self, body: Fields, timed_from: str, since: Moment | None = None) -> _Response:
        request = self._read_request(self._operation, body)
        request.model = request.model or self.model
        request.parameters[semconv.FIRSTTOKEN_TIMED_FROM] = timed_from
        request.resumed, unread = timed_from == semconv.FROM_UNKNOWN, 0.0
        if since is not None:
            request.began_at, unread = since.at, self._unread - since.unread
        response = _Response(self, request, self._start_call)
        self._open = [*(each for each in self._open if not each.has_ended), response]
        if len(self._open) > _MOST_OPEN_RESPONSES:
            self._open[0].end(semconv.OUTCOME_ABANDONED)
        if (call := response.call) is not None:
            call.hand_over(waiting_since=call.timeline.start + unread)
            if self._is_async:
                watch_event_loop(call)
            if (holder := self._holder()) is not None:
                call.ends_with(holder)
            call.ask()
        return response

    # Whose time it is

    def _calls(self) -> list[Call]:
        return [each.call for each in self._open if each.call and not each.call.has_ended]

    def _begin_wait(self) -> None:
        self._waiters += 1
        if self._waiters == 1:
            now = clock.now()
            self._unread += now - self._changed_at
            self.backlog += now - self._changed_at
            self._changed_at = now
            for call in self._calls():
                call.ask()

    def _end_wait(self) -> None:
        self._waiters -= 1
        self._changed_at = clock.now()
        for call in self._calls():
            if not self._waiters:
                call.stop_waiting()
            elif call.timeline.asked is None:
                call.ask()

    # For the wrappers. None of these raises.

    def before_send(self, data: object) -> _Response | None:
        """Gives the response that the message asks for, if any."""
        try:
            with self._lock:
                if (conversation := self._conversation) is None:
                    return None
                if self._waiters:
                    conversation.tick()
                if isinstance(data, (bytes, bytearray)):
                    data = data.decode("utf-8", "replace")
                if isinstance(data, str) and any(w in data for w in conversation.request_words):
                    conversation.sent(_parse(data))
                requested, self._requested = self._requested, None
                return requested
        except Exception:
            self._fault()
            return None

    def after_send(self, response: _Response | None, error: BaseException | None) -> None:
        try:
            if response is not None:
                if error is not None and response.call is not None:
                    response.call.failed(error)
                with self._lock:
                    self._end_wait()
        except Exception:
            self._fault()

    def before_read(self) -> float:
        try:
            with self._lock:
                self._begin_wait()
            if current_call.get() is not None:
                for call in self._calls():
                    take_over_from_outer_call(call)
            return clock.now()
        except Exception:
            self._fault()
            return 0.0

    def after_read(self, asked: float, data: object, error: BaseException | None = None) -> None:
        try:
            with self._lock:
                if clock.now() - asked >= _SURE_WAIT_SECONDS:
                    self.backlog = 0.0
                if (conversation := self._conversation) is not None and error is None:
                    conversation.received(_parse(data))
                    conversation.tick()
                self._end_wait()
            # After a timeout or a cancelled read, the socket and its responses go on.
            if (name := type(error).__name__) == "ConnectionClosedOK":
                self._end_all(Call.exhausted)
            elif name == "ConnectionClosedError" and error is not None:
                self._end_all(functools.partial(Call.failed, error=error))
        except Exception:
            self._fault()

    def before_close(self) -> None:
        self._end_all(Call.closed)

    @guarded("ending a stream")
    def _end_all(self, end: Callable[[Call], None]) -> None:
        # Without the lock, since a finaliser can close a socket from inside any other code.
        conversation, self._conversation = self._conversation, None
        try:
            if conversation is not None:
                conversation.closing()
        finally:
            for call in self._calls():
                end(call)

    def _fault(self) -> None:
        """After a message is missed, no later one can be matched to its response."""
        report_fault("watching a socket")
        self._conversation = None
        for call in self._calls():
            call.unwatchable()


def _parse(data: Any) -> Fields:
    try:
        message = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return fields(message)


def _send(socket: WatchedSocket, original: Any, message: Any, *args: Any, **kwargs: Any) -> Any:
    response = socket.before_send(message)
    try:
        result = original(message, *args, **kwargs)
    except BaseException as error:
        socket.after_send(response, error)
        raise
    socket.after_send(response, None)
    return result


async def _send_async(
    socket: WatchedSocket, original: Any, message: Any, *args: Any, **kwargs: Any
) -> Any:
    response = socket.before_send(message)
    try:
        result = await original(message, *args, **kwargs)
    except BaseException as error:
        socket.after_send(response, error)
        raise
    socket.after_send(response, None)
    return result


def _recv(socket: WatchedSocket, original: Any, *args: Any, **kwargs: Any) -> Any:
    asked = socket.before_read()
    try:
        data = original(*args, **kwargs)
    except BaseException as error:
        socket.after_read(asked, None, error)
        raise
    socket.after_read(asked, data)
    return data


async def _recv_async(socket: WatchedSocket, original: Any, *args: Any, **kwargs: Any) -> Any:
    asked = socket.before_read()
    try:
        data = await original(*args, **kwargs)
    except GeneratorExit:
        raise  # The task is being collected, perhaps while another thread holds a lock.
    except BaseException as error:
        socket.after_read(asked, None, error)
        raise
    socket.after_read(asked, data)
    return data


def _close(socket: WatchedSocket, original: Any, *args: Any, **kwargs: Any) -> Any:
    socket.before_close()
    return original(*args, **kwargs)


async def _close_async(socket: WatchedSocket, original: Any, *args: Any, **kwargs: Any) -> Any:
    socket.before_close()
    return await original(*args, **kwargs)


_WRAPPERS = (("send", _send), ("recv", _recv), ("close", _close))
_ASYNC_WRAPPERS = (("send", _send_async), ("recv", _recv_async), ("close", _close_async))
