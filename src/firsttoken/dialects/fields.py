"""Reads values that may be an SDK's models or parsed JSON, and missing, null or wrongly typed."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

from firsttoken.facts import PLACEHOLDERS, Reply

Fields = Mapping[str, Any]

_NONE: Fields = MappingProxyType({})
_MOST_LABEL_CHARACTERS = 256
_LARGEST_COUNT = 2**63 - 1


def fields(value: Any) -> Fields:
    """The fields of a model or a dictionary. Asking pydantic for one that is absent is slow."""
    if type(value) is dict:
        return value
    if value is None:
        return _NONE
    try:
        extra = value.__pydantic_extra__
    except AttributeError:
        return value if isinstance(value, dict) else getattr(value, "__dict__", _NONE)
    return {**value.__dict__, **extra} if extra else value.__dict__


def items(value: Any) -> Sequence[Any]:
    return value if isinstance(value, (list, tuple)) else ()


def text(value: Any) -> str:
    """Some servers send a token that looks like a number as a JSON number, which may be 0."""
    if isinstance(value, str):
        return value
    return str(value) if type(value) in (int, float) else ""


def is_text(value: Any) -> bool:
    """Whether a field has a type that `text` reads, even if it is empty."""
    return type(value) in (str, int, float)


def label(value: Any) -> str | None:
    """A name or an id, fit to be an attribute; None for anything else."""
    if not isinstance(value, str) or not value:
        return None
    # Slicing also turns a member of a string enum into its bare value.
    name = value[:_MOST_LABEL_CHARACTERS]
    return name if name.isascii() else name.encode("utf-8", "replace").decode()


def real_label(value: Any) -> str | None:
    """A label that a server has given, unless it is only a placeholder."""
    name = label(value)
    return None if name is None or name.strip().lower() in PLACEHOLDERS else name


def note_names(reply: Reply, found: Fields) -> None:
    """Takes the reply's id and model, which a server repeats in chunk after chunk."""
    if (given := found.get("id")) != reply.id:
        reply.id = real_label(given) or reply.id
    if (given := found.get("model")) != reply.model:
        reply.model = real_label(given) or reply.model


def count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value <= _LARGEST_COUNT else None


def first_count(*values: Any) -> int | None:
    for value in values:
        if value is not None and count(value) is not None:
            return value  # type: ignore[no-any-return]
    return None


def best_count(*values: Any) -> int | None:
    """The first count above zero, or else zero if one is. A zero may only stand for no count."""
    found = None
    for value in values:
        if type(value) is int and 0 <= value <= _LARGEST_COUNT:
            if value:
                return value
            found = 0
    return found
