"""Follows a plain HTTP request that may be a model's, until its response has a tap.

One that asks for a stream is a call as it is sent. Any other is left to its body to judge.
"""

import contextvars
import functools
from typing import Any, NamedTuple

from opentelemetry.instrumentation.utils import is_instrumentation_enabled

from firsttoken import semconv
from firsttoken.calls.attempts import CHALLENGES, Attempt
from firsttoken.calls.call import Call
from firsttoken.calls.current import is_timed_by_hand
from firsttoken.calls.open_calls import forget_holders
from firsttoken.dialects.dialect import Dialect
from firsttoken.dialects.recognition import parse_body
from firsttoken.dialects.requests import server_of
from firsttoken.guard import guarded, report_fault
from firsttoken.http.decoding import UnknownEncodingError
from firsttoken.http.library import STREAM_TYPES, Sent, Server, last_tapped
from firsttoken.http.plain_bodies import PlainBody
from firsttoken.http.plain_calls import Answered, Origin, start_call
from firsttoken.http.pools import watch_pools
from firsttoken.stack import calling_modules, is_within
from firsttoken.timing import clock
from firsttoken.tracing.sending import while_sending, while_sending_async

# These have instrumentors of their own. One that is switched off is not traced here instead.
_SDKS = (
    *("aiobotocore", "anthropic", "botocore", "cohere", "google.genai", "groq", "ibm_watsonx_ai"),
    *("litellm", "mistralai", "mistralai_azure", "mistralai_gcp", "ollama", "openai"),
)
_STATUS_ERRORS = ("ClientResponseError", "HTTPStatusError")


class _Challenge(NamedTuple):
    """What a refusal needs of its response, which it must not keep alive."""

    status: int
    headers: Any


@functools.lru_cache(maxsize=256)
def _is_anothers(modules: tuple[str, ...], layers_above: tuple[str, ...]) -> bool:
    packages = (*_SDKS, *layers_above)
    return any(is_within(module, package) for module in modules for package in packages)


def _origin_if_ours(sent: Sent) -> Origin | None:
    if is_timed_by_hand() or _is_anothers(calling_modules(), sent.library.layers_above):
        return None
    return Origin(sent.library, sent.at, sent.library.read_url(*sent.arguments))


class Exchange:
    """A request that asks for a stream, until its response has come."""

    def __init__(self, sent: Sent, origin: Origin, call: Call) -> None:
        self._sent, self._call = sent, call
        watch_pools()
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
        call, library, arguments = self._call, self._sent.library, self._sent.arguments
        status = getattr(response, library.status, None)
        if not isinstance(status, int) or 300 <= status < 400:
            call.withdraw()  # If the redirect is followed, that request is the call.
        elif f"{status:d}" in CHALLENGES and library.keep_challenged(response, self, arguments):
            self._challenge = _Challenge(status, response.headers)
            call.ends_with(response, even_while_sending=True)
        elif status >= 400:
            self._refused(response, status)
        else:
            self._attempt.answered(response.headers)
            call.hand_over()
            is_labelled = str(library.read_type(response)).lower().startswith(STREAM_TYPES)
            _tap(self._sent, response, PlainBody(call, is_labelled=is_labelled))


def start_exchange(sent: Sent, dialect: Dialect) -> Exchange | None:
    if sent.post is None or not is_instrumentation_enabled():
        return None
    challenged: Exchange | None = sent.library.challenged()
    if challenged is not None and challenged.take_up(sent):
        return challenged
    if (origin := _origin_if_ours(sent)) is None:
        return None
    body = parse_body(sent.post[1])
    is_unsure = dialect.needs_model and "model" not in body
    if is_unsure or not body or not dialect.is_stream_asked_by(body.get("stream")):
        return None
    return Exchange(sent, origin, start_call(origin, dialect, body))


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
    context = contextvars.copy_context()
    answered = Answered(origin, context, posted_to, body, response.headers, clock.now())
    _tap(sent, response, PlainBody(None, answered))


def _tap(sent: Sent, response: Any, body: PlainBody) -> None:
    last_tapped.set(object())
    try:
        sent.library.tap(response, body, sent.arguments)
    except UnknownEncodingError:
        body.leave()
    except BaseException:
        body.leave()
        raise
