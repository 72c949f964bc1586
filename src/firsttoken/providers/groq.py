"""Groq's SDK: chat completions, and speech."""

import dataclasses
from collections.abc import Iterable

from firsttoken.dialects.endpoints import CHAT
from firsttoken.dialects.groq import read_groq_chunk
from firsttoken.patching.hooks import Hook
from firsttoken.providers.session import Session
from firsttoken.starts.speech import speech_hooks
from firsttoken.starts.stainless import stainless_hooks

_CHAT = dataclasses.replace(CHAT, read=read_groq_chunk)


def hooks(session: Session) -> Iterable[Hook]:
    yield from speech_hooks("groq", session.start_call)
    yield from stainless_hooks("groq", session.start_call, (_CHAT,))
