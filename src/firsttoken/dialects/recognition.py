"""Which dialect a request or an event is in, where no SDK says so."""

import json
import re

from firsttoken.dialects import cohere, ollama
from firsttoken.dialects.anthropic_messages import MESSAGES
from firsttoken.dialects.chat_variants import GROQ_CHAT
from firsttoken.dialects.dialect import Dialect
from firsttoken.dialects.fields import Fields
from firsttoken.dialects.gemini import GEMINI
from firsttoken.dialects.openai_chat import COMPLETIONS
from firsttoken.dialects.openai_responses import RESPONSES
from firsttoken.dialects.requests import provider_of_host, server_of
from firsttoken.facts import Request

#: The first that fits counts. Groq's chat is OpenAI's, with a reader that knows some more fields.
DIALECTS = (
    *(GROQ_CHAT, COMPLETIONS, RESPONSES, MESSAGES),
    *(cohere.CHAT_V2, cohere.CHAT_V1, cohere.GENERATE, GEMINI, ollama.CHAT, ollama.GENERATE),
)

_PATHS = tuple(path for each in DIALECTS for path in each.paths)
_PATHS_THAT_STREAM = tuple(p for each in DIALECTS if each.streams_by_default for p in each.paths)
# An event of JSON-RPC tells that the stream is no model's.
_WORDS = dict.fromkeys([*(word for each in DIALECTS for word in each.telling_words), "jsonrpc"])
#: An event whose bytes have none of these tells nothing, and need not be parsed.
TELLING_WORDS = re.compile(f'"(?:{"|".join(map(re.escape, _WORDS))})'.encode())
# Inside a JSON string, the quotes would be escaped. An inner object may have such a field too.
_STREAM_FLAG = re.compile(rb'"stream"\s*:\s*(true|false)')
_STREAM_FLAG_IN_TEXT = re.compile(_STREAM_FLAG.pattern.decode())
_MODEL_IN_PATH = re.compile(r"/models/([^/:]+):stream\w+$")
# Parsing a longer request would hold the program up for more than a moment.
_MOST_REQUEST_BYTES = 32 * 2**20


def dialect_asked_for(url: str, body: object) -> Dialect | None:
    """The dialect of a POST that may ask for a stream. Every POST passes this, unparsed."""
    path = url.partition("?")[0]
    if not path.endswith(_PATHS) or not isinstance(body, (dict, bytes, bytearray, str)):
        return None
    flag = stream_flag(body)
    if not flag and not path.endswith(_PATHS_THAT_STREAM):
        return None  # The usual call that does not stream
    dialect = next(each for each in DIALECTS if path.endswith(each.paths))
    return dialect if dialect.is_stream_asked_by(flag) else None


def stream_flag(body: object) -> object:
    """What a request's `stream` field seems to be, without parsing the body."""
    if isinstance(body, (bytes, bytearray)):
        return b"true" in flags if (flags := _STREAM_FLAG.findall(body)) else None
    if isinstance(body, str):
        return "true" in flags if (flags := _STREAM_FLAG_IN_TEXT.findall(body)) else None
    return body.get("stream") if isinstance(body, dict) else None


def dialect_of_event(event: Fields) -> Dialect | None:
    for dialect in DIALECTS:
        if dialect.opens_with(event):
            return dialect
    return None


def parse_body(body: object) -> Fields:
    """The fields of a request's body, if that is JSON in memory."""
    if isinstance(body, (bytes, bytearray, str)) and len(body) <= _MOST_REQUEST_BYTES:
        try:
            body = json.loads(body)
        except (ValueError, RecursionError):
            return {}
    return body if isinstance(body, dict) else {}


def read_wire_request(dialect: Dialect, url: str, body: Fields) -> Request:
    if in_path := _MODEL_IN_PATH.search(url.partition("?")[0]):
        body = {**body, "model": in_path[1]}
    request = dialect.read_request(dialect.operation, dialect.provider, body)
    request.host, request.port = server_of(url)
    request.provider = provider_of_host(request.host) or dialect.provider
    return request
