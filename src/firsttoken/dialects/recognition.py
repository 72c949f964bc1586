"""The dialects as they are on the wire, with no SDK in between, and which one an event is in."""

import functools
import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from firsttoken.dialects.anthropic_messages import read_messages_event
from firsttoken.dialects.cohere import read_cohere_request, read_v1_event, read_v2_event
from firsttoken.dialects.fields import Fields, fields, is_text, items, text
from firsttoken.dialects.gemini import GeminiReply, read_gemini_chunk, read_gemini_request
from firsttoken.dialects.groq import read_groq_chunk
from firsttoken.dialects.ollama import read_ollama_chunk, read_ollama_request
from firsttoken.dialects.openai_chat import read_any_chunk
from firsttoken.dialects.openai_responses import read_responses_event
from firsttoken.dialects.requests import count_prompts, provider_of_host, read_request, server_of
from firsttoken.facts import Reply, Request
from firsttoken.timing.output import ChunkOutput, Reader

# Parsing a longer request would hold the program up for more than a moment.
_MOST_REQUEST_BYTES = 32 * 2**20
_MODEL_IN_PATH = re.compile(r"/models/([^/:]+):stream\w+$")
_CAPITAL = re.compile("[A-Z]")
#: Each event that `dialect_of_event` knows has one of these in its bytes, and so has JSON-RPC's.
#: Any other event need not be parsed.
TELLING_WORDS = re.compile(
    rb'"(?:choices|chat\.completion|response\.|message[-_]start|is_finished|candidates'
    rb"|usageMetadata|promptFeedback|prompt_filter_results|done|jsonrpc)"
)


class Dialect(NamedTuple):
    operation: str
    #: The provider to name unless the host tells another.
    provider: str
    read: Reader
    new_reply: Callable[[int], Reply] = Reply


@functools.lru_cache(maxsize=256)
def _snake_case(name: str) -> str:
    return _CAPITAL.sub(lambda capital: f"_{capital[0].lower()}", name)


def _as_googles_sdk_names_it(value: Any) -> Any:
    if type(value) is list:
        return [_as_googles_sdk_names_it(each) for each in value]
    if type(value) is not dict:
        return value
    return {
        # A tool's arguments are the model's own words.
        _snake_case(name): each if name == "args" else _as_googles_sdk_names_it(each)
        for name, each in value.items()
    }


def _read_gemini(event: Any, reply: Reply) -> ChunkOutput:
    if error := fields(event).get("error"):
        reply.fail(fields(error).get("status"), fields(error).get("code"))
    return read_gemini_chunk(_as_googles_sdk_names_it(event), reply)


def _read_ollama(event: Any, reply: Reply) -> ChunkOutput:
    if fields(event).get("error"):
        reply.fail()
    return read_ollama_chunk(event, reply)


DIALECTS = {
    # Groq's reader is OpenAI's, and knows some more fields.
    "chat": Dialect("chat", "openai", read_groq_chunk),
    "completions": Dialect("text_completion", "openai", read_any_chunk),
    "responses": Dialect("chat", "openai", read_responses_event),
    "messages": Dialect("chat", "anthropic", read_messages_event),
    "gemini": Dialect("generate_content", "gcp.gemini", _read_gemini, GeminiReply),
    "ollama-chat": Dialect("chat", "ollama", _read_ollama),
    "ollama-generate": Dialect("text_completion", "ollama", _read_ollama),
    "cohere-v2": Dialect("chat", "cohere", read_v2_event),
    "cohere-chat": Dialect("chat", "cohere", read_v1_event),
    "cohere-generate": Dialect("text_completion", "cohere", read_v1_event),
}


def dialect_of_event(event: Fields) -> Dialect | None:
    """Judges by an event with which a stream can open. Other streams have a `type` too."""
    return DIALECTS.get(_name_of_dialect(event))


def _name_of_dialect(event: Fields) -> str:
    kind = text(event.get("type"))
    if choices := items(event.get("choices")):
        first = fields(choices[0])
        if isinstance(first.get("delta"), dict) and event.get("object") != "text_completion":
            return "chat"
        if is_text(first.get("text")) and ("index" in first or "finish_reason" in first):
            return "completions"
    if event.get("object") == "chat.completion.chunk" or "prompt_filter_results" in event:
        return "chat" if choices or event.get("object") else ""  # Azure opens both APIs alike.
    if kind.startswith("response.") and event.keys() & {"response", "output_index", "item_id"}:
        return "responses"
    if kind == "message_start" and "content" in fields(event.get("message")):
        return "messages"
    if kind == "message-start" and "delta" in event:
        return "cohere-v2"
    if "is_finished" in event and event.get("event_type") in ("stream-start", "text-generation"):
        return "cohere-chat" if "generation_id" in event else "cohere-generate"
    candidate = fields(next(iter(items(event.get("candidates"))), None))
    if "parts" in fields(candidate.get("content")) or "finishReason" in candidate:
        return "gemini"
    if event.keys() & {"usageMetadata", "promptFeedback"}:
        return "gemini"
    if isinstance(event.get("done"), bool) and "model" in event:
        if isinstance(event.get("message"), dict):
            return "ollama-chat"
        return "ollama-generate" if is_text(event.get("response")) else ""
    return ""


def parse_body(body: object) -> Fields:
    """The fields of a request's body, if that is JSON in memory."""
    if isinstance(body, (bytes, bytearray, str)) and len(body) <= _MOST_REQUEST_BYTES:
        try:
            body = json.loads(body)
        except (ValueError, RecursionError):
            return {}
    return body if isinstance(body, dict) else {}


def read_wire_request(dialect: Dialect, url: str, body: Fields) -> Request:
    in_path = _MODEL_IN_PATH.search(url.partition("?")[0])
    model = in_path[1] if in_path else body.get("model")
    if dialect.read is _read_gemini:
        config = body.get("generationConfig") or body.get("generation_config")
        request = read_gemini_request(dialect.provider, model, config, body)
    elif dialect.provider == "ollama":
        request = read_ollama_request(dialect.operation, body, None)
    elif dialect.provider == "cohere":
        request = read_cohere_request(dialect.operation, body)
    else:
        request = read_request(dialect.operation, dialect.provider, {**body, "model": model})
    if dialect.read is read_any_chunk:
        request.choices *= count_prompts(body)
    request.host, request.port = server_of(url)
    request.provider = provider_of_host(request.host) or dialect.provider
    return request
