"""watsonx.ai's text generation. Its chat is OpenAI's, with the model under another name."""

from typing import Any

from firsttoken.dialects.fields import Fields, count, fields, is_text, items, real_label, text
from firsttoken.dialects.openai_chat import read_any_chunk
from firsttoken.dialects.outputs import RunningReply
from firsttoken.dialects.requests import read_request
from firsttoken.facts import Reply, Request
from firsttoken.timing.output import ChunkOutput


def read_watsonx_request(operation: str, model: Any, parameters: Fields) -> Request:
    settings = {
        "max_tokens": parameters.get("max_new_tokens"),
        "seed": parameters.get("random_seed"),
        **parameters,
        "model": model,
    }
    return read_request(operation, "ibm.watsonx.ai", settings)


def read_watsonx_chat_chunk(chunk: Any, reply: Reply) -> ChunkOutput:
    output = read_any_chunk(chunk, reply)
    top = fields(chunk)
    reply.model = reply.model or real_label(top.get("model_id"))
    for error in items(top.get("errors")):
        reply.fail(fields(error).get("code"))
    return output


class GenerationReply(RunningReply):
    #: What the latest event held. The SDK may hand the program nothing but its text.
    latest: ChunkOutput = None

    def note(self, event: Any) -> None:
        top = fields(event)
        self.model = self.model or real_label(top.get("model_id"))
        result = fields(next(iter(items(top.get("results"))), None))
        # One event has the prompt's count, and the others a zero.
        self.input_tokens = count(result.get("input_token_count")) or self.input_tokens
        total = count(result.get("generated_token_count"))
        self.latest = self.counted(text(result.get("generated_text")), total)
        for error in items(top.get("errors")):
            self.fail(fields(error).get("code"))
        if reason := real_label(result.get("stop_reason")):
            self.finish(reason)
            if total is not None and total >= max(self.streamed or 0, self.has_answer):
                self.output_tokens = total


def read_generation_chunk(chunk: Any, reply: Reply) -> ChunkOutput:
    """A chunk is an event, or the text of one that the reply has been shown."""
    assert isinstance(reply, GenerationReply)
    if not (isinstance(chunk, str) or is_text(chunk)):
        reply.note(chunk)
        return reply.latest
    return (reply.latest or words) if (words := text(chunk)) else None
