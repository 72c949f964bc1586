"""What one chunk holds of the model's output."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

from firsttoken.facts import Reply
from firsttoken.semconv import KIND_REASONING, KIND_TEXT


class Output(NamedTuple):
    """Generated output. Its text may be empty, as for an image or the start of a tool call."""

    kind: str
    text: str = ""
    tokens: int | None = None


# A bare string stands for plain text, so that the common chunk costs no allocation.
ChunkOutput: TypeAlias = Output | str | None
#: Says what output a chunk holds, and notes all else that the chunk tells in the reply.
Reader: TypeAlias = Callable[[Any, Reply], ChunkOutput]


def utf8_size(text: str) -> int:
    # A provider can split a surrogate pair across chunks, which strict encoding refuses.
    return len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))


def merge_outputs(parts: Iterable[ChunkOutput]) -> ChunkOutput:
    """One chunk's parts as one output. With an answer among them, it is of the answer's kind."""
    present = [part for part in parts if part]
    if len(present) < 2:
        return present[0] if present else None
    outputs = [Output(KIND_TEXT, part) if isinstance(part, str) else part for part in present]
    kinds = (output.kind for output in outputs if output.kind != KIND_REASONING)
    return Output(next(kinds, KIND_REASONING), "".join(output.text for output in outputs))
