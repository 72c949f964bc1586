"""What is known about one call: what was asked, and what the provider has said."""

import re
from typing import NamedTuple

from firsttoken import semconv

Attributes = dict[str, str | bool | int | float | tuple[str, ...]]
#: A program's own labels, in the order of their names.
Labels = tuple[tuple[str, str], ...]

_ERROR_CODE = re.compile(r"[A-Za-z][A-Za-z_.]{0,63}|\d{3}")
# The finish reasons, in any case, with which a server or a model gives up. Limits on length,
# refusals and filters are not among them.
_GAVE_UP = re.compile(
    r".*(abort|error|fail|cancel|time_?out|timed_out|overload|malformed|deadline).*"
    r"|insufficient_system_resource|time_limit|repetition|other|image_other|no_image"
    r"|unexpected_tool_call|too_many_tool_calls|missing_thought_signature|pup_limited_disabled",
    re.IGNORECASE,
)
_NATURAL_ENDS = frozenset(("stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete"))
#: What servers write, in any case, where they have nothing to say.
PLACEHOLDERS = frozenset(
    ("", "null", "none", "nil", "n/a", "unknown", "undefined", "unspecified", "not_finished")
) | {"finish_reason_unspecified", "blocked_reason_unspecified", "block_reason_unspecified"}


def is_giving_up(reason: str) -> bool:
    return _GAVE_UP.fullmatch(reason) is not None


class Request:
    """What the program asked for. Once its call has started, it holds no prompt and no key."""

    labels: Labels = ()
    #: The route of the turn that the call is made for.
    route: str | None = None
    #: The arguments that hold the prompt. They are the program's own, and are never changed.
    prompt: object = None

    #: The wait began at this time, before the call was known of, as at the end of a user's speech.
    began_at: float | None = None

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

    def redirect(self, **changes: object) -> None:
        """The request goes to another model, provider or server than was first thought."""
        for name, value in changes.items():
            if value is not None:
                setattr(self, name, value)

    @property
    def span_name(self) -> str:
        return f"{self.operation} {self.model}" if self.model else self.operation


class Failure(NamedTuple):
    """An attempt that failed: its HTTP status or error type, and where it went."""

    reason: str
    provider: str | None
    model: str | None
    host: str | None


class Reply:
    """What the provider has said so far, besides its output. Chunk readers fill it in."""

    #: The SDK can take this long over a chunk, so a faster pace may be its own.
    parse_seconds = 0.0005
    #: The reasoning in the stream is a summary, not the tokens that were counted.
    reasoning_summarised = False
    #: There was reasoning of which the stream showed nothing.
    reasoning_withheld = False
    #: The output's count and its chunks are known not to match.
    hides_tokens = False
    #: Output tokens that were counted and never sent, as a rejected prediction's are.
    discarded_tokens = 0
    #: There was output in a form that no reader knows.
    has_unread_output = False
    #: The id and the model are those of a chunk with output, and not of some keep-alive.
    is_named = False
    #: The body ran out after `[DONE]`.
    has_end_marker = False
    #: The usage is of this stream alone, even if its start was not seen.
    has_own_usage = False
    #: The tools that the provider is running itself.
    running_tools = 0

    def __init__(self, choices: int = 1) -> None:
        self.choices = choices
        self.finish_reasons: dict[int, str] = {}
        #: The last chunk was only text, so a reader may try its short cut on the next one.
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
        self.tool_calls = 0
        #: The provider's own account of the call, by attribute name.
        self.account: Attributes = {}

    def finish(self, reason: str, choice: int = 0) -> None:
        word = reason.strip().lower()
        if word in _NATURAL_ENDS:
            # Gateways put one on the chunk that they add for the usage, after the real reason.
            self.finish_reasons.setdefault(choice, reason)
        elif word in PLACEHOLDERS:
            return
        else:
            self.finish_reasons[choice] = reason
            if self.error is None and is_giving_up(word):
                self.fail(reason)
        self.finished = len(self.finish_reasons) >= self.choices

    @property
    def has_stopped_by_itself(self) -> bool:
        return self.finish_reasons.get(0, "").lower() in _NATURAL_ENDS

    def fail(self, *codes: object) -> None:
        """An error came in the stream. Free text can quote the prompt, so only a code is kept."""
        usable = (str(code) for code in codes if isinstance(code, (str, int)))
        self.error = next(filter(_ERROR_CODE.fullmatch, usable), semconv.OTHER)

    def drop_placeholders(self, content_chunks: int, *, has_reasoned: bool) -> None:
        """A count that the stream itself disproves means that the server did not count."""
        output = self.output_tokens
        has_output = content_chunks or self.has_unread_output
        if (output == 0 and (has_output or self.input_tokens == 0)) or (
            output == 1 and content_chunks > 2
        ):
            self.output_tokens = None
        if self.reasoning_tokens == 0 and (
            has_reasoned or self.reasoning_withheld or self.output_tokens is None
        ):
            self.reasoning_tokens = None
        if self.input_tokens == 0:  # No prompt is empty.
            self.input_tokens = None
            self.cache_read_tokens = self.cache_read_tokens or None
            self.cache_write_tokens = self.cache_write_tokens or None

    def review(self) -> None:
        """Called as the stream ends, for a reply that knows more than its chunks say."""


def error_type_of(error: BaseException) -> str:
    kind = type(error)
    if kind.__module__ == "builtins":
        return kind.__qualname__
    return f"{kind.__module__}.{kind.__qualname__}"
