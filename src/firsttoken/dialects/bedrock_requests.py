"""Reads a request to Bedrock, whose settings each model family spells and nests in its own way."""

import json
from typing import Any

from firsttoken.dialects.fields import Fields, fields
from firsttoken.dialects.requests import read_request
from firsttoken.facts import Request

_GROUPS = ("additionalModelRequestFields", "textGenerationConfig", "inferenceConfig")
_COMMON_NAME = {
    "maxTokens": "max_tokens",
    "maxTokenCount": "max_tokens",
    "max_gen_len": "max_tokens",
    "max_new_tokens": "max_tokens",
    "max_tokens_to_sample": "max_tokens",
    "topP": "top_p",
    "p": "top_p",
    "topK": "top_k",
    "k": "top_k",
    "num_generations": "n",
}


def read_converse_request(parameters: Fields, url: str) -> Request:
    return _read("chat", parameters.get("modelId"), parameters, url)


def read_invoke_request(parameters: Fields, url: str) -> Request:
    body = _parsed(parameters.get("body"))
    operation = "text_completion" if "prompt" in body or "inputText" in body else "chat"
    return _read(operation, parameters.get("modelId"), body, url)


def _read(operation: str, model: Any, body: Fields, url: str) -> Request:
    settings = {_COMMON_NAME.get(name, name): value for name, value in _flattened(body).items()}
    return read_request(operation, "aws.bedrock", {**settings, "model": model}, url)


def _flattened(body: Fields) -> Fields:
    flat = dict(body)
    for group in _GROUPS:
        if nested := fields(body.get(group)):
            flat.update(_flattened(nested))
    return flat


def _parsed(body: Any) -> Fields:
    """A body that is a file stays unread, and one that is not JSON is the service's to refuse."""
    try:
        return fields(json.loads(body))
    except (TypeError, ValueError):
        return {}
