"""Watches one WebSocket, on which each response is a call. A tap in `sockets/` tells it all.

The time is the provider's while the program waits for a message, or sends a request.
"""

import contextvars
import functools
import threading
import weakref
from collections.abc import Callable
from urllib.parse import parse_qsl

from firsttoken import semconv
from firsttoken.calls.call import Call
from firsttoken.calls.current import current_call, take_over_from_outer_call
from firsttoken.calls.event_loops import watch_event_loop
from firsttoken.calls.options import Options
from firsttoken.dialects.conversations import Address, Conversation, Moment, parse_message
from firsttoken.dialects.fields import Fields, label
from firsttoken.dialects.requests import provider_of_host, read_request
from firsttoken.dialects.socket_recognition import Look
from firsttoken.facts import Attributes, Reply, Request
from firsttoken.guard import guarded, report_fault
from firsttoken.patching.patches import Undo
from firsttoken.timing import clock
from firsttoken.timing.output import ChunkOutput
from firsttoken.tracing.call_span import span_of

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
    """Its responses are abandoned when `holder`, the socket or an SDK's connection, is collected.

    Until it is told to `speak` a dialect, it looks for one in the first messages.
    """

    def __init__(self, start_call: StartCall, address: Address, holder: object) -> None:
        self._start_call, self._address, self._holder = start_call, address, weakref.ref(holder)
        self._look: Look | None = Look(address.path)
        self._conversation: Conversation | None = None
        self.model: str | None = None
        self._operation = ""
        self._provider: str | None = None
        self._parameters: Attributes = {}
        self._undo_taps: list[Undo] = []
        self._open: list[_Response] = []
        # One thread may send while another reads.
        self._lock = threading.RLock()
        self._waiters = 0
        self._changed_at = clock.now()
        self._unread = 0.0
        #: The time that the program has spent elsewhere since it last found no message waiting.
        self.backlog = 0.0
        self._is_on_loop = False
        self._requested: _Response | None = None

    def speak(self, dialect: type[Conversation], known: Request) -> None:
        """`known` holds for all the requests on the socket."""
        query = dict(parse_qsl(self._address.query))
        self.model = known.model or label(query.get("model") or query.get("deployment"))
        self._provider = provider_of_host(self._address.host) or known.provider
        self._operation, self._parameters = dialect.operation, known.parameters
        self._look, self._conversation = None, dialect(self)

    def _look_at(self, look: Look, data: object) -> None:
        if found := look.dialect_of(data):
            dialect, message = found
            self.speak(dialect, dialect.read_opening(message))
        elif look.messages_left <= 0:
            self.leave()

    def on_leaving(self, undo_tap: Undo) -> None:
        self._undo_taps.append(undo_tap)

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
        request = read_request(self._operation, self._provider, body)
        request.host, request.port = self._address.host, self._address.port
        request.parameters = self._parameters | request.parameters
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
            if self._is_on_loop:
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

    # For the tap. None of these raises.

    def before_send(self, data: object, *, on_loop: bool) -> _Response | None:
        """Gives the response that the message asks for, if any."""
        try:
            with self._lock:
                self._is_on_loop = on_loop
                if self._look is not None:
                    self._look_at(self._look, data)
                if (conversation := self._conversation) is None:
                    return None
                if self._waiters:
                    conversation.tick()
                if isinstance(data, (bytes, bytearray)):
                    data = data.decode("utf-8", "replace")
                if isinstance(data, str) and any(w in data for w in conversation.request_words):
                    conversation.sent(parse_message(data))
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

    def before_read(self, *, on_loop: bool) -> float:
        try:
            with self._lock:
                self._is_on_loop = on_loop
                self._begin_wait()
            if current_call.get() is not None:
                for call in self._calls():
                    take_over_from_outer_call(call)
            return clock.now()
        except Exception:
            self._fault()
            return 0.0

    def after_read(self, asked: float, data: object) -> None:
        """`data` is None if the read has brought no message."""
        try:
            with self._lock:
                if clock.now() - asked >= _SURE_WAIT_SECONDS:
                    self.backlog = 0.0
                if self._look is not None and data is not None:
                    self._look_at(self._look, data)
                if (conversation := self._conversation) is not None and data is not None:
                    conversation.received(parse_message(data))
                    conversation.tick()
                self._end_wait()
        except Exception:
            self._fault()

    def closed_by_program(self) -> None:
        self._end_all(Call.closed)

    def closed_by_server(self) -> None:
        self._end_all(Call.exhausted)

    def broke(self, cause: BaseException | int) -> None:
        """`cause` is the close code, if the library has made no exception of it."""
        if isinstance(cause, BaseException):
            self._end_all(lambda call: call.failed(cause))
        else:
            self._end_all(lambda call: call.end(semconv.OUTCOME_ERROR, f"{cause:d}"))

    @guarded("ending a stream")
    def _end_all(self, end: Callable[[Call], None]) -> None:
        # Without the lock, since a finaliser can close a socket from inside any other code.
        conversation = self._stop_watching()
        try:
            if conversation is not None:
                conversation.closing()
        finally:
            for call in self._calls():
                end(call)

    @guarded("leaving a socket")
    def leave(self) -> None:
        """No more messages will be seen, so the responses that are open have no figures."""
        self._stop_watching()
        for call in self._calls():
            call.unwatchable()

    def _stop_watching(self) -> Conversation | None:
        conversation, self._conversation, self._look = self._conversation, None, None
        undo_taps, self._undo_taps = self._undo_taps, []
        for undo in undo_taps:
            undo()
        return conversation

    def _fault(self) -> None:
        """After a message is missed, no later one can be matched to its response."""
        report_fault("watching a socket")
        self.leave()
