"""What is known about one call: what was asked, what was answered, and how it went."""

import re

from firsttoken import semconv
from firsttoken.timing.measure import Measurements
from firsttoken.timing.samples import ChunkSamples

Attributes = dict[str, str | bool | int | float | tuple[str, ...]]

_ERROR_CODE = re.compile(r"[A-Za-z][A-Za-z_.]{0,63}|\d{3}")


class Request:
    """What the program asked for. Never holds a prompt or a key."""

    def __init__(
        self,
        operation: str,
        provider: str | None = None,
        model: str | None = None,
        parameters: Attributes | None = None,
    ) -> None:
        self.operation = operation
        self.provider = provider
        self.model = model
        self.parameters = parameters or {}
        self.host: str | None = None
        self.port: int | None = None
        self.choices = 1
        #: The stream continues a response that began earlier, so it has no first token.
        self.resumed = False

    @property
    def span_name(self) -> str:
        return f"{self.operation} {self.model}" if self.model else self.operation


class Reply:
    """What the provider has said so far, besides its output. Chunk readers fill it in."""

    def __init__(self, choices: int = 1) -> None:
        self.choices = choices
        self.finish_reasons: dict[int, str] = {}
        #: Readers may take their short cut for plain text: they have all else that they need.
        self.settled = False
        self.id: str | None = None
        self.model: str | None = None
        #: The provider's finish was seen, for every choice.
        self.finished = False
        #: The type of an error that was sent inside the stream.
        self.error: str | None = None
        self.input_tokens: int | None = None
        self.output_tokens: int | None = None
        self.cache_read_tokens: int | None = None
        self.cache_write_tokens: int | None = None
        self.reasoning_tokens: int | None = None
        #: The reasoning in the stream is a summary, not the tokens that were counted.
        self.reasoning_summarised = False
        self.tool_calls = 0

    def finish(self, reason: str, choice: int = 0) -> None:
        self.finish_reasons[choice] = reason
        self.finished = len(self.finish_reasons) >= self.choices

    def fail(self, *codes: object) -> None:
        """An error came in the stream. Free text can quote the prompt, so only a code is kept."""
        usable = (str(code) for code in codes if isinstance(code, (str, int)))
        self.error = next(filter(_ERROR_CODE.fullmatch, usable), semconv.OTHER)

    def review(self) -> None:
        """Called as the stream ends, for a reply that knows more than its chunks say."""


class Result:
    """A finished call, fixed at its end, as its span and metrics tell it."""

    def __init__(
        self, request: Request, reply: Reply, outcome: str, times: Measurements, start_ns: int
    ) -> None:
        self.request = request
        self.reply = reply
        self.outcome = outcome
        self.times = times
        self.start_ns = start_ns
        self.error_type: str | None = None
        self.retries: int | None = None
        self.first_kind = semconv.KIND_TEXT
        self.chunks: int | None = None
        self.tokens: int | None = None
        self.tokens_estimated = False
        self.for_langfuse = False
        self.samples: ChunkSamples | None = None
        #: The start on the monotonic clock, which the samples' times count from.
        self.start = 0.0

    def timestamp(self, seconds: float) -> int:
        """The wall-clock time that lies `seconds` after the start."""
        return self.start_ns + round(seconds * 1e9)

    @property
    def end_ns(self) -> int | None:
        return None if self.times.duration is None else self.timestamp(self.times.duration)


def error_type_of(error: BaseException) -> str:
    kind = type(error)
    if kind.__module__ == "builtins":
        return kind.__qualname__
    return f"{kind.__module__}.{kind.__qualname__}"
