"""For the SDKs that share the skeleton of OpenAI's and Anthropic's, which Stainless generates.

Every resource, helper, raw-response form and cloud client passes through the same few places:

- `post` and `get` see the path, the body and `stream=True`, and the failure of a request;
- `_build_request` runs for each attempt, inside every other tool's span, whoever patched first;
- `_process_response` ties the call to its HTTP response, which a stream made later still holds;
- `_finalize_middleware_result` gives the response that middleware has put in that one's place;
- `__stream__` makes the generator behind a parsed stream, so the stream object stays the SDK's.
"""

import functools
import operator
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from firsttoken.calls.attempts import Attempt
from firsttoken.calls.call import Call
from firsttoken.calls.current import call_sent_by, enclosing_call, inside_a_call
from firsttoken.calls.listeners import listener_now
from firsttoken.calls.open_calls import call_of_holder, forget_holders
from firsttoken.calls.options import Options, sent_by
from firsttoken.dialects.dialect import Dialect, finder
from firsttoken.dialects.fields import fields
from firsttoken.dialects.openai_media import OPERATION, read_audio_piece, read_speech_event
from firsttoken.dialects.requests import (
    count_prompts,
    provider_of_class,
    read_request,
    unstreamed_operation,
)
from firsttoken.facts import Request
from firsttoken.guard import guarded, report_fault
from firsttoken.http import httpx, sdk_bodies
from firsttoken.http.pools import watch_pools
from firsttoken.patching.hooks import Hook, RebindingHook
from firsttoken.patching.patches import Wrapper
from firsttoken.stack import is_calling
from firsttoken.starts.functions import start_safely
from firsttoken.starts.unstreamed_calls import unstreamed_call
from firsttoken.streams.generators import Reading, watch_async_chunks, watch_chunks
from firsttoken.tracing.call_span import span_of
from firsttoken.tracing.sending import Sending, send, send_async, watched_already

_streams = operator.methodcaller("get", "stream")
# The `post` inside a method for speech is not another call, one that does not stream.
_SPEECH_OPTIONS = Options(delegates=lambda: True)


def stainless_hooks(
    package: str,
    start_call: Callable[..., Call | None],
    dialects: tuple[Dialect, ...],
    clouds: tuple[tuple[str, str], ...] = (),
) -> Iterator[Hook]:
    """`clouds` pairs a word in the name of a client's class with the provider that it calls."""
    find_dialect = finder(*dialects)

    def start(method: str, client: Any, args: Any, kwargs: Any) -> Call | None:
        try:
            if not kwargs.get("stream"):
                return None
            if outer := enclosing_call():
                span_of(outer).look_for_metrics(outer, package)
                return None
            if (dialect := find_dialect(method, _path(args, kwargs))) is None:
                return None
            request = _read_request(dialect.operation, package, client, kwargs)
            request.provider = provider_of_class(client.__class__, clouds) or request.provider
            request.resumed, request.ends_with_done = method == "get", dialect.has_end_marker
            return start_call(request, dialect.read, None, sent_by(id(client)))
        except Exception:
            report_fault("reading a request")
            return None

    clients, streams = f"{package}._base_client", f"{package}._streaming"
    for form, run in (("Sync", send), ("Async", send_async)):
        for method in ("post", "get"):
            wrapper = functools.partial(run, functools.partial(start, method), watched_already)
            name = f"{form}APIClient.{method}"
            if method == "post":
                yield Hook(clients, name, functools.partial(_post, wrapper), only_if=_is_heard)
            else:
                yield Hook(clients, name, wrapper, only_if=_streams)
            client = f"{clients}:{form}APIClient"
            yield RebindingHook(f"{package}._resource", f"{form}APIResource", client, method)
        yield Hook(clients, f"{form}APIClient._process_response", _on_response, only_if=_streams)
        name = f"{form}APIClient._finalize_middleware_result"
        yield Hook(clients, name, _after_middleware, optional=True)
    yield Hook(clients, "BaseClient._build_request", _on_attempt, only_if=inside_a_call)
    # `only_if` makes these bare functions. OpenAI's SDK takes wrapt's for a program's own policy.
    for name, note in (("_should_retry", _on_refusal), ("_calculate_retry_timeout", _on_back_off)):
        yield Hook(clients, f"BaseClient.{name}", note, optional=True, only_if=inside_a_call)
    for name, watch in (("Stream", watch_chunks), ("AsyncStream", watch_async_chunks)):
        on_parse = functools.partial(_on_parse, watch)
        yield Hook(streams, f"{name}.__stream__", on_parse, only_if=_is_any_open)
        yield Hook(streams, f"{name}.close", _on_close)


def _path(args: Any, kwargs: Any) -> str:
    return str(args[0] if args else kwargs["path"]).partition("?")[0]


def _is_heard(kwargs: dict[str, Any]) -> object:
    return kwargs.get("stream") or listener_now()


def _describe_unstreamed(client: Any, args: Any, kwargs: Any) -> tuple[str, object] | None:
    operation = unstreamed_operation(_path(args, kwargs))
    return (operation, fields(kwargs.get("body")).get("model")) if operation else None


_post_unstreamed = unstreamed_call(_describe_unstreamed)


