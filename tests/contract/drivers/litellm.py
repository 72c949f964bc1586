import importlib
from functools import partial

from tests.contract.driver import API_KEY, MESSAGES, PROMPT, Driver
from tests.support.script import MODEL
from tests.support.sdks import older_than
from tests.support.wires import ChatWire, CompletionsWire, MessagesWire, ResponsesWire

CHAT = {"messages": MESSAGES, "max_tokens": 50}
LEGACY = {"prompt": PROMPT, "max_tokens": 50}
OLD = older_than("litellm", "1.100")
# Old releases throw away a usage that they were not asked for.
USAGE = {"stream_options": {"include_usage": True}} if OLD else {}
_OLD_LACKS = {
    "router": {"callers_context"},
    "text": {"cached_tokens"},
    "responses-bridge": {"tools", "timeout"},
    "messages": {"timeout"},
}
RESPONSES = {"input": PROMPT, "max_output_tokens": 50}


def deployment(prefix, url, model=MODEL, api_key=API_KEY):
    base = url if prefix == "anthropic" else f"{url}/v1"
    return {"model": f"{prefix}/{model}", "api_base": base, "api_key": api_key}


def direct(function, prefix, arguments, url, retries=0, timeout=None, **options):
    litellm = importlib.import_module("litellm")
    # For a model that it does not know, LiteLLM fakes the stream of a response.
    known = {"litellm_provider": "openai", "mode": "chat", "supports_native_streaming": True}
    litellm.model_cost.setdefault(f"openai/{MODEL}", known)
    return getattr(litellm, function)(
        **deployment(prefix, url, **options),
        **arguments,
        **({"timeout": timeout} if timeout else {}),
        max_retries=retries,
        stream=True,
    )


def routed(function, prefix, arguments, url, retries=0, timeout=None, **options):
    router = importlib.import_module("litellm").Router(
        model_list=[{"model_name": "group", "litellm_params": deployment(prefix, url, **options)}],
        num_retries=retries,
        timeout=timeout,
    )
    return getattr(router, function)(model="group", **arguments, stream=True)


def _drivers(name, function, prefix, arguments, wire, lacks=(), via=direct, **options):
    lacks = {*lacks, "close", *_OLD_LACKS.get(name, ())} if OLD else set(lacks)
    provider = "anthropic" if prefix == "anthropic" else "openai"
    forms = (
        {True: function}
        if function == "anthropic_messages"
        else {False: function, True: f"a{function}"}
    )
    return [
        Driver(
            f"litellm-{name}",
            "litellm",
            "LiteLLMInstrumentor",
            wire,
            partial(via, form, prefix, arguments),
            is_async,
            provider,
            lacks=lacks,
            **options,
        )
        for is_async, form in forms.items()
    ]


DRIVERS = [
    *_drivers("openai", "completion", "openai", CHAT | USAGE, ChatWire),
    *_drivers(
        "anthropic", "completion", "anthropic", CHAT, MessagesWire, {"optional_usage", "retries"}
    ),
    *_drivers("router", "completion", "openai", CHAT | USAGE, ChatWire, via=routed),
    *_drivers(
        "text",
        "text_completion",
        "text-completion-openai",
        LEGACY,
        CompletionsWire,
        {"reasoning", "tools", "close"},
        operation="text_completion",
    ),
    *_drivers("responses", "responses", "openai", RESPONSES, ResponsesWire, {"retries"}),
    *_drivers(
        "responses-bridge",
        "responses",
        "anthropic",
        RESPONSES,
        MessagesWire,
        {"optional_usage", "retries"},
    ),
    *_drivers(
        "messages",
        "anthropic_messages",
        "anthropic",
        CHAT,
        MessagesWire,
        {"optional_usage", "retries", "event_per_chunk", *([] if OLD else ["visible_http"])},
    ),
]
