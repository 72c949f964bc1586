"""Makes a call of a plain HTTP request: as it is sent if it asks for a stream, or else later.

The later one is dated back to its request, and is made in the context in which that was sent.
"""

import contextvars
import functools
import importlib
from typing import Any, NamedTuple

from opentelemetry.instrumentation.utils import is_instrumentation_enabled

from firsttoken import semconv
from firsttoken.calls.attempts import CHALLENGES, Attempt
from firsttoken.calls.call import Call
from firsttoken.calls.current import is_timed_by_hand
from firsttoken.calls.open_calls import forget_holders
from firsttoken.calls.options import Options
from firsttoken.dialects.dialect import Dialect
from firsttoken.dialects.fields import Fields
from firsttoken.dialects.recognition import parse_body, read_wire_request
from firsttoken.dialects.requests import server_of
from firsttoken.dialects.server_account import read_headers
from firsttoken.guard import guarded, report_fault
from firsttoken.http.connections import watch_connections
from firsttoken.http.decoding import UnknownEncodingError
from firsttoken.http.watched_bodies import WatchedBody
from firsttoken.stack import calling_modules, is_within
from firsttoken.starts import challenges
from firsttoken.starts.http_requests import Library, Sent, Server, is_stream_type, last_tapped
from firsttoken.timing import clock
from firsttoken.tracing.sending import while_sending, while_sending_async
from firsttoken.tracing.start import new_call

# These have instrumentors of their own. One that is switched off is not traced here instead.
_SDKS = (
    *("aiobotocore", "anthropic", "botocore", "cohere", "google.genai", "groq", "ibm_watsonx_ai"),
    *("litellm", "mistralai", "mistralai_azure", "mistralai_gcp", "ollama", "openai"),
)
_TENTATIVE = Options(starts_tentative=True)
_STATUS_ERRORS = ("ClientResponseError", "HTTPStatusError")


class _Origin(NamedTuple):
    """What a call needs of its request. It leads to no client and no response."""

    library: Library
    at: float
    url: object


class _Challenge(NamedTuple):
    """What a refusal needs of its response, which it must not keep alive."""

    status: int
    headers: Any


@functools.lru_cache(maxsize=256)
def _is_anothers(modules: tuple[str, ...], layers_above: tuple[str, ...]) -> bool:
    packages = (*_SDKS, *layers_above)
    return any(is_within(module, package) for module in modules for package in packages)


@functools.cache
def _taps(name: str) -> Any:
    return importlib.import_module(f"firsttoken.http.{name}")


def _origin_if_ours(sent: Sent) -> _Origin | None:
    if is_timed_by_hand() or _is_anothers(calling_modules(), sent.library.layers_above):
        return None
    return _Origin(sent.library, sent.at, sent.library.read_url(*sent.arguments))


def _new_call(origin: _Origin, dialect: Dialect, body: Fields, resumed: bool = False) -> Call:
    request = read_wire_request(dialect, str(origin.url), body)
    request.resumed = resumed
    pipeline, reply = origin.library.get_pipeline(), dialect.new_reply(request.choices)
    request.began_at = origin.at
    return new_call(pipeline, origin.library.name, request, dialect.read, reply, _TENTATIVE)


