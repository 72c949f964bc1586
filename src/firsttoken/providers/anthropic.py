"""Anthropic's SDK: messages and beta messages, direct or through a cloud."""

from collections.abc import Iterable

from firsttoken.dialects.anthropic_messages import MESSAGES
from firsttoken.patching.hooks import Hook
from firsttoken.providers.session import Session
from firsttoken.starts.stainless import joining_wrapper, stainless_hooks

_CLOUD_CLIENTS = (
    ("Bedrock", "aws.bedrock"),
    ("Vertex", "gcp.vertex_ai"),
    ("Foundry", "azure.ai.inference"),
)


def hooks(session: Session) -> Iterable[Hook]:
    yield from stainless_hooks("anthropic", session.start_call, (MESSAGES,), _CLOUD_CLIENTS)
    # Threads and tool runners resume an answer themselves, above the client's middleware.
    joining = joining_wrapper("anthropic.lib.threads._auto_resume")
    turns = "anthropic.lib.middleware._resumed_turn"
    yield Hook(turns, "ResumedTurn.respond", joining, optional=True)
