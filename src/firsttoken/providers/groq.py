"""Groq's SDK: chat completions."""

from collections.abc import Iterable

from firsttoken.dialects.endpoints import CHAT
from firsttoken.dialects.groq import read_groq_chunk
from firsttoken.patching.hooks import Hook
from firsttoken.providers.session import Session
from firsttoken.starts.stainless import stainless_hooks


def hooks(session: Session) -> Iterable[Hook]:
    return stainless_hooks("groq", session.start_call, (CHAT._replace(read=read_groq_chunk),))
