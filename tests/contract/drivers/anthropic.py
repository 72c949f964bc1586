from functools import partial

from tests.contract.driver import MESSAGES, Driver
from tests.support.script import MODEL
from tests.support.sdks import anthropic_client
from tests.support.wires import MessagesWire


def messages(is_async, url, model=MODEL, **options):
    client = anthropic_client(url, is_async, **options)
    return client.messages.create(model=model, messages=MESSAGES, stream=True, max_tokens=50)


def beta(is_async, url, model=MODEL, **options):
    client = anthropic_client(url, is_async, **options)
    return client.beta.messages.create(model=model, messages=MESSAGES, stream=True, max_tokens=50)


DRIVERS = [
    Driver(
        f"anthropic-{call.__name__}",
        "anthropic",
        "AnthropicInstrumentor",
        MessagesWire,
        partial(call, is_async),
        is_async,
        "anthropic",
        lacks={"optional_usage"},
    )
    for call in (messages, beta)
    for is_async in (False, True)
]
