"""Tells from the names around a text whether it may be the answer.

Each text has a place: the event, the keys and the types around it. A place that is named as a
status, a question or reasoning is passed over, whatever its text.
"""

import functools
import itertools
import re
from typing import Any

Place = tuple[str, ...]
#: Ends the place of the texts that are left when tags are taken out.
MARKUP = "<>"
#: Ends the place of the texts that are left when a speaker's label is taken off.
AFTER_A_LABEL = ":"
_NOT_THE_ANSWER = re.compile(
    r"\b(reason(ing)?|think(ing)?|thoughts?|status|progress|stage|typing|plan|debug|logs?|errors?"
    r"|quer(y|ies)|questions?|prompt|input|user|human|system|echo|rewrit\w+|search(ing)?"
    r"|tools?|function|arg(ument)?s|sources?|citations?|title|suggestions?|verdict|guard\w*"
    r"|meta(data)?)\b"
)
_SPEAKERS_OF_ANSWERS = ("agent", "assistant")
_KEY_OF_A_NAME = re.compile(r"(.* )?(ids?|model|object|name|reason)")
_THE_ANSWER = re.compile(r"\b(answer|content|text|delta|token|chunk|reply|response|output)\b")
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z]+")
_THINKING = r"(reason(ing)?|think(ing)?|thoughts?|cot|scratchpad)"
_NAMES_THINKING = re.compile(rf"( ?\w+ )?{_THINKING}( \w+)? ?")
_HINT_OF_THINKING = re.compile(_THINKING, re.IGNORECASE)
_KEYS_OF_DETAILS = ("meta", "metadata", "attributes", "extra")
_LONGEST_NAME = _MOST_MARKS = 32


@functools.lru_cache(maxsize=1024)
def _words(name: str) -> str:
    return _WORD_BREAK.sub(" ", name).lower()


def is_named_as_answer(place: Place) -> bool:
    return any(_THE_ANSWER.search(_words(name)) for name in place)


def is_marked_as_thinking(value: dict[str, Any], *, is_details: bool = False) -> bool:
    """Whether a flag or a short value beside a text says that it is reasoning."""
    for key, item in itertools.islice(value.items(), _MOST_MARKS):
        if type(item) is str:
            is_name = len(item) <= _LONGEST_NAME and " " not in item
            stands_beside = (len(value) > 1 or is_details) and may_mark(key[:64])
            is_mark = is_name and stands_beside and _names_thinking(item)
        elif type(item) is dict and key in _KEYS_OF_DETAILS and not is_details:
            is_mark = is_marked_as_thinking(item, is_details=True)
        else:
            is_mark = item is True and _names_thinking(key[:_LONGEST_NAME])
        if is_mark:
            return True
    return False


def _names_thinking(name: str) -> bool:
    """Not cached, because the name may be a piece of the answer."""
    return _HINT_OF_THINKING.search(name) is not None and bool(
        _NAMES_THINKING.fullmatch(_WORD_BREAK.sub(" ", name).lower())
    )


@functools.lru_cache(maxsize=1024)
def may_mark(key: str) -> bool:
    """A model may be named for its thinking, and an answer may hold the word."""
    if _words(key).endswith(("type", "kind")):
        return True
    return not _KEY_OF_A_NAME.fullmatch(_words(key)) and not is_named_as_answer((key,))


def _holds_a_name(place: Place) -> bool:
    return bool(place and _KEY_OF_A_NAME.fullmatch(_words(place[-1])))


@functools.lru_cache(maxsize=1024)
def may_hold_the_answer(place: Place) -> bool:
    if _holds_a_name(place):
        return False
    # The A2A protocol streams an answer as the agent's messages, each inside a status update.
    speaker = next((at for at, name in enumerate(place) if name in _SPEAKERS_OF_ANSWERS), 0)
    around = (_words(name).replace("status", "") for name in place[:speaker])
    return not any(map(_NOT_THE_ANSWER.search, (*around, *map(_words, place[speaker:]))))


@functools.lru_cache(maxsize=1024)
def may_be_misnamed(place: Place) -> bool:
    """Whether a place that is passed over could still be shown as the answer, as progress is."""
    return not _holds_a_name(place) and not any(map(_HINT_OF_THINKING.search, place))


def may_be_a_speaker(label: str) -> bool:
    """Not cached, because the label may be a piece of the answer."""
    return not _NOT_THE_ANSWER.search(label.lower())
