"""Langfuse's wrapper of OpenAI's SDK, tested at 5.3. It does not make its generation current."""

from collections.abc import Iterator
from types import FrameType

from firsttoken.peers.tool import Tool
from firsttoken.stack import variable


def _held_by(frame: FrameType) -> Iterator[object]:
    yield getattr(variable(frame, "generation"), "_otel_span", None)


TOOL = Tool(wrappers=("langfuse.openai",), held_by=_held_by)
