from functools import partial

from tests.contract.driver import MESSAGES, PROMPT, Driver
from tests.support.script import MODEL
from tests.support.sdks import older_than, openai_client
from tests.support.wires import ChatWire, CompletionsWire, ResponsesWire


def chat(is_async, url, model=MODEL, **options):
    completions = openai_client(url, is_async, **options).chat.completions
    return completions.create(model=model, messages=MESSAGES, stream=True, max_tokens=50)


def completions(is_async, url, model=MODEL, **options):
    legacy = openai_client(url, is_async, **options).completions
    return legacy.create(model=model, prompt=PROMPT, stream=True, max_tokens=50)


def responses(is_async, url, model=MODEL, **options):
    client = openai_client(url, is_async, **options)
    return client.responses.create(model=model, input=PROMPT, stream=True, max_output_tokens=50)


_APIS = [
    (chat, ChatWire, {}),
    (
        completions,
        CompletionsWire,
        {"operation": "text_completion", "lacks": {"reasoning", "tools"}},
    ),
]
if not older_than("openai", "1.66"):
    _APIS.append((responses, ResponsesWire, {}))

DRIVERS = [
    Driver(
        f"openai-{call.__name__}",
        "openai",
        "OpenAIInstrumentor",
        wire,
        partial(call, is_async),
        is_async,
        "openai",
        **options,
    )
    for call, wire, options in _APIS
    for is_async in (False, True)
]
