"""What the provider said to LiteLLM, as against what LiteLLM says to the program.

LiteLLM makes up a finish reason and a usage where the provider sent none, and hides the real usage
unless the program asked for it. Its `CustomStreamWrapper` keeps the real ones.
"""

import weakref
from collections.abc import Sequence
from typing import Any

from firsttoken.dialects.fields import fields, label
from firsttoken.dialects.openai_chat import read_any_chunk, read_usage
from firsttoken.facts import Reply, is_giving_up
from firsttoken.timing.output import ChunkOutput, is_output

# Providers put their usage in a stream's first or last few chunks.
_CHUNKS_AT_EACH_END = 4
_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
)


class LiteLLMReply(Reply):
    parse_seconds = 0.0025
    #: None where LiteLLM passes the provider's events on as they are.
    _source: "weakref.ref[Any] | None" = None
    _provider_said: Reply | None = None
    _chunks: Sequence[Any] = ()
    _counts_reasoning = False
    #: LiteLLM has counted tokens itself, for events that it otherwise passes on as they are.
    usage_made_up = False
    is_mock = False
    #: What the provider said in each response that broke off, before a Router fell back.
    _earlier: tuple[Reply, ...] = ()
    _given_up_with: str | None = None

    def draw_on(self, wrapper: Any) -> None:
        if self._chunks and any(map(_has_output, self._chunks)):
            said = Reply()
            self._read_counts(said)
            self._earlier += (said,)
        self._source = weakref.ref(wrapper)
        # The usage comes after the finish, and the wrapper can be gone by the time that we look.
        self._chunks = vars(wrapper).get("chunks", ())
        self._provider_said = Reply()
        self.finished = self.is_named = self.expects_text = False
        self.error = self._given_up_with = None
        self.finish_reasons.clear()

    def finish(self, reason: str, choice: int = 0) -> None:
        super().finish(reason, choice)
        # The program may drop the stream after this chunk, and the wrapper goes with it.
        self._consult_source()

    def note_reason(self, reason: Any) -> None:
        """The provider's own finish reason, before LiteLLM renames it."""
        if (name := label(reason)) and is_giving_up(name):
            self._given_up_with = name

    def review(self) -> None:
        self._consult_source()
        said = self._provider_said
        if said is not None:
            self._read_counts(said)
        if said is not None or self.usage_made_up:
            for name in _COUNTS:
                counts = [getattr(each, name, None) for each in (*self._earlier, said)]
                setattr(self, name, None if None in counts else sum(filter(None, counts)))
        if said is None:
            return
        self.model = said.model or self.model
        self.discarded_tokens = said.discarded_tokens
        if self._given_up_with is not None:  # LiteLLM calls it `stop`.
            super().finish(self._given_up_with)
        if not said.finished:
            self.finished = False
            self.finish_reasons.clear()

    def _consult_source(self) -> None:
        wrapper = self._source and self._source()
        if wrapper is None:
            return
        state = vars(wrapper)
        provider = state.get("custom_llm_provider")
        # A mock or a cached answer has no provider to finish it.
        is_canned = provider == "cached_response" or state.get("is_mock", self.is_mock)
        said = self._provider_said = Reply()
        said.model = label(state.get("_provider_response_model"))
        said.finished = bool(
            state.get("received_finish_reason")
            or state.get("intermittent_finish_reason")
            or state.get("received_any_finish_reason")
            or (self.finished and is_canned)
        )
        for name in ("received_finish_reason", "intermittent_finish_reason"):
            self.note_reason(state.get(name))
        # LiteLLM counts Claude's reasoning with a tokenizer of its own.
        self._counts_reasoning = "claude" in str(state.get("model")) or provider == "anthropic"

    def _read_counts(self, said: Reply) -> None:
        chunks, self._chunks = self._chunks, ()
        for chunk in (*chunks[:_CHUNKS_AT_EACH_END], *chunks[-_CHUNKS_AT_EACH_END:]):
            if usage := fields(chunk).get("usage"):
                _merge_usage(fields(usage), said)
        if not said.finished:
            said.output_tokens = None  # A running total from the start of the stream
        if self._counts_reasoning:
            said.reasoning_tokens = None


def _has_output(chunk: Any) -> bool:
    return is_output(read_any_chunk(chunk, Reply()))


def _merge_usage(usage: Any, said: Reply) -> None:
    """LiteLLM writes zero for a count that it was not given."""
    counts = Reply()
    read_usage(usage, counts)
    for name in (*_COUNTS, "discarded_tokens"):
        if value := getattr(counts, name):
            setattr(said, name, value)


def read_litellm_chunk(chunk: Any, reply: Reply) -> ChunkOutput:
    """Like OpenAI's chat reader, for chunks that lack the fields they have no value for."""
    if reply.expects_text:
        try:
            # LiteLLM keeps these as pydantic's extras, which are slow to read as attributes.
            (only,) = chunk.choices
            choice = only.__pydantic_extra__
            delta = choice["delta"].__pydantic_extra__
            content = delta["content"]
            more = choice["finish_reason"] or delta["tool_calls"]
            if content and not more and type(content) is str:
                return content
        except (AttributeError, KeyError, TypeError, ValueError):
            pass
    return read_any_chunk(chunk, reply)