def _post(post_stream: Wrapper, wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    return (post_stream if kwargs.get("stream") else _post_unstreamed)(
        wrapped, client, args, kwargs
    )


def _is_any_open(_: object) -> object:
    return call_of_holder


def _read_request(operation: str, provider: str, client: Any, kwargs: Any) -> Request:
    try:
        json = kwargs.get("body")
        if not isinstance(json, dict):
            json = {}
        extra = kwargs.get("options", {}).get("extra_json")
        if extra and isinstance(extra, Mapping):
            json = {**json, **extra}
        request = read_request(operation, provider, json, client.base_url)
        if operation == "text_completion":
            request.choices *= count_prompts(json)
        return request
    except Exception:
        report_fault("reading a request")
        return Request(operation)


def _on_attempt(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    if call := call_sent_by(client):
        watch_pools()
        Attempt(call).begin()
    return wrapped(*args, **kwargs)


def _on_refusal(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    if (call := call_sent_by(client)) and call.attempt and args:
        call.attempt.note_if_refused(args[0])
    return wrapped(*args, **kwargs)


def _on_back_off(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    """The SDK is still handling the exception, if there was one, as it works out its pause."""
    if (call := call_sent_by(client)) and call.attempt and (error := sys.exc_info()[1]):
        call.attempt.failed(error)
    return wrapped(*args, **kwargs)


def _on_response(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    if (call := call_sent_by(client)) and kwargs.get("stream"):
        _note_answer(call, kwargs.get("response"))
    return wrapped(*args, **kwargs)


def _note_answer(call: Call, response: Any) -> None:
    try:
        if call.attempt is not None and httpx.is_success(response):
            call.attempt.answered(response.headers)
            if call.phase.is_sending:  # A later one only feeds the stream that the program has.
                sdk_bodies.follow(call, response)
    except Exception:
        report_fault("attaching to a response")


def _after_middleware(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    if (call := call_sent_by(client)) and call.phase.is_sending and args:
        _follow_joined_response(call, getattr(args[0], "http_response", None))
    return wrapped(*args, **kwargs)


@guarded("attaching to a response")
def _follow_joined_response(
    call: Call, response: Any, asks_for_rest: Callable[[], bool] | None = None
) -> None:
    """Middleware that resumes an answer, or falls back, joins its responses in one of its own."""
    if call.attempt and id(response) not in call_of_holder and httpx.is_success(response):
        call.attempt.continued(asks_for_rest)
        forget_holders(call)
        sdk_bodies.follow(call, response)


def joining_wrapper(resuming_module: str) -> Wrapper:
    """For the method with which a helper joins responses that it asks for through `post`."""

    @guarded("attaching to a response")
    def follow(turn: Any, joined: Any) -> None:
        call = call_of_holder.get(id(turn.response.http_response))
        if call is not None and not call.phase.is_sending:  # Otherwise middleware joins them.
            is_resuming = functools.partial(is_calling, resuming_module)
            _follow_joined_response(call, joined.http_response, is_resuming)

    def wrapper(wrapped: Any, turn: Any, args: Any, kwargs: Any) -> Any:
        follow(turn, joined := wrapped(*args, **kwargs))
        return joined

    return wrapper


def _call_of(stream: Any) -> Call | None:
    return call_of_holder.get(id(getattr(stream, "response", None)))


def _on_parse(watch: Any, wrapped: Any, stream: Any, args: Any, kwargs: Any) -> Any:
    chunks = wrapped(*args, **kwargs)
    if (call := _call_of(stream)) is None:
        return chunks
    around_read = Sending(call) if call.attempt and call.attempt.may_continue else None
    return watch(chunks, Reading(lambda: call, call.abandon, around_read))


def _on_close(wrapped: Any, stream: Any, args: Any, kwargs: Any) -> Any:
    if (call := _call_of(stream)) and not call.phase.is_sending:
        call.closed()
    return wrapped(*args, **kwargs)


def speech_hooks(
    package: str, start_call: Callable[..., Call | None], clouds: tuple[tuple[str, str], ...] = ()
) -> Iterator[Hook]:
    """For `audio.speech.with_streaming_response`.

    The request does not say that it streams. The program only chooses to read its body as it comes.
    """

    def start(speech: Any, args: Any, kwargs: Any) -> Call | None:
        if fields(kwargs.get("extra_headers")).get("X-Stainless-Raw-Response") != "stream":
            return None
        client = speech._client
        request = read_request(OPERATION, package, kwargs, client.base_url)
        request.provider = provider_of_class(client.__class__, clouds) or request.provider
        return start_call(request, read_speech_event, None, _SPEECH_OPTIONS)

    for form, run in (("", send), ("Async", send_async)):
        wrapper = functools.partial(run, functools.partial(start_safely, start), _watch_speech)
        where = f"{package}.resources.audio.speech", f"{form}Speech.create"
        yield Hook(*where, wrapper, optional=True, transport="speech")


def _watch_speech(call: Call, answer: Any) -> Any:
    response = getattr(answer, "http_response", None)
    if response is None or not httpx.is_success(response) or response.is_stream_consumed:
        call.unwatchable()
        return answer
    has_events = "event-stream" in response.headers.get("content-type", "")
    sdk_bodies.follow(call, response, has_events=has_events)
    if not has_events:
        # Audio has no last event. The HTTP client raises if the body is cut short.
        timeline = call.timeline
        call.recognise(read_audio_piece, ended_cleanly=lambda: timeline.first_token is not None)
    return answer
