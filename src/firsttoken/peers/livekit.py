"""LiveKit Agents, tested at 1.8. Its span for a model call is the parent of the current one."""

from typing import Any

from opentelemetry.trace import Span

from firsttoken.peers.tool import DURATION, FIRST_CHUNK, TOTALS, Recorder, Tool
from firsttoken.stack import callers, module_of, variable

_LLM = "livekit.agents.llm.llm"
_SESSION = "livekit.agents.voice.agent_activity"
_MOST_ADAPTERS = 4


def _running_stream() -> Any:
    """Each `LLMStream` makes its request in a task of its own."""
    for frame in callers():
        if frame.f_code.co_name == "_main_task" and module_of(frame) == _LLM:
            return variable(frame, "self")
    return None


def _running_realtime_session() -> Any:
    for frame in callers():
        if (module := module_of(frame)).startswith("livekit.plugins.") and ".realtime" in module:
            return variable(frame, "self")
    return None


def _spans() -> list[Span]:
    span = getattr(_running_stream(), "_llm_request_span", None)
    return [span] if isinstance(span, Span) else []


def _reports_to_session(model: Any, adapters: int = _MOST_ADAPTERS) -> bool:
    """Only an agent's session records the metrics. An adapter passes a model's on to it."""
    for listener in tuple(getattr(model, "_events", {}).get("metrics_collected", ())):
        owner = getattr(listener, "__self__", None)
        if type(owner).__module__ == _SESSION:
            return True
        if adapters and _reports_to_session(owner, adapters - 1):
            return True
    return False


def _is_measuring(_: str) -> bool:
    stream = _running_stream()
    return _reports_to_session(getattr(stream, "_llm", None) or _running_realtime_session())


_RECORDER = Recorder(
    "livekit.agents",
    read_to_end=TOTALS | FIRST_CHUNK,
    left_after_output=DURATION | FIRST_CHUNK,
    takes_part=_is_measuring,
    meters=("livekit-agents",),
)
TOOL = Tool(modules=(_LLM,), find_spans=_spans, recorders={"": (_RECORDER,)})
