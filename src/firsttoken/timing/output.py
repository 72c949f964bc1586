"""What one chunk holds of the model's output."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

from firsttoken.facts import Reply
from firsttoken.semconv import KIND_REASONING, KIND_REFUSAL, KIND_TEXT

KINDS_OF_WORDS = (KIND_TEXT, KIND_REFUSAL)


class Output(NamedTuple):
    """Generated output. Its text may be empty, as for an image or the start of a tool call."""

    kind: str
    text: str = ""
    tokens: int | None = None
    #: What it adds to the answer that a person reads, where that is not simply its text.
    answer: str | None = None


# A bare string stands for plain text, so that the common chunk costs no allocation.
ChunkOutput: TypeAlias = Output | str | None
#: Says what output a chunk holds, and notes all else that the chunk tells in the reply.
Reader: TypeAlias = Callable[[Any, Reply], ChunkOutput]


def utf8_size(text: str) -> int:
    # A provider can split a surrogate pair across chunks, which strict encoding refuses.
    return len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))


def as_output(output: Output | str) -> Output:
    return Output(KIND_TEXT, output) if isinstance(output, str) else output


def answer_in(output: Output) -> str:
    if output.answer is not None:
        return output.answer
    return output.text if output.kind in KINDS_OF_WORDS else ""


def merge_outputs(parts: Iterable[ChunkOutput]) -> ChunkOutput:
    """One chunk's parts as one output. With an answer among them, it is of the answer's kind."""
    present = [part for part in parts if part]
    if len(present) < 2:
        return present[0] if present else None
    outputs = [as_output(part) for part in present]
    kinds = (output.kind for output in outputs if output.kind != KIND_REASONING)
    text = "".join(output.text for output in outputs)
    answer = "".join(map(answer_in, outputs))
    return Output(next(kinds, KIND_REASONING), text, None, answer)
