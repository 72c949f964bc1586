import importlib
from collections import deque
from functools import partial

from tests.contract.driver import API_KEY, MESSAGES, PROMPT, Driver
from tests.support.chat_variants import MistralWire
from tests.support.script import MODEL
from tests.support.sdks import _tls, older_than

OLD = older_than("mistralai", "2")
# The oldest releases have no `close`, and no types for thinking or for cached tokens.
_LACKS = {"close", "reasoning", "cached_tokens"} if older_than("mistralai", "1.9") else set()
# In some releases a client that is collected takes its connections with it.
_clients = deque(maxlen=8)


def module(name="", cloud=""):
    old, new = ("_" + cloud, f".{cloud}.client") if cloud else ("", ".client")
    return importlib.import_module(f"mistralai{old if OLD else new}{name}")


def transports():
    httpx = module(".httpclient").httpx
    return {"client": httpx.Client(verify=_tls()), "async_client": httpx.AsyncClient(verify=_tls())}


def client(url, retries=0, timeout=None):
    utils = module(".utils")
    backoff = utils.RetryConfig("backoff", utils.BackoffStrategy(1, 1, 1, 10_000), False)
    made = module().Mistral(
        api_key=API_KEY,
        server_url=url,
        retry_config=backoff if retries else None,
        timeout_ms=timeout and timeout * 1000,
        **transports(),
    )
    _clients.append(made)
    return made


def stream(resource, arguments, is_async, url, model=MODEL, **options):
    method = "stream_async" if is_async else "stream"
    mistral = client(url, **options)
    return getattr(getattr(mistral, resource), method)(model=model, max_tokens=50, **arguments)


DRIVERS = [
    Driver(
        f"mistral-{resource}",
        "mistralai",
        "MistralInstrumentor",
        MistralWire,
        partial(stream, resource, arguments, is_async),
        is_async,
        "mistral_ai",
        operation,
        _LACKS,
    )
    for resource, arguments, operation in (
        ("chat", {"messages": MESSAGES}, "chat"),
        ("fim", {"prompt": PROMPT}, "text_completion"),
    )
    for is_async in (False, True)
]
