"""Tells from a request alone whether it asks a model for a stream. Every POST passes this."""

import re

# The end of a path, and the name of its dialect. The first that fits counts.
_DIALECT_OF_PATH = {
    "/chat/completions": "chat",
    "/completions": "completions",
    "/responses": "responses",
    "/v1/messages": "messages",
    ":streamRawPredict": "messages",
    ":streamGenerateContent": "gemini",
    "/api/chat": "ollama-chat",
    "/api/generate": "ollama-generate",
    "/v2/chat": "cohere-v2",
    "/v1/chat": "cohere-chat",
    "/v1/generate": "cohere-generate",
}
_ENDS = tuple(_DIALECT_OF_PATH)
# Inside a JSON string, the quotes would be escaped. An inner object may have such a field too.
_STREAM_FLAG = re.compile(rb'"stream"\s*:\s*(true|false)')
_STREAM_FLAG_IN_TEXT = re.compile(_STREAM_FLAG.pattern.decode())


def dialect_asked_for(url: str, body: object) -> str | None:
    """The name of the dialect, if the body may ask for a stream. It is not parsed here."""
    path = url.partition("?")[0]
    if not path.endswith(_ENDS):
        return None
    if isinstance(body, dict):
        flag = body.get("stream")
    elif isinstance(body, (bytes, bytearray)):
        flag = b"true" in flags if (flags := _STREAM_FLAG.findall(body)) else None
    elif isinstance(body, str):
        flag = "true" in flags if (flags := _STREAM_FLAG_IN_TEXT.findall(body)) else None
    else:
        return None
    if not flag and path.endswith(("/completions", "/responses", "/messages")):
        return None  # The usual call that does not stream
    for end, name in _DIALECT_OF_PATH.items():
        if path.endswith(end):
            return name if asks_for_stream(name, flag) else None
    return None


def asks_for_stream(dialect: str, flag: object) -> bool:
    """Gemini's path says it, and Ollama streams unless it is told not to."""
    return flag is True or (flag is None and dialect.startswith(("gemini", "ollama")))
