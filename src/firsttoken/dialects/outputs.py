"""Output that several dialects send alike: whole tool calls, and chunks with a running total."""

import json
from typing import Any

from firsttoken import semconv
from firsttoken.dialects.fields import text
from firsttoken.facts import Reply
from firsttoken.timing.output import ChunkOutput, Output, as_output, is_output


def whole_tool_call(name: Any, arguments: Any, reply: Reply) -> Output | None:
    """Its text is the name and the parsed arguments as JSON, about what the model wrote."""
    reply.tool_calls += bool(text(name))
    if isinstance(arguments, dict) and arguments:
        arguments = json.dumps(arguments, ensure_ascii=False, skipkeys=True, default=lambda _: "")
    written = text(name) + text(arguments)
    return Output(semconv.KIND_TOOL_CALL, written) if written else None


class RunningReply(Reply):
    """Its chunks count the tokens so far. That is the usage only once the stream has finished."""

    #: The tokens that earlier content chunks held; None once one came without a total.
    streamed: int | None = 0
    has_answer = False

    def counted(self, output: ChunkOutput, total: int | None) -> ChunkOutput:
        """`output`, with its number of tokens if the totals tell it."""
        if not output or not is_output(output):
            return output or None
        self.has_answer = True
        before, self.streamed = self.streamed, total
        if before is None or total is None or total <= before:
            return output
        return as_output(output)._replace(tokens=total - before)
