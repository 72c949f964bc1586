"""Which dialect a socket speaks, where no SDK says so."""

import re

from firsttoken.dialects.conversations import Conversation, parse_message
from firsttoken.dialects.fields import Fields, text
from firsttoken.dialects.gemini_live import GeminiLiveConversation
from firsttoken.dialects.openai_live import LiveConversation
from firsttoken.dialects.openai_realtime import RealtimeConversation
from firsttoken.dialects.openai_responses_socket import ResponsesConversation

#: The first that fits counts.
DIALECTS = (ResponsesConversation, LiveConversation, RealtimeConversation, GeminiLiveConversation)
MOST_MESSAGES_TO_LOOK_AT = 32
# A gateway may send keep-alives for long before the first request. But other services have paths
# such as `/realtime` too, so the path alone is not enough.
MOST_MESSAGES_ON_KNOWN_PATH = 1024

_WORDS = dict.fromkeys(word for each in DIALECTS for word in each.telling_words)
_TELLING_WORDS = re.compile(f'"(?:{"|".join(map(re.escape, _WORDS))})')
_TELLING_BYTES = re.compile(_TELLING_WORDS.pattern.encode())


class Look:
    """A look at the first messages of one socket, in both directions."""

    def __init__(self, path: str) -> None:
        self._of_path = next((d for d in DIALECTS if re.search(f"(?:{d.path})/?$", path)), None)
        self.messages_left = (
            MOST_MESSAGES_ON_KNOWN_PATH if self._of_path else MOST_MESSAGES_TO_LOOK_AT
        )

    def dialect_of(self, data: object) -> tuple[type[Conversation], Fields] | None:
        """Gives the parsed message too. One that has no telling word is not parsed."""
        self.messages_left -= 1
        if not _may_tell(data):
            return None
        message, of_path = parse_message(data), self._of_path
        if of_path and text(message.get("type")).startswith(of_path.telling_words):
            return of_path, message
        return next(((each, message) for each in DIALECTS if each.opens_with(message)), None)


def _may_tell(data: object) -> object:
    if isinstance(data, str):
        return _TELLING_WORDS.search(data)
    return isinstance(data, (bytes, bytearray)) and _TELLING_BYTES.search(data)
