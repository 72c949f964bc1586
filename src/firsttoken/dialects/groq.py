"""Groq's additions to OpenAI's chat chunks."""

from typing import Any

from firsttoken.dialects.fields import Fields, fields, items
from firsttoken.dialects.openai_chat import read_chat_chunk
from firsttoken.dialects.tool_calls import whole_tool_call
from firsttoken.facts import Reply
from firsttoken.timing.output import PROGRESS, ChunkOutput, merge_outputs


def read_groq_chunk(chunk: Any, reply: Reply) -> ChunkOutput:
    if output := read_chat_chunk(chunk, reply):
        return output
    top = fields(chunk)
    if error := fields(top.get("x_groq")).get("error"):
        reply.fail(error)
    deltas = (fields(fields(choice).get("delta")) for choice in items(top.get("choices")))
    tools = [fields(tool) for delta in deltas for tool in items(delta.get("executed_tools"))]
    return merge_outputs([_read_executed(tool, reply) for tool in tools])


def _read_executed(tool: Fields, reply: Reply) -> ChunkOutput:
    """A tool that Groq runs comes twice: as the model calls it, and again with its result."""
    if tool.get("output"):
        return PROGRESS
    call = whole_tool_call(tool.get("type"), tool.get("arguments"), reply)
    return call and call._replace(runs_tool=True)
