"""What one chunk holds of the model's output, and how many tokens output is likely to be."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

from firsttoken.facts import Reply
from firsttoken.semconv import KIND_REASONING, KIND_REFUSAL, KIND_TEXT

KINDS_OF_WORDS = (KIND_TEXT, KIND_REFUSAL)


class Output(NamedTuple):
    """Generated output. Its text may be empty, as for an image or the start of a tool call.

    One without a kind is no output, but a sign that the provider is working.
    """

    kind: str
    text: str = ""
    tokens: int | None = None
    #: What it adds to the answer that a person reads, where that is not simply its text.
    answer: str | None = None
    #: The provider now runs a tool of its own, so the wait that follows is no gap.
    runs_tool: bool = False


#: Hidden work has moved on or is over, as when a tool's result comes.
PROGRESS = Output("")
TOOL_RUNNING = Output("", runs_tool=True)

# A bare string stands for text, so that the common chunk costs no allocation. It is never
# empty.
ChunkOutput: TypeAlias = Output | str | None
#: Says what output a chunk holds, and notes all else that the chunk tells in the reply.
Reader: TypeAlias = Callable[[Any, Reply], ChunkOutput]


def utf8_size(text: str) -> int:
    # A provider can split a surrogate pair across chunks, which strict encoding refuses.
    return len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))


def as_output(output: Output | str) -> Output:
    return Output(KIND_TEXT, output) if isinstance(output, str) else output


def is_output(output: ChunkOutput) -> bool:
    return bool(output and (isinstance(output, str) or output.kind))


def answer_in(output: Output) -> str:
    if output.answer is not None:
        return output.answer
    return output.text if output.kind in KINDS_OF_WORDS else ""


def of_choice(index: object, output: ChunkOutput) -> ChunkOutput:
    """The answer that a person reads is taken to be the first choice."""
    return as_output(output)._replace(answer="") if index and output else output


def merge_outputs(parts: Iterable[ChunkOutput]) -> ChunkOutput:
    """One chunk's parts as one output. With an answer among them, it is of the answer's kind."""
    present = [part for part in parts if part]
    if len(present) < 2:
        return present[0] if present else None
    outputs = [as_output(part) for part in present]
    kinds = [output.kind for output in outputs if output.kind]
    kind = next((kind for kind in kinds if kind != KIND_REASONING), kinds[0] if kinds else "")
    text = "".join(output.text for output in outputs)
    return Output(kind, text, None, "".join(map(answer_in, outputs)), outputs[-1].runs_tool)


# Most servers send one token a chunk, and a token rarely averages more than this many bytes.
_MOST_BYTES_PER_SINGLE_TOKEN = 6
_BYTES_PER_BATCHED_TOKEN = 3.5
# A tool call is framed by tokens that are generated but never sent.
_TOKENS_AROUND_TOOL_CALL = 8


def estimate_tokens(content_chunks: int, size: int, tool_calls: int = 0) -> int:
    """The likely number of tokens in `size` bytes of output, where the provider gives no count."""
    batched = size > content_chunks * _MOST_BYTES_PER_SINGLE_TOKEN
    tokens = round(size / _BYTES_PER_BATCHED_TOKEN) if batched else content_chunks
    return tokens + tool_calls * _TOKENS_AROUND_TOOL_CALL
