"""Google's Gen AI SDK: `generate_content_stream`, chats, Interactions and Live, also on Vertex."""

import functools
from collections.abc import Iterator
from typing import Any

from firsttoken.calls.call import Call
from firsttoken.calls.options import USUAL, Options, sent_by
from firsttoken.dialects.gemini import GeminiReply, read_gemini_chunk, read_gemini_request
from firsttoken.dialects.gemini_interactions import InteractionReply
from firsttoken.dialects.gemini_live import GeminiLiveConversation
from firsttoken.facts import Request
from firsttoken.http.sdk_requests import on_repeat, send_wrapper
from firsttoken.patching.hooks import Hook
from firsttoken.providers.session import Session
from firsttoken.starts.functions import noting, streaming_function
from firsttoken.starts.interactions import interaction_hooks
from firsttoken.starts.lazy import lazy_function, tool_loop_function, within_tool_loop
from firsttoken.starts.plain_calls import named, plain_hook
from firsttoken.starts.sockets import session_context

_MODELS, _CHATS = "google.genai.models", "google.genai.chats"
_CLIENT = "google.genai._api_client"
_CONTINUATION = "google.genai._interactions_continuation"
_CONTINUING = Options(may_continue=True, delegates=lambda: True)
_PLAIN_CALLS = {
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
        for method, operation in _PLAIN_CALLS.items():
            yield plain_hook(_MODELS, f"{form}Models.{method}", named(operation))
    # These are above the choice between httpx, aiohttp and requests.
    yield Hook(_CLIENT, "BaseApiClient._request_once", send_wrapper(is_async=False))
    yield Hook(_CLIENT, "BaseApiClient._async_request_once", send_wrapper(is_async=True))
    # When aiohttp cannot connect, the SDK makes a new TLS context and tries once more.
    yield Hook(_CLIENT, "BaseApiClient._ensure_aiohttp_ssl_ctx", on_repeat, optional=True)
    yield from interaction_hooks(session.start_call, _provider_of)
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
