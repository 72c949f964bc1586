"""The sending of a call's request: the SDK's own call as a whole, and each attempt inside it."""

from collections.abc import Callable
from types import CoroutineType
from typing import Any

from opentelemetry import context, trace

from firsttoken.calls.call import Call, current_call, running_call
from firsttoken.dialects.requests import provider_of_host, server_of
from firsttoken.guard import guarded

#: Starts the call for an instance and its arguments; None for one that does not stream.
Start = Callable[[Any, tuple[Any, ...], dict[str, Any]], Call | None]
#: Starts to watch what the SDK returned, and gives what the program is to get.
Watcher = Callable[[Call, Any], Any]


class Sending:
    """A stretch in which the SDK may make the call's requests. A failure in it ends the call."""

    __slots__ = ("_call", "_call_token", "_context_token")

    def __init__(self, call: Call) -> None:
        self._call = call

    def __enter__(self) -> None:
        self._call_token = current_call.set(self._call)
        # Detaching this also undoes `Attempt.begin`, across other tools' attaches in between.
        self._context_token = context.attach(context.get_current())

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # A coroutine that is collected half-way is closed in some other task's context.
        if not isinstance(error, GeneratorExit):
            context.detach(self._context_token)
            current_call.reset(self._call_token)
        if error is not None and self._call.is_sending:  # In a read, the watcher sees it next.
            self._call.failed(error)


class Attempt:
    """One try at sending a call's request. A call can have several, also after output has begun.

    Use it in `with` around the sending, or call `begin` where a hook sees only the start of that.
    """

    def __init__(self, call: Call, request: Any = None) -> None:
        self._call = call
        before = call.attempt
        is_retry = before is not None and not (call.may_continue and before.was_answered)
        self.retries: int = (0 if before is None else before.retries) + is_retry
        self.was_answered: bool = False
        #: The HTTP client's request, which is kept only while it is being sent.
        self.request = request
        #: The URL that the connection pool was last asked for.
        self.pooled_url: bytes | None = None

    @guarded("starting an attempt")
    def begin(self) -> Any:
        """Make our span current, so that HTTP spans nest under it. Returns the context's token."""
        span = self._call.begin_attempt(self)
        return None if span is None else context.attach(trace.set_span_in_context(span))

    def repeat(self) -> None:
        """The HTTP client has failed, and sends the request again by itself."""
        self.retries += 1

    def answered(self) -> None:
        """The headers of a response that will stream have arrived."""
        self.was_answered = True
        timeline, now = self._call.timeline, self._call.now()
        if timeline.first_token is None and timeline.trusted:
            timeline.headers = now

    def __enter__(self) -> "Attempt":
        self._note_server()
        self._context_token = self.begin()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._context_token is not None and not isinstance(error, GeneratorExit):
            context.detach(self._context_token)
        self._note_server()  # A client's own hook can readdress the request, as Cohere's for AWS.
        self.request = self._context_token = None

    @guarded("reading a request")
    def _note_server(self) -> None:
        if self.request is not None:
            host, port = server_of(getattr(self.request, "url", None))
            self._call.redirect(host=host, port=port, provider=provider_of_host(host))


def call_sent_by(client: object) -> Call | None:
    """The running call, unless this is some other client, such as one that fetches credentials."""
    call = running_call()
    return call if call is not None and call.client_id == id(client) else None


def send(start: Start, watch: Watcher, wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    """With its first two arguments bound, a wrapper for a method that sends its request at once."""
    if (call := start(instance, args, kwargs)) is None:
        return wrapped(*args, **kwargs)
    with Sending(call):
        result = wrapped(*args, **kwargs)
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
    call.watch_event_loop()
    with Sending(call):
        result = await wrapped(*args, **kwargs)
    return hand_over(call, watch, result)


def hand_over(call: Call, watch: Watcher, result: Any) -> Any:
    call.hand_over()
    try:
        return watch(call, result)
    except Exception:
        call.fault("attaching to a stream")
        call.unwatchable()
        return result


def watched_already(call: Call, result: Any) -> Any:
    """The watcher for an SDK whose stream other hooks find, while the request is being sent."""
    if not call.has_holder:  # Middleware or a stub has answered without a request.
        call.unwatchable()
    return result
