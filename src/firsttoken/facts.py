"""What is known about one call: what was asked, and what the provider has said."""

import re

from firsttoken import semconv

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
        #: The SDK's own cache answered, so no provider was asked.
        self.cache_hit = False
        #: A whole stream of this API ends with `data: [DONE]`.
        self.ends_with_done = False

    @property
    def span_name(self) -> str:
        return f"{self.operation} {self.model}" if self.model else self.operation


class Reply:
    """What the provider has said so far, besides its output. Chunk readers fill it in."""

    def __init__(self, choices: int = 1) -> None:
        self.choices = choices
        self.finish_reasons: dict[int, str] = {}
        #: The last chunk was plain text, so a reader may try its short cut on the next one.
        self.expects_text = False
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


def error_type_of(error: BaseException) -> str:
    kind = type(error)
    if kind.__module__ == "builtins":
        return kind.__qualname__
    return f"{kind.__module__}.{kind.__qualname__}"
