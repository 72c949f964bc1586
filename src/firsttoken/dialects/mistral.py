"""The events of Mistral's SDK, each of which holds an OpenAI chat chunk."""

from typing import Any

from firsttoken.dialects.fields import best_count, fields
from firsttoken.dialects.openai_chat import read_any_chunk, read_chat_chunk
from firsttoken.facts import Reply
from firsttoken.timing.output import ChunkOutput


def read_mistral_event(event: Any, reply: Reply) -> ChunkOutput:
    chunk = getattr(event, "data", None)
    if (usage := getattr(chunk, "usage", None)) is None:
        return read_chat_chunk(chunk, reply)
    # The SDK fills in a zero for a count that was not sent.
    sent = getattr(usage, "model_fields_set", ())
    counts = {name: value for name, value in fields(usage).items() if name in sent}
    reply.cache_read_tokens = best_count(counts.get("num_cached_tokens"), reply.cache_read_tokens)
    return read_any_chunk({**fields(chunk), "usage": counts}, reply)
