import base64
import importlib
import json
from functools import partial

from tests.contract.driver import MESSAGES, PROMPT, Driver
from tests.support.chat_variants import WatsonxChatWire
from tests.support.script import MODEL
from tests.support.sdks import _tls
from tests.support.watsonx_wire import WatsonxGenerationWire

_CLAIMS = base64.b64encode(json.dumps({"exp": 2**32}).encode()).decode()
TOKEN = f"made.{_CLAIMS}.up"


def client(url, timeout=60, own_transport=False):
    """With a token and a platform URL, the SDK signs in nowhere."""
    sdk, httpx = importlib.import_module("ibm_watsonx_ai"), importlib.import_module("httpx")
    secure = url.replace("http:", "https:")
    transports = {
        "httpx_client": httpx.Client(verify=_tls(), timeout=timeout),
        "async_httpx_client": httpx.AsyncClient(verify=_tls(), timeout=timeout),
    }
    credentials = sdk.Credentials(url=secure, platform_url=secure, token=TOKEN)
    made = sdk.APIClient(credentials, **({} if own_transport else transports))
    # The SDK checks for HTTPS as it starts, and the loopback server speaks plain HTTP.
    made.credentials.url = made._href_definitions.url = url
    made.default_project_id = "project-1"
    return made


def inference(url, model=MODEL, retries=0, deployment=False, params=None, **options):
    return importlib.import_module("ibm_watsonx_ai.foundation_models").ModelInference(
        **{"deployment_id" if deployment else "model_id": model},
        api_client=client(url, **options),
        params=params,
        validate=False,
        max_retries=retries,
        delay_time=0.01,
    )


def chat(is_async, url, **options):
    model = inference(url, **options)
    return (model.achat_stream if is_async else model.chat_stream)(MESSAGES, {"max_tokens": 50})


def generate(is_async, url, **options):
    model = inference(url, params={"max_new_tokens": 50}, **options)
    return (model.agenerate_stream if is_async else model.generate_text_stream)(PROMPT)


_TEXT_LACKS = {"reasoning", "tools", "cached_tokens", "optional_usage", "uncounted_chunks"}

DRIVERS = [
    Driver(
        f"watsonx-{call.__name__}",
        "ibm_watsonx_ai",
        "WatsonxInstrumentor",
        wire,
        partial(call, is_async),
        is_async,
        "ibm.watsonx.ai",
        operation,
        {"eager", *lacks},
    )
    for call, wire, operation, lacks in (
        (chat, WatsonxChatWire, "chat", ()),
        (generate, WatsonxGenerationWire, "text_completion", _TEXT_LACKS),
    )
    for is_async in (False, True)
]
