"""Groq's SDK: chat completions, and speech."""

from collections.abc import Iterable

from firsttoken.dialects.chat_variants import GROQ_CHAT
from firsttoken.patching.hooks import Hook
from firsttoken.providers.session import Session
from firsttoken.starts.stainless import speech_hooks, stainless_hooks


def hooks(session: Session) -> Iterable[Hook]:
    yield from speech_hooks("groq", session.start_call)
    yield from stainless_hooks("groq", session.start_call, (GROQ_CHAT,))
