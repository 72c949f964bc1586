"""What one stream's span says of its prompt and of the provider's cache."""

from collections.abc import Iterator, Mapping
from typing import Any

from firsttoken import semconv
from firsttoken.report import vocabulary
from firsttoken.report.figures import percent
from firsttoken.report.traces import Span


def details(span: Span) -> dict[str, Any]:
    def whole(key: str) -> int | None:
        return None if (number := span.number(key)) is None else round(number)

    cached = span.number(semconv.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS)
    tokens = span.number(*vocabulary.INPUT_TOKENS)
    prompt = {
        "repeated": span.number(semconv.PROMPT_REPEATED),
        "reusable": span.number(semconv.PROMPT_REUSABLE),
        "changed_part": span.text(semconv.PROMPT_CHANGED_PART) or None,
        "changed_index": whole(semconv.PROMPT_CHANGED_INDEX),
        "changed_line": whole(semconv.PROMPT_CHANGED_LINE),
        "miss_reason": span.text(semconv.PROMPT_MISS_REASON) or None,
    }
    share = cached / tokens if tokens and cached is not None and cached <= tokens else None
    return {"cached_share": share, "prompt": prompt}


def notes(prompt: Mapping[str, Any]) -> Iterator[str]:
    if prompt["changed_part"] and prompt["repeated"] and prompt["reusable"] is not None:
        place = name_place(prompt["changed_part"], prompt["changed_index"], prompt["changed_line"])
        yield (
            f"prompt: {percent(prompt['repeated'])} was sent before, "
            f"{percent(prompt['reusable'])} can be cached, changes at {place}"
        )
    if prompt["miss_reason"]:
        yield f"the provider's diagnosis of its cache: {prompt['miss_reason']}"


def name_place(part: str, index: int | None, line: int | None) -> str:
    """Such as "line 3 of the system prompt"."""
    if part == semconv.PART_SYSTEM and not index:
        text = "the system prompt"
    else:
        noun = {semconv.PART_TOOLS: "tool", semconv.PART_SYSTEM: "system block"}.get(
            part, "message"
        )
        text = f"a {noun}" if index is None else f"the {noun} at index {index}"
    return f"line {line:,} of {text}" if line else text
