import importlib
from functools import partial

from tests.contract.driver import API_KEY, MESSAGES, PROMPT, Driver
from tests.support.cohere_wire import CohereV1Wire, CohereWire
from tests.support.script import MODEL
from tests.support.sdks import _tls


def client(url, is_async=False, version="V2", timeout=60):
    form = "Async" if is_async else ""
    http = getattr(importlib.import_module("httpx"), f"{form}Client")(verify=_tls())
    kind = getattr(importlib.import_module("cohere"), f"{form}Client{version}")
    return kind(API_KEY, base_url=url, timeout=timeout, httpx_client=http)


def chat(version, arguments, is_async, url, model=MODEL, **options):
    cohere = client(url, is_async, version, **options)
    return cohere.chat_stream(model=model, max_tokens=50, **arguments)


DRIVERS = [
    Driver(
        f"cohere-{version.lower() or 'v1'}",
        "cohere",
        "CohereInstrumentor",
        wire,
        partial(chat, version, arguments, is_async),
        is_async,
        "cohere",
        lacks={"eager", "retries"},  # The SDK never retries a stream.
    )
    for version, arguments, wire in (
        ("V2", {"messages": MESSAGES}, CohereWire),
        ("", {"message": PROMPT}, CohereV1Wire),
    )
    for is_async in (False, True)
]
