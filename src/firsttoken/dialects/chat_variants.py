"""OpenAI's chat chunks as Groq adds to them, and as Mistral's SDK wraps them in events."""

import dataclasses
from typing import Any

from firsttoken.dialects.fields import Fields, best_count, fields, items
from firsttoken.dialects.openai_chat import CHAT, read_any_chunk, read_chat_chunk
from firsttoken.dialects.outputs import whole_tool_call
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


GROQ_CHAT = dataclasses.replace(CHAT, read=read_groq_chunk)


def read_mistral_event(event: Any, reply: Reply) -> ChunkOutput:
    chunk = getattr(event, "data", None)
    if (usage := getattr(chunk, "usage", None)) is None:
        return read_chat_chunk(chunk, reply)
    # The SDK fills in a zero for a count that was not sent.
    sent = getattr(usage, "model_fields_set", ())
    counts = {name: value for name, value in fields(usage).items() if name in sent}
    reply.cache_read_tokens = best_count(counts.get("num_cached_tokens"), reply.cache_read_tokens)
    return read_any_chunk({**fields(chunk), "usage": counts}, reply)
