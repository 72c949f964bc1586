"""A tool call that arrives in one piece, with its arguments parsed."""

import json
from typing import Any

from firsttoken import semconv
from firsttoken.dialects.fields import text
from firsttoken.facts import Reply
from firsttoken.timing.output import Output


def whole_tool_call(name: Any, arguments: Any, reply: Reply) -> Output | None:
    """Its text is the name and the arguments as JSON, which is about what the model wrote."""
    reply.tool_calls += bool(text(name))
    if isinstance(arguments, dict) and arguments:
        arguments = json.dumps(arguments, ensure_ascii=False, skipkeys=True, default=lambda _: "")
    written = text(name) + text(arguments)
    return Output(semconv.KIND_TOOL_CALL, written) if written else None
