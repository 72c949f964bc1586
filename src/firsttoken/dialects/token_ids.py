"""Reads what transformers' `generate` is given, and the token ids that it puts to a streamer."""

from collections.abc import Callable
from typing import Any

from firsttoken import semconv
from firsttoken.dialects.fields import Fields, count
from firsttoken.dialects.requests import read_request
from firsttoken.facts import Attributes, Reply
from firsttoken.timing.output import ChunkOutput, Output


class TokenReply(Reply):
    """One row for each sequence of the batch."""

    parse_seconds = 0.0
    #: The settings that `generate` has worked out. What it puts before that is the prompt.
    config: Any = None
    #: Gives the text of some ids, where their size is wanted.
    decode: Callable[[list[int]], str] | None = None
    _length = 0
    _has_output = False
    _ends: frozenset[int] = frozenset()

    def note_prompt(self, ids: Any) -> None:
        self.choices, self._length = ids.shape[:2]

    def configure(self, config: Any) -> None:
        self.config, self.output_tokens = config, 0
        self._ends = _as_set(config.eos_token_id)

    def read(self, ids: Any) -> ChunkOutput:
        # A step gives a token for each row, or with an assistant model, several for one row.
        rows = [row if isinstance(row, list) else [row] for row in ids.tolist()]
        self._length += len(rows[0])
        tokens = [token for index, row in enumerate(rows) for token in self._generated(index, row)]
        self.output_tokens = (self.output_tokens or 0) + len(tokens)
        words = [token for token in tokens if token not in self._ends]
        self._has_output = self._has_output or bool(words)
        if not tokens or not self._has_output:
            return None
        return Output(semconv.KIND_TEXT, self.decode(words) if self.decode else "", len(tokens))

    def _generated(self, index: int, row: list[int]) -> list[int]:
        """A row that has finished is padded while the others go on."""
        if index in self.finish_reasons:
            return []
        if row and row[-1] in self._ends:
            self.finish("stop", index)
        elif self.choices > 1 and row == [self.config.pad_token_id]:
            self.finish("stop", index)
            return []
        return row

    def finish_rest(self) -> None:
        """Rows with no end token have met the length limit, or some stopping criterion."""
        limit = self.config.max_length
        reason = "length" if limit is not None and self._length >= limit else "stop"
        for index in range(self.choices):
            self.finish(self.finish_reasons.get(index, reason), index)


def read_token_ids(ids: Any, reply: Any) -> ChunkOutput:
    return reply.read(ids)  # type: ignore[no-any-return]


def read_settings(config: Any) -> Attributes:
    settings = {"max_tokens": config.max_new_tokens, "n": config.num_return_sequences}
    if config.do_sample:
        settings |= {name: getattr(config, name) for name in ("temperature", "top_p", "top_k")}
    return read_request("", None, settings).parameters


def count_prompt(arguments: Fields) -> int | None:
    """The prompt's tokens without its padding; None for a prompt that is sound or a picture."""
    for name, dimensions in (("inputs", 2), ("input_ids", 2), ("inputs_embeds", 3)):
        prompt = arguments.get(name)
        if prompt is None or getattr(prompt, "ndim", 0) != dimensions:
            continue
        if name == "inputs" and prompt.is_floating_point():
            return None
        if getattr(mask := arguments.get("attention_mask"), "ndim", 0) == 2:
            return int(mask.count_nonzero())  # type: ignore[union-attr]
        return count(prompt.shape[0] * prompt.shape[1])
    return None


def _as_set(ids: Any) -> frozenset[int]:
    ids = ids.tolist() if hasattr(ids, "tolist") else ids
    return frozenset(() if ids is None else ids if isinstance(ids, (list, tuple)) else (ids,))