class Exchange:
    """A request that asks for a stream, until its response has come."""

    def __init__(self, sent: Sent, origin: _Origin, call: Call) -> None:
        self._sent, self._call = sent, call
        watch_connections()
        self._origin, self._attempt = origin, Attempt(call, origin)
        #: An authentication challenge, until the request is sent again.
        self._challenge: _Challenge | None = None

    def take_up(self, sent: Sent) -> bool:
        """Go on with this request, if it is the challenged one, sent again."""
        if self._challenge is None or self._call.has_ended or sent.post != self._sent.post:
            return False
        self._sent, self._challenge, self._attempt.request = sent, None, self._origin
        forget_holders(self._call)
        return True

    def end_if_challenged(self) -> None:
        """Nobody has answered the challenge, so it was a refusal."""
        if self._challenge is not None:
            self._refused(self._challenge, self._challenge.status)

    # A library that has tried again may keep the error, whose traceback keeps our frames until a
    # garbage collection. A response that they still named would hold its connection for as long.

    def send(self, wrapped: Any, args: Any, kwargs: Any) -> Any:
        def attempt() -> Any:
            try:
                with self._attempt:
                    return wrapped(*args, **kwargs)
            except Exception as error:
                self._end_if_refused(error)
                raise

        return self._answered(while_sending(self._call, attempt, (), {}))

    async def send_async(self, wrapped: Any, args: Any, kwargs: Any) -> Any:
        async def attempt() -> Any:
            try:
                with self._attempt:
                    return await wrapped(*args, **kwargs)
            except Exception as error:
                self._end_if_refused(error)
                raise

        return self._answered(await while_sending_async(self._call, attempt, (), {}))

    @guarded("reading an error")
    def _end_if_refused(self, error: Exception) -> None:
        """The program has told its client to raise an error in place of a refusal."""
        # aiohttp gives a status also to the error that it makes of an answer that is not HTTP.
        if type(error).__name__ in _STATUS_ERRORS and error.__cause__ is None:
            response = getattr(error, "response", error)
            if (status := getattr(response, self._sent.library.status, 0)) >= 400:
                self._refused(response, status)

    def _refused(self, response: Any, status: int) -> None:
        self._attempt.note_if_refused(response)
        self._call.end(semconv.OUTCOME_ERROR, str(int(status)))

    def _answered(self, response: Any) -> Any:
        try:
            self._follow(response)
        except BaseException as error:
            self._call.withdraw()
            if not isinstance(error, Exception):
                raise
            report_fault("attaching to a response")
        return response

    def _follow(self, response: Any) -> None:
        call, library = self._call, self._sent.library
        status = getattr(response, library.status, None)
        if not isinstance(status, int) or 300 <= status < 400:
            call.withdraw()  # If the redirect is followed, that request is the call.
        elif f"{status:d}" in CHALLENGES and library.may_answer_challenge(*self._sent.arguments):
            self._challenge = _Challenge(status, response.headers)
            challenges.unanswered[response] = self
            call.ends_with(response, even_while_sending=True)
        elif status >= 400:
            self._refused(response, status)
        else:
            self._attempt.answered(response.headers)
            call.hand_over()
            is_labelled = is_stream_type(str(library.read_type(response)))
            _tap(self._sent, response, WatchedBody(call, is_labelled=is_labelled))


def start_exchange(sent: Sent, dialect: Dialect) -> Exchange | None:
    if sent.post is None or not is_instrumentation_enabled():
        return None
    if (challenged := challenges.being_answered.get()) and challenged.take_up(sent):
        return challenged
    if (origin := _origin_if_ours(sent)) is None:
        return None
    body = parse_body(sent.post[1])
    is_unsure = dialect.needs_model and "model" not in body
    if is_unsure or not body or not dialect.is_stream_asked_by(body.get("stream")):
        return None
    return Exchange(sent, origin, _new_call(origin, dialect, body))


def start_learned_exchange(sent: Sent, servers: dict[Server, Dialect]) -> Exchange | None:
    dialect = servers.get(server_of(str(sent.library.read_url(*sent.arguments))))
    return None if dialect is None else start_exchange(sent, dialect)


def look_at(sent: Sent, response: Any) -> None:
    """The response's type is one that a model's stream can have."""
    if last_tapped.get() is not sent.tapped_before or getattr(response, sent.library.status) != 200:
        return
    if (origin := _origin_if_ours(sent)) is None:
        return
    posted_to, body = sent.post or (None, None)
    if isinstance(body, dict):
        body = dict(body)  # The program may change its own.
    elif not isinstance(body, (bytes, str)):
        body = None
    start = functools.partial(_start_late, origin, posted_to, body, response.headers, clock.now())
    in_context = functools.partial(contextvars.copy_context().run, start)
    _tap(sent, response, WatchedBody(None, in_context))


def _start_late(
    origin: _Origin,
    posted_to: str | None,
    body: object,
    headers: Any,
    headers_at: float,
    dialect: Dialect,
) -> Call | None:
    if not is_instrumentation_enabled():
        return None
    asked, resumed = parse_body(body), posted_to is None and dialect.is_resumable
    call = _new_call(origin, dialect, asked, resumed)
    if posted_to is not None and asked.get("stream") is True:
        origin.library.learned.add(posted_to, (call.request.host, call.request.port), dialect)
    read_headers(headers, call.reply)
    call.timeline.note_headers(headers_at)
    call.timeline.stop_waiting(headers_at)
    call.hand_over()
    return call


def _tap(sent: Sent, response: Any, body: WatchedBody) -> None:
    last_tapped.set(object())
    try:
        _taps(sent.library.taps).tap(response, body, sent.library.decodes(*sent.arguments))
    except UnknownEncodingError:
        body.leave()
    except BaseException:
        body.leave()
        raise
