"""Gemini's Interactions API. An answer is a series of steps, each with its deltas."""

from typing import Any

from firsttoken import semconv
from firsttoken.dialects.fields import Fields, count, fields, items, note_names, real_label, text
from firsttoken.dialects.outputs import whole_tool_call
from firsttoken.dialects.requests import read_request
from firsttoken.dialects.server_account import note_tier
from firsttoken.facts import Reply, Request
from firsttoken.timing.output import PROGRESS, TOOL_RUNNING, ChunkOutput, Output, merge_outputs

_KIND_OF_MEDIA = {
    "audio": semconv.KIND_AUDIO,
    **dict.fromkeys(("image", "video", "document"), semconv.KIND_IMAGE),
}
_FINISH_REASONS = {"completed": "stop", "requires_action": "tool_calls", "failed": "error"}
# A stream can end on a status update that tells one of these.
_LAST_STATUSES = (
    *_FINISH_REASONS,
    "cancelled",
    "incomplete",
    "budget_exceeded",
    "requires_continuation",
)


def read_interaction_request(provider: str, body: Fields) -> Request:
    """An agent's name stands as the model."""
    model = text(body.get("model") or body.get("agent")).removeprefix("models/")
    settings = {**fields(body.get("generation_config")), "model": model}
    settings["previous_response_id"] = body.get("previous_interaction_id")
    request = read_request("generate_content", provider, settings)
    request.prompt = body
    return request


class InteractionReply(Reply):
    """The SDK may join several interactions in one stream, and each has a usage of its own."""

    parse_seconds = 0.006
    #: The SDK asks for the rest of an answer that needs it.
    is_continued = False

    def __init__(self) -> None:
        super().__init__()
        self.interactions = 0
        #: By interaction, since both a status update and the last event may give its usage.
        self.usages: dict[tuple[int, str | None], Fields] = {}

    def go_on(self) -> None:
        self.finish_reasons.clear()
        self.finished = False

    def stop(self, status: str, interaction: Fields) -> None:
        note_names(self, interaction)
        self.go_on()
        if not (self.is_continued and status == "requires_continuation"):
            self.finish(_FINISH_REASONS.get(status, status))
        if usage := fields(interaction.get("usage")):
            self.usages[self.interactions, self.id] = usage

    def review(self) -> None:
        if len(self.usages) < max(self.interactions, 1):
            return
        self.input_tokens = self._total("total_input_tokens")
        self.cache_read_tokens = self._total("total_cached_tokens")
        if (answer := self._total("total_output_tokens")) is not None:
            self.reasoning_tokens = self._total("total_thought_tokens")
            self.output_tokens = answer + (self.reasoning_tokens or 0)

    def _total(self, name: str) -> int | None:
        counts = [n for usage in self.usages.values() if (n := count(usage.get(name))) is not None]
        return sum(counts) if counts else None


def read_interaction_event(event: Any, reply: Reply) -> ChunkOutput:
    assert isinstance(reply, InteractionReply)
    found = fields(event)
    name = found.get("event_type")
    if name == "step.delta":
        return _read_content(fields(found.get("delta")), reply)
    if name == "step.start":
        reply.go_on()  # A replay can tell the present status first.
        return _read_step(fields(found.get("step")), reply)
    if name == "error":
        code = fields(found.get("error")).get("code")  # It may be a URI.
        reply.fail(code, text(code).rpartition("/")[2])
    elif name == "interaction.status_update":
        if (status := text(found.get("status"))) in _LAST_STATUSES:
            reply.stop(status, {**found, "id": found.get("interaction_id")})
    elif name in ("interaction.created", "interaction.completed"):
        interaction = fields(found.get("interaction"))
        note_tier(reply, interaction.get("service_tier"))
        if name == "interaction.created":
            note_names(reply, interaction)
            reply.interactions += 1
            reply.go_on()
        else:
            reply.stop(real_label(interaction.get("status")) or "completed", interaction)
    return None


def _read_step(step: Fields, reply: Reply) -> ChunkOutput:
    kind = text(step.get("type"))
    if kind == "model_output":
        return merge_outputs([_read_content(fields(c), reply) for c in items(step.get("content"))])
    if kind == "thought":
        summaries = (_read_summary(each, reply) for each in items(step.get("summary")))
        return merge_outputs(summaries) or PROGRESS
    if kind == "function_call":
        return whole_tool_call(step.get("name"), step.get("arguments"), reply)
    reply.tool_calls += kind.endswith("_call")
    return _read_content(step, reply)


def _read_content(content: Fields, reply: Reply) -> ChunkOutput:
    kind = text(content.get("type"))
    if kind == "text":
        return text(content.get("text")) or None
    if kind == "thought_summary":
        return _read_summary(content.get("content"), reply)
    if kind == "arguments_delta" and (arguments := text(content.get("arguments"))):
        return Output(semconv.KIND_TOOL_CALL, arguments)
    if kind in _KIND_OF_MEDIA and (content.get("data") or content.get("uri")):
        reply.hides_tokens = True
        return Output(_KIND_OF_MEDIA[kind])
    if kind == "processing_call":  # The server works on the input, and the model has said nothing.
        return TOOL_RUNNING
    if kind.endswith("_call"):  # Google runs every tool but a function.
        return Output(semconv.KIND_TOOL_CALL, runs_tool=True)
    return PROGRESS if kind.endswith("_result") or kind == "thought_signature" else None


def _read_summary(summary: Any, reply: Reply) -> ChunkOutput:
    found = fields(summary)
    if not (text(found.get("text")) or found.get("data")):
        return None
    reply.reasoning_summarised = True
    return Output(semconv.KIND_REASONING, text(found.get("text")))
