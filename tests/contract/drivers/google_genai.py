import importlib
from collections import deque
from functools import partial
from importlib.util import find_spec

from tests.contract.driver import API_KEY, PROMPT, Driver
from tests.support.gemini_wire import GeminiWire
from tests.support.interactions_wire import InteractionsWire
from tests.support.script import MODEL
from tests.support.sdks import _tls, older_than

CONFIG = {"max_output_tokens": 50}
OLD = older_than("google-genai", "1.40")
# Old releases turn an error in the stream into an empty chunk, and time only aiohttp's connecting.
_LACKS = {"eager", "in_stream_errors"} if OLD else {"eager"}
# A client that is collected closes its connections, under any stream that is still open.
_clients = deque(maxlen=8)


def client(url, is_async=False, *, vertex=False, aiohttp=False, retries=0, timeout=None):
    """With made-up credentials, so that the SDK does not go looking for real ones."""
    httpx = importlib.import_module("httpx" if find_spec("httpx") else "httpx2")
    over = {"ssl": _tls()} if aiohttp else {"transport": httpx.AsyncHTTPTransport(verify=_tls())}
    http = {
        "base_url": url,
        "client_args": {"verify": _tls()},
        "timeout": timeout and timeout * 1000,
    }
    http["async_client_args"] = {"verify": _tls(), **over}
    if retries:
        http["retry_options"] = {"attempts": retries + 1, "initial_delay": 0.01, "max_delay": 0.01}
    account = {"api_key": API_KEY}
    if vertex:
        token = importlib.import_module("google.oauth2.credentials").Credentials(API_KEY)
        account = {"project": "project-1", "location": "europe-west1", "credentials": token}
    genai = importlib.import_module("google.genai")
    _clients.append(made := genai.Client(vertexai=vertex, http_options=http, **account))
    return made.aio if is_async else made


def generate(is_async, url, model=MODEL, config=CONFIG, **options):
    models = client(url, is_async, **options).models
    return models.generate_content_stream(model=model, contents=PROMPT, config=config)


def chat(is_async, url, model=MODEL, config=CONFIG, **options):
    chats = client(url, is_async, **options).chats
    return chats.create(model=model, config=config).send_message_stream(PROMPT)


def interact(is_async, url, model=MODEL, config=CONFIG, **options):
    interactions = client(url, is_async, **options).interactions
    return interactions.create(model=model, input=PROMPT, stream=True, generation_config=config)


DRIVERS = [
    Driver(
        f"google-{name}",
        "google.genai",
        "GoogleGenAIInstrumentor",
        GeminiWire,
        partial(call, is_async, **options),
        is_async,
        "gcp.vertex_ai" if options.get("vertex") else "gcp.gemini",
        "generate_content",
        _LACKS | {"timeout"} if OLD and "aiohttp" in options else _LACKS,
    )
    for name, call, options, forms in (
        ("gemini", generate, {}, (False, True)),
        ("vertex-chat", chat, {"vertex": True}, (False, True)),
        ("gemini-aiohttp", generate, {"aiohttp": True}, (True,)),
    )
    for is_async in forms
]
DRIVERS += [
    Driver(
        "google-interactions",
        "google.genai",
        "GoogleGenAIInstrumentor",
        InteractionsWire,
        partial(interact, is_async),
        is_async,
        "gcp.gemini",
        "generate_content",
    )
    for is_async in (False, True)
    if not older_than("google-genai", "3.12")
]
