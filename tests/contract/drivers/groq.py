from functools import partial

from tests.contract.driver import API_KEY, MESSAGES, Driver
from tests.support.chat_variants import GroqWire
from tests.support.script import MODEL
from tests.support.sdks import _client


def client(url, is_async=False, **options):
    return _client("groq", "Groq", is_async, base_url=url, api_key=API_KEY, **options)


def chat(is_async, url, model=MODEL, **options):
    completions = client(url, is_async, **options).chat.completions
    return completions.create(model=model, messages=MESSAGES, stream=True, max_tokens=50)


DRIVERS = [
    Driver("groq", "groq", "GroqInstrumentor", GroqWire, partial(chat, is_async), is_async, "groq")
    for is_async in (False, True)
]
