"""LiveKit Agents, tested at 1.8.

Its span for an LLM's call is the parent of the current one. For a realtime model's response, an
agent's session starts one in another task, once the server has begun that response.
"""

import weakref
from typing import Any

from opentelemetry.trace import Span

from firsttoken.peers.tool import (
    DURATION,
    FIRST_CHUNK,
    TOTALS,
    USAGE,
    FindByResponse,
    Recorder,
    Tool,
)
from firsttoken.stack import callers, module_of, variable

_LLM = "livekit.agents.llm.llm"
_SESSION = "livekit.agents.voice.agent_activity"
_REALTIME, _PLUGINS = "livekit.agents.llm._realtime.", "livekit.plugins."
_MOST_ADAPTERS = 4


def _running_stream() -> Any:
    """Each `LLMStream` makes its request in a task of its own."""
    for frame in callers():
        if frame.f_code.co_name == "_main_task" and module_of(frame) == _LLM:
            return variable(frame, "self")
    return None


def _running_realtime_session() -> Any:
    for frame in callers():
        module = module_of(frame)
        if module.startswith(_REALTIME) or (module.startswith(_PLUGINS) and ".realtime" in module):
            return variable(frame, "self")
    return None


def _spans() -> list[Span]:
    span = getattr(_running_stream(), "_llm_request_span", None)
    return [span] if isinstance(span, Span) else []


def _session_of(model: Any, adapters: int = _MOST_ADAPTERS) -> Any:
    """Only an agent's session records the metrics. An adapter passes a model's on to it."""
    for listener in tuple(getattr(model, "_events", {}).get("metrics_collected", ())):
        owner = getattr(listener, "__self__", None)
        if type(owner).__module__ == _SESSION:
            return owner
        if adapters and (session := _session_of(owner, adapters - 1)) is not None:
            return session
    return None


def _late_span_finder() -> FindByResponse | None:
    if (session := _session_of(_running_realtime_session())) is None:
        return None
    held = weakref.ref(session)  # It leads to the socket.
    return lambda response_id: (getattr(held(), "_realtime_spans", None) or {}).get(response_id)


_FOR_LLMS = Recorder(
    "livekit.agents",
    read_to_end=TOTALS | FIRST_CHUNK,
    left_after_output=DURATION | FIRST_CHUNK,
    takes_part=lambda _: _session_of(getattr(_running_stream(), "_llm", None)) is not None,
    meters=("livekit-agents",),
)
# The server ends an interrupted response with its usage, as it does any other.
_FOR_REALTIME = Recorder(
    "livekit.agents",
    always=USAGE,
    read_to_end=DURATION | FIRST_CHUNK,
    left_early=DURATION | FIRST_CHUNK,
    takes_part=lambda _: _session_of(_running_realtime_session()) is not None,
    meters=("livekit-agents",),
)
TOOL = Tool(
    modules=(_LLM,),
    find_spans=_spans,
    find_late_span=_late_span_finder,
    recorders={"": (_FOR_LLMS, _FOR_REALTIME)},
)
