"""LiteLLM: completions, Responses and Anthropic messages, direct or through a Router."""

import functools
import sys
from collections.abc import Iterator
from typing import Any

from firsttoken.calls.call import Call
from firsttoken.calls.options import Options
from firsttoken.dialects.anthropic_messages import read_messages_event
from firsttoken.dialects.litellm_models import destination, provider_name
from firsttoken.dialects.litellm_reply import LiteLLMReply, read_litellm_chunk
from firsttoken.dialects.openai_chat import read_any_chunk
from firsttoken.dialects.openai_responses import read_responses_event
from firsttoken.dialects.requests import read_request
from firsttoken.http.events import reader_of_encoded
from firsttoken.patching.hooks import Hook
from firsttoken.patching.patches import Wrapper
from firsttoken.providers.session import Session
from firsttoken.stack import callers, module_of
from firsttoken.starts.functions import carry_call, leave_call, noting, streaming_function
from firsttoken.starts.unstreamed_calls import unstreamed_hook

_LOGGING = "litellm.litellm_core_utils.litellm_logging"
_WHERE_CALLS_RUN = ("firsttoken.tracing.sending", "firsttoken.streams.objects")
_READERS = {
    "completion": read_litellm_chunk,
    "text_completion": read_any_chunk,
    "responses": read_responses_event,
    "messages": read_messages_event,
}
_RETRIED = ("completion", "responses")
# Where each function has its model, among the positional arguments
_PLACE_OF_MODEL = {"completion": 0, "responses": 1, "messages": 2}
_API_OF_FUNCTION = {
    **{name: api for api in _READERS if api != "messages" for name in (api, f"a{api}")},
    **dict.fromkeys(("anthropic_messages", "aanthropic_messages", "create", "acreate"), "messages"),
}
# These call one of those again until it answers.
_TRYING_AGAIN = {
    **{f"{name}_with_retries": api for name, api in _API_OF_FUNCTION.items() if api in _RETRIED},
    "completion_with_fallbacks": "completion",
}
_UNSTREAMED_CALLS = {
    **dict.fromkeys(("completion", "responses", "anthropic_messages"), "chat"),
    "text_completion": "text_completion",
    "embedding": "embeddings",
    "moderation": "moderation",
    "rerank": "rerank",
}
# Where the program enters, which gives the true start. Releases differ in which of these they have.
_PUBLIC = (
    ("litellm", ""),
    ("litellm.messages.dispatch", ""),
    ("litellm.anthropic_interface.messages", ""),
    ("litellm.router", "Router."),
    ("litellm.router_rust.core", "RustCore."),
)
# Where the functions are defined. A hook inside their decorator is reached by names that were
# imported before we came, and runs inside other tools' spans, whoever patched first.
_DEFINING = (
    "litellm.main",
    "litellm.responses.main",
    "litellm.llms.anthropic.messages.native.handler",
    "litellm.llms.anthropic.experimental_pass_through.messages.handler",
)
# Where a sync function does a call's work in an event loop, if need be on another thread
_BRIDGING_TO_ASYNC = (
    "litellm.router",
    "litellm.litellm_core_utils.fallback_utils",
    "litellm.responses.main",
)
# Where a task begins to copy a call to a Router's `silent_model`. Releases differ in this too.
_MIRRORING = (
    ("litellm._internal_context", "mirrored_call"),
    ("litellm.router", "Router._silent_experiment_acompletion"),
)
# Where a provider's finish reason becomes one of OpenAI's, and `stop` if there is none like it
_RENAMING_REASONS = (
    "litellm.types.utils",
    "litellm.llms.anthropic.chat.handler",
    "litellm.llms.bedrock.chat.invoke_handler",
)


def hooks(session: Session) -> Iterator[Hook]:
    for name, api in _API_OF_FUNCTION.items():
        wrapper = _wrapper(session, name, api)
        for module, owner in _PUBLIC:
            if name not in ("create", "acreate") or "interface" in module:
                yield Hook(module, owner + name, wrapper, optional=True)
        for module in _DEFINING:
            optional = (module, api) != ("litellm.main", "completion")
            yield Hook(module, name, wrapper, optional=optional, inside="original_function")
    for name, api in _TRYING_AGAIN.items():
        for module in ("litellm", "litellm.main"):
            yield Hook(module, name, _wrapper(session, name, api), optional=True)
    # A Router that is written in Python makes its other APIs' methods as it is built, from this.
    wrapper = streaming_function(functools.partial(_start_routed, session), join=_join)
    yield Hook("litellm.router", "Router._ageneric_api_call_with_fallbacks", wrapper, optional=True)
    for name, operation in _UNSTREAMED_CALLS.items():
        describe = functools.partial(_describe_unstreamed, operation)
        for function in (name, f"a{name}"):
            yield unstreamed_hook("litellm", function, describe)
            for module in (*_DEFINING, "litellm.rerank_api.main"):
                yield unstreamed_hook(module, function, describe, inside="original_function")
    for module in _BRIDGING_TO_ASYNC:
        yield Hook(module, "run_async_function", carry_call, optional=True)
    for module, name in _MIRRORING:
        yield Hook(module, name, leave_call, optional=True)
    streams = "litellm.litellm_core_utils.streaming_handler"
    yield Hook(streams, "CustomStreamWrapper.__init__", noting(_note_wrapper, afterwards=True))
    caching, name = "litellm.caching.caching_handler", "_convert_cached_result_to_model_response"
    yield Hook(caching, f"LLMCachingHandler.{name}", noting(_note_cache_hit), optional=True)
    estimating = noting(_note_estimate, afterwards=True)
    streams = "litellm.responses.streaming_iterator"
    yield Hook(streams, "_estimate_usage_safely", estimating, optional=True)
    for module in _RENAMING_REASONS:
        yield Hook(module, "map_finish_reason", noting(_note_reason), optional=True)


