"""OpenAI's SDK, to any compatible server: its streams over HTTP, and its WebSockets."""

from collections.abc import Iterator

from firsttoken.dialects.openai_chat import CHAT, COMPLETIONS
from firsttoken.dialects.openai_live import LiveConversation
from firsttoken.dialects.openai_media import IMAGES, TRANSCRIPTIONS
from firsttoken.dialects.openai_realtime import RealtimeConversation
from firsttoken.dialects.openai_responses import RESPONSES
from firsttoken.dialects.openai_responses_socket import ResponsesConversation
from firsttoken.patching.hooks import Hook
from firsttoken.providers.session import Session
from firsttoken.starts.sockets import connection_init
from firsttoken.starts.stainless import speech_hooks, stainless_hooks

_DIALECTS = (CHAT, COMPLETIONS, RESPONSES, TRANSCRIPTIONS, IMAGES)
_CLOUD_CLIENTS = (("Azure", "azure.ai.openai"), ("Bedrock", "aws.bedrock"))
_CONNECTIONS = (
    ("responses.responses", "ResponsesConnection", ResponsesConversation),
    ("beta.responses.responses", "ResponsesConnection", ResponsesConversation),
    ("realtime.realtime", "RealtimeConnection", RealtimeConversation),
    ("beta.realtime.realtime", "RealtimeConnection", RealtimeConversation),
    ("live.live", "LiveConnection", LiveConversation),
    ("live.forks", "ForksConnection", LiveConversation),
    ("live.sideband", "SidebandConnection", LiveConversation),
)
_TRANSPORTS = {
    ResponsesConversation: "Responses over a WebSocket",
    RealtimeConversation: "Realtime",
    LiveConversation: "Live",
}


def hooks(session: Session) -> Iterator[Hook]:
    yield from stainless_hooks("openai", session.start_call, _DIALECTS, _CLOUD_CLIENTS)
    yield from speech_hooks("openai", session.start_call, _CLOUD_CLIENTS)
    for module, name, dialect in _CONNECTIONS:
        init = connection_init(dialect, session.start_call_until_ended, "openai")
        for form in ("", "Async"):
            where = f"openai.resources.{module}", f"{form}{name}.__init__"
            yield Hook(*where, init, optional=True, transport=_TRANSPORTS[dialect])
