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
MOST_LEARNED_ADDRESSES = 256

#: A host and a port.
Server = tuple[str | None, int | None]


def dialect_asked_for(url: str, body: object) -> str | None:
    """The name of the dialect, if the body may ask for a stream. It is not parsed here."""
    path = url.partition("?")[0]
    if not path.endswith(_ENDS) or not isinstance(body, (dict, bytes, bytearray, str)):
        return None
    flag = _stream_flag(body)
    if not flag and path.endswith(("/completions", "/responses", "/messages")):
        return None  # The usual call that does not stream
    for end, name in _DIALECT_OF_PATH.items():
        if path.endswith(end):
            return name if asks_for_stream(name, flag) else None
    return None


def _stream_flag(body: object) -> object:
    if isinstance(body, (bytes, bytearray)):
        return b"true" in flags if (flags := _STREAM_FLAG.findall(body)) else None
    if isinstance(body, str):
        return "true" in flags if (flags := _STREAM_FLAG_IN_TEXT.findall(body)) else None
    return body.get("stream") if isinstance(body, dict) else None


def asks_for_stream(dialect: str, flag: object) -> bool:
    """Gemini's path says it, and Ollama streams unless it is told not to."""
    return flag is True or (flag is None and dialect.startswith(("gemini", "ollama")))


class LearnedAddresses:
    """Where a request for a stream has got a model's stream, although the path is not known.

    Later requests there are followed from the start, as on a known path. A path such as `/ask`
    says nothing about another server, so each server is learned for itself.
    """

    def __init__(self) -> None:
        #: The name of the dialect, by path and then by server.
        self.by_path: dict[str, dict[Server, str]] = {}

    def add(self, url: str, server: Server, dialect: str) -> None:
        if sum(map(len, self.by_path.copy().values())) >= MOST_LEARNED_ADDRESSES:
            self.by_path = {}  # Paths can hold ids. Those in steady use are soon learned again.
        self.by_path.setdefault(url.partition("?")[0], {})[server] = dialect

    def asked_for_stream(self, url: str, body: object) -> dict[Server, str] | None:
        """The servers that have this path, if the body may ask for a stream."""
        servers = self.by_path.get(url.partition("?")[0])
        return servers if servers and _stream_flag(body) is True else None
