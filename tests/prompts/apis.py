"""Sends a `Prompt` to each API through its real SDK, LiteLLM or plain HTTP."""

import importlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pytest

from tests.contract.drivers import google_genai, litellm, ollama
from tests.support import bedrock, sdks
from tests.support.gemini_wire import GeminiWire
from tests.support.must_run import why_not
from tests.support.ollama_wire import OllamaChatWire
from tests.support.wires import ChatWire, MessagesWire, ResponsesWire

_SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}


def _turns(prompt, assistant="assistant"):
    return zip(itertools.cycle(("user", assistant)), prompt.messages)


def _with_tools(body, tools):
    return {**body, "tools": tools} if tools else body


def _functions(prompt, schema_key="parameters"):
    return [{"name": name, "description": text, schema_key: _SCHEMA} for name, text in prompt.tools]


def chat_body(prompt):
    turns = [("system", prompt.system), *_turns(prompt)]
    body = {"messages": [{"role": role, "content": text} for role, text in turns]}
    return _with_tools(body, [{"type": "function", "function": f} for f in _functions(prompt)])


def responses_body(prompt):
    said = [{"type": "message", "role": role, "content": text} for role, text in _turns(prompt)]
    tools = [{"type": "function", **function} for function in _functions(prompt)]
    return _with_tools({"instructions": prompt.system, "input": said}, tools)


def messages_body(prompt):
    """As Anthropic advises, the cache's marker moves along to the last message."""
    said = [{"role": role, "content": text} for role, text in _turns(prompt)]
    marked = {"type": "text", "cache_control": {"type": "ephemeral"}}
    said[-1]["content"] = [{**marked, "text": prompt.messages[-1]}]
    body = {"system": [{**marked, "text": prompt.system}], "messages": said, "max_tokens": 50}
    return _with_tools(body, _functions(prompt, "input_schema"))


def converse_body(prompt):
    said = [{"role": role, "content": [{"text": text}]} for role, text in _turns(prompt)]
    marker = {"cachePoint": {"type": "default"}}
    said[-1]["content"].append(marker)
    body = {"system": [{"text": prompt.system}, marker], "messages": said}
    specs = [
        {"toolSpec": {"name": name, "description": text, "inputSchema": {"json": _SCHEMA}}}
        for name, text in prompt.tools
    ]
    return {**body, "toolConfig": {"tools": specs}} if specs else body


def gemini_body(prompt):
    said = [{"role": role, "parts": [{"text": text}]} for role, text in _turns(prompt, "model")]
    body = {"systemInstruction": {"parts": [{"text": prompt.system}]}, "contents": said}
    return _with_tools(body, prompt.tools and [{"functionDeclarations": _functions(prompt)}])


def _openai_chat(url):
    return partial(sdks.openai_client(url).chat.completions.create, stream=True)


def _openai_responses(url):
    return partial(sdks.openai_client(url).responses.create, stream=True)


def _anthropic(url):
    return partial(sdks.anthropic_client(url).messages.create, stream=True)


def _converse(url):
    client = bedrock.client(url)
    return lambda model, **body: client.converse_stream(modelId=model, **body)["stream"]


def _ollama(url):
    return partial(ollama.client(url).chat, stream=True)


def _gemini(url):
    """With the SDK's own objects in place of dictionaries."""
    models, types = google_genai.client(url).models, importlib.import_module("google.genai.types")
    return lambda model, contents, **config: models.generate_content_stream(
        model=model,
        contents=[types.Content(**content) for content in contents],
        config=types.GenerateContentConfig(**config),
    )


def _litellm(url):
    completion = importlib.import_module("litellm").completion
    return lambda model, **body: completion(
        **litellm.deployment("openai", url, model), **body, **litellm.USAGE, stream=True
    )


def _plain_http(path, url):
    session = importlib.import_module("requests").Session()

    def post(model, **body):
        named = {} if "{model}" in path else {"model": model, "stream": True}
        address = url + path.format(model=model)
        return session.post(address, json={**named, **body}, stream=True, timeout=20).iter_lines()

    return post


@dataclass
class Api:
    name: str
    sdk: str
    instrumentor: str
    wire: type
    body: Callable
    #: Takes a server's URL, and gives a function that starts a stream.
    connect: Callable

    def index_of(self, part, index):
        return index + (part == "message" and self.body is chat_body)

    def sender(self, url):
        if reason := why_not(self.sdk):
            pytest.skip(reason)
        start = self.connect(url)
        return lambda model, prompt, **more: list(start(model=model, **self.body(prompt), **more))


OPENAI = Api("openai-chat", "openai", "OpenAIInstrumentor", ChatWire, chat_body, _openai_chat)
_THROUGH_SDKS = [
    ("responses", "openai", "OpenAI", ResponsesWire, responses_body, _openai_responses),
    ("anthropic", "anthropic", "Anthropic", MessagesWire, messages_body, _anthropic),
    ("converse", "boto3", "Bedrock", bedrock.ConverseWire, converse_body, _converse),
    ("gemini", "google.genai", "GoogleGenAI", GeminiWire, gemini_body, _gemini),
    ("ollama", "ollama", "Ollama", OllamaChatWire, chat_body, _ollama),
    ("litellm", "litellm", "LiteLLM", ChatWire, chat_body, _litellm),
]
_OVER_PLAIN_HTTP = [
    ("chat", ChatWire, chat_body, "/v1/chat/completions"),
    ("responses", ResponsesWire, responses_body, "/v1/responses"),
    ("messages", MessagesWire, messages_body, "/v1/messages"),
    ("gemini", GeminiWire, gemini_body, "/v1beta/models/{model}:streamGenerateContent?alt=sse"),
    ("ollama", OllamaChatWire, chat_body, "/api/chat"),
]
APIS = {
    api.name: api
    for api in (
        OPENAI,
        *(Api(name, sdk, f"{ours}Instrumentor", *rest) for name, sdk, ours, *rest in _THROUGH_SDKS),
        *(
            Api(
                f"http-{name}",
                "requests",
                "RequestsInstrumentor",
                wire,
                body,
                partial(_plain_http, path),
            )
            for name, wire, body, path in _OVER_PLAIN_HTTP
        ),
    )
}


def figures(attributes):
    prefix = "firsttoken.prompt."
    return {k.removeprefix(prefix): v for k, v in attributes.items() if k.startswith(prefix)}