def _wrapper(session: Session, name: str, api: str) -> Wrapper:
    def start(_: Any, args: Any, kwargs: Any) -> Call | None:
        if kwargs.get("model_list") and not name.startswith("a"):
            return None  # The deployments race on threads, where each is a call of its own.
        return _start(session, api, args, kwargs)

    # A Router's third argument is `stream`. That of the function is a timeout, and never True.
    return streaming_function(start, join=_join, flag_at=2 if name == "acompletion" else None)


def _start_routed(session: Session, router: Any, args: Any, kwargs: Any) -> Call | None:
    api = _API_OF_FUNCTION.get(getattr(kwargs.get("original_function"), "__name__", ""))
    return _start(session, api, (), kwargs) if api else None


def _start(session: Session, api: str, args: Any, kwargs: Any) -> Call | None:
    if kwargs.get("complete_response"):
        return None  # LiteLLM reads the stream itself, and returns one response.
    request = read_request("text_completion" if api == "text_completion" else "chat", None, kwargs)
    from_model_on = args[_PLACE_OF_MODEL[api] :] if api in _PLACE_OF_MODEL else ()
    vars(request).update(destination(from_model_on, kwargs))
    if api == "completion" and len(args) > 1:
        request.prompt = {**kwargs, "messages": args[1]}
    read = reader_of_encoded(_READERS[api]) if api == "messages" else _READERS[api]
    reply = LiteLLMReply(request.choices)
    reply.is_mock = bool(kwargs.get("mock_response"))
    return session.start_call(request, read, reply, _OPTIONS)


def _describe_unstreamed(
    operation: str, _: Any, args: Any, kwargs: Any
) -> tuple[str, object] | None:
    if kwargs.get("stream") and not kwargs.get("complete_response"):
        return None
    has_model_first = operation != "moderation" and bool(args) and "model" not in kwargs
    return operation, destination(args[:1] if has_model_first else (), kwargs).get("model")


def _is_outside_callbacks() -> bool:
    """A model call that the program makes in one of LiteLLM's callbacks is a call of its own."""
    logger = getattr(sys.modules.get("litellm.integrations.custom_logger"), "CustomLogger", object)
    callbacks, has_left_hook = vars(logger), False
    for frame in callers():
        module = module_of(frame)
        if module == _LOGGING or (
            frame.f_code.co_name in callbacks and frame.f_code.co_name[0] != "_"
        ):
            return False
        if has_left_hook and module in _WHERE_CALLS_RUN:
            return True  # The frames above are those of whoever made the running call.
        has_left_hook = has_left_hook or not module.startswith("firsttoken.")
    return True


_OPTIONS = Options(delegates=_is_outside_callbacks)


def _note_cache_hit(call: Call, *_: Any) -> None:
    call.request.cache_hit = True
    call.request.host = call.request.port = None


def _join(call: Call, _: Any, args: Any, kwargs: Any) -> None:
    call.request.redirect(**destination((), kwargs))


def _note_wrapper(call: Call, wrapper: Any, *_: Any) -> None:
    """A wrapper around another wrapper, as a Router makes, sees only LiteLLM's own chunks."""
    rewraps = hasattr(wrapper.completion_stream, "received_finish_reason")
    if isinstance(call.reply, LiteLLMReply) and not rewraps and "router" not in wrapper.__module__:
        call.reply.draw_on(wrapper)
        call.request.redirect(
            provider=call.request.provider or provider_name(wrapper.custom_llm_provider)
        )


def _note_estimate(call: Call, *_: Any) -> None:
    if isinstance(call.reply, LiteLLMReply):
        call.reply.usage_made_up = True


def _note_reason(call: Call, _: Any, args: Any, kwargs: Any) -> None:
    if isinstance(call.reply, LiteLLMReply):
        call.reply.note_reason(args[0] if args else kwargs.get("finish_reason"))
