"""Google's Gen AI SDK: `generate_content_stream`, chats, Interactions and Live, also on Vertex."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from firsttoken.calls.call import Call
from firsttoken.calls.options import USUAL, Options, sent_by
from firsttoken.dialects.fields import Fields, fields
from firsttoken.dialects.gemini import GeminiReply, read_gemini_chunk, read_gemini_request
from firsttoken.dialects.gemini_interactions import (
    InteractionReply,
    read_interaction_event,
    read_interaction_request,
)
from firsttoken.dialects.gemini_live import GeminiLiveConversation
from firsttoken.facts import Request
from firsttoken.http import httpx, sdk_bodies
from firsttoken.http.sdk_requests import on_repeat, send_wrapper
from firsttoken.patching.hooks import Hook
from firsttoken.providers.session import Session
from firsttoken.starts.functions import noting, start_safely, streaming_function
from firsttoken.starts.lazy import lazy_function, tool_loop_function, within_tool_loop
from firsttoken.starts.sockets import session_context
from firsttoken.starts.unstreamed_calls import named, unstreamed_call, unstreamed_hook
from firsttoken.streams.objects import watch_stream
from firsttoken.tracing.sending import send, send_async

_MODELS, _CHATS = "google.genai.models", "google.genai.chats"
_CLIENT = "google.genai._api_client"
_CONTINUATION = "google.genai._interactions_continuation"
_INTERACTIONS = "google.genai._gaos.google_genai"
_MAY_CONTINUE = Options(may_continue=True)
_CONTINUING = Options(may_continue=True, delegates=lambda: True)
_UNSTREAMED_CALLS = {
    "_generate_content": "generate_content",
    "_generate_images": "generate_content",
    "_embed_content": "embeddings",
}


def hooks(session: Session) -> Iterator[Hook]:
    # The private methods make one request. The public ones make one for each turn of tool use.
    start = functools.partial(_start, session, USUAL)
    yield Hook(_MODELS, "Models._generate_content_stream", lazy_function(start))
    sends_at_once = streaming_function(within_tool_loop(start), flag="")
    yield Hook(_MODELS, "AsyncModels._generate_content_stream", sends_at_once)
    continuing = lazy_function(functools.partial(_start, session, _CONTINUING))
    for form in ("", "Async"):
        # Recent releases ask for the rest of a long or broken answer in further requests.
        name = f"{form}Models._generate_content_stream_with_continuation"
        yield Hook(_MODELS, name, continuing, optional=True)
        yield Hook(_MODELS, f"{form}Models.generate_content_stream", tool_loop_function)
        yield Hook(_CHATS, f"{form}Chat.send_message_stream", tool_loop_function)
        for method, operation in _UNSTREAMED_CALLS.items():
            yield unstreamed_hook(_MODELS, f"{form}Models.{method}", named(operation))
    # These are above the choice between httpx, aiohttp and requests.
    yield Hook(_CLIENT, "BaseApiClient._request_once", send_wrapper(is_async=False))
    yield Hook(_CLIENT, "BaseApiClient._async_request_once", send_wrapper(is_async=True))
    # When aiohttp cannot connect, the SDK makes a new TLS context and tries once more.
    yield Hook(_CLIENT, "BaseApiClient._ensure_aiohttp_ssl_ctx", on_repeat, optional=True)
    yield from _interaction_hooks(session.start_call)
    for name in ("wrap_stream_continuation", "wrap_async_stream_continuation"):
        yield Hook(_CONTINUATION, name, noting(_note_continuation), optional=True)
    live = session_context(GeminiLiveConversation, session.start_call_until_ended, _describe_live)
    yield Hook("google.genai.live", "AsyncLive.connect", live, optional=True, transport="Live")


def _provider_of(client: Any) -> str:
    return "gcp.vertex_ai" if client.vertexai else "gcp.gemini"


def _note_continuation(call: Call, _: Any, args: Any, kwargs: Any) -> None:
    if isinstance(call.reply, InteractionReply):
        call.reply.is_continued = True


def _describe_live(live: Any, kwargs: Any) -> tuple[Any, Request]:
    provider = _provider_of(live._api_client)
    return live._ws, read_gemini_request(provider, kwargs.get("model"), kwargs.get("config"))


def _start(session: Session, options: Options, models: Any, args: Any, kwargs: Any) -> Call | None:
    client = models._api_client
    model, config = kwargs.get("model"), kwargs.get("config")
    request = read_gemini_request(_provider_of(client), model, config, kwargs)
    options = sent_by(id(client), options)
    return session.start_call(request, read_gemini_chunk, GeminiReply(request.choices), options)


def _interaction_hooks(start_call: Callable[..., Call | None]) -> Iterator[Hook]:
    """The methods of Interactions give a stream, a raw response or a whole answer."""

    def start(resumes: bool, interactions: Any, args: Any, kwargs: Any) -> Call | None:
        if (asked := _body_of(kwargs)).get("stream") is not True:
            return None
        request = read_interaction_request(_provider_of(interactions._api_client), asked)
        request.resumed = resumes
        return start_call(request, read_interaction_event, InteractionReply(), _MAY_CONTINUE)

    def wrapper(
        run: Any, resumes: bool, wrapped: Any, instance: Any, args: Any, kwargs: Any
    ) -> Any:
        if not resumes and kwargs.get("stream") is not True:
            wrapped = _timed_if_unstreamed(wrapped, instance)
        begin = functools.partial(start_safely, functools.partial(start, resumes))
        return run(begin, _watch_interaction, wrapped, instance, args, kwargs)

    for form, run in (("", send), ("Async", send_async)):
        for method in ("create", "get"):
            name = f"{form}GeminiNextGenInteractions.{method}"
            hooked = functools.partial(wrapper, run, method == "get")
            yield Hook(_INTERACTIONS, name, hooked, optional=True, transport="Interactions")


def _body_of(kwargs: Any) -> Fields:
    """The settings are keyword arguments, or else in the body of a `request`."""
    return fields(fields(kwargs.get("request")).get("body")) or kwargs


def _describe_interaction(interactions: Any, args: Any, kwargs: Any) -> tuple[str, object] | None:
    asked = _body_of(kwargs)
    return None if asked.get("stream") is True else ("generate_content", asked.get("model"))


_unstreamed = unstreamed_call(_describe_interaction)


def _timed_if_unstreamed(wrapped: Any, instance: Any) -> Any:
    return lambda *args, **kwargs: _unstreamed(wrapped, instance, args, kwargs)


def _watch_interaction(call: Call, answer: Any) -> Any:
    response = getattr(answer, "http_response", None)
    if response is None or not httpx.is_success(response):
        return watch_stream(call, answer)
    sdk_bodies.follow(call, response)
    return answer
