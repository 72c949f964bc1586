import importlib
from functools import partial

from tests.contract.driver import MESSAGES, PROMPT, Driver
from tests.support.ollama_wire import OllamaChatWire, OllamaGenerateWire
from tests.support.script import MODEL
from tests.support.sdks import _tls, older_than

OPTIONS = {"num_predict": 50}
_LACKS = {"eager", "retries", "cached_tokens"}
if older_than("ollama", "0.5"):
    _LACKS.add("reasoning")


def client(url, is_async=False, timeout=None):
    sdk = importlib.import_module("ollama")
    return (sdk.AsyncClient if is_async else sdk.Client)(url, timeout=timeout, verify=_tls())


def chat(is_async, url, model=MODEL, **options):
    return client(url, is_async, **options).chat(model, MESSAGES, stream=True, options=OPTIONS)


def generate(is_async, url, model=MODEL, **options):
    return client(url, is_async, **options).generate(model, PROMPT, stream=True, options=OPTIONS)


DRIVERS = [
    Driver(
        f"ollama-{call.__name__}",
        "ollama",
        "OllamaInstrumentor",
        wire,
        partial(call, is_async),
        is_async,
        "ollama",
        operation,
        _LACKS | lacks,
    )
    for call, wire, operation, lacks in (
        (chat, OllamaChatWire, "chat", set()),
        (generate, OllamaGenerateWire, "text_completion", {"tools"}),
    )
    for is_async in (False, True)
]
