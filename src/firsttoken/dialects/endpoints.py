"""Which HTTP request speaks which dialect."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass

from firsttoken.dialects.anthropic_messages import read_messages_event
from firsttoken.dialects.openai_chat import read_any_chunk, read_chat_chunk
from firsttoken.dialects.openai_responses import read_responses_event
from firsttoken.timing.output import Reader


@dataclass(frozen=True, slots=True)
class Endpoint:
    method: str
    #: A pattern for the end of the path. A base URL or a cloud can put anything before it.
    path: str
    operation: str
    read: Reader
    #: Its streams end with `data: [DONE]`.
    ends_with_done: bool = False
    #: Its streams continue a response that began earlier.
    resumes: bool = False


CHAT = Endpoint("post", "/chat/completions", "chat", read_chat_chunk, ends_with_done=True)
COMPLETIONS = Endpoint("post", "/completions", "text_completion", read_any_chunk, True)
RESPONSES = Endpoint("post", "/responses", "chat", read_responses_event)
RESUMED_RESPONSE = Endpoint("get", "/responses/[^/]*", "chat", read_responses_event, resumes=True)
MESSAGES = Endpoint("post", "/v1/messages", "chat", read_messages_event)


def finder(*endpoints: Endpoint) -> Callable[[str, str], Endpoint | None]:
    """A function that gives the first of these endpoints to fit a method and a URL's path."""

    @functools.lru_cache(maxsize=64)
    def find(method: str, path: str) -> Endpoint | None:
        fitting = (e for e in endpoints if e.method == method and re.search(f"{e.path}$", path))
        return next(fitting, None)

    return find


_PLAIN_OPERATIONS = {
    "/chat/completions": "chat",
    "/completions": "text_completion",
    "/responses": "chat",
    "/responses/compact": "chat",
    "/v1/messages": "chat",
    "/embeddings": "embeddings",
    "/moderations": "moderation",
    "/rerank": "rerank",
    "/images/generations": "generate_content",
    "/images/edits": "generate_content",
    "/audio/speech": "generate_content",
    "/audio/transcriptions": "generate_content",
    "/audio/translations": "generate_content",
}


def plain_operation(path: str) -> str | None:
    """The operation of a post that does not stream; None if it asks no model."""
    return next((name for end, name in _PLAIN_OPERATIONS.items() if path.endswith(end)), None)
