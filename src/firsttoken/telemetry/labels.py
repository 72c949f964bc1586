"""A program's own labels: where they are kept, and what their values and ours may be."""

import enum
import uuid
from collections.abc import Iterable, Mapping

from opentelemetry.context import create_key

from firsttoken import semconv
from firsttoken.facts import Labels
from firsttoken.guard import guarded, warn_once

#: The context key of the labels that `with` blocks have set. None there hides one of the baggage.
IN_CONTEXT = create_key("firsttoken-labels")

LONGEST_VALUE = 128
MOST_NAMES = 10
MOST_VALUES = 100
MOST_COMBINATIONS = 200
#: Of a label that is not the program's own, such as the model.
MOST_DISTINCT_VALUES = 200


def as_value(value: object) -> str | None:
    """None if it is empty, or of a type whose text could hold anything."""
    if isinstance(value, enum.Enum):
        value = value.value
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, (str, int, float, uuid.UUID)):
        if value is not None:
            warn_once("firsttoken ignores a label of type %s: expected text.", type(value).__name__)
        return None
    text = str(value)
    # Half of a surrogate pair, which is not printable, would fail the export of its whole batch.
    return (text or None) if len(text) <= LONGEST_VALUE and text.isprintable() else semconv.OTHER


@guarded("reading labels")
def labels_from(of_blocks: object, baggage: Mapping[str, object], keys: Iterable[str]) -> Labels:
    found = {key: as_value(baggage.get(key)) for key in keys}
    if isinstance(of_blocks, dict):
        found |= of_blocks
    return tuple(sorted((name, value) for name, value in found.items() if value is not None))


class CappedValues:
    """Lets the first values through and calls the rest `_OTHER`: users can choose them."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def admit(self, value: str) -> str:
        if value not in self._seen:
            if len(self._seen) >= MOST_DISTINCT_VALUES:
                return semconv.OTHER
            self._seen.add(value)
        return value


class CappedLabels:
    """Bounds the series that labels can make, since a service's users may choose the values."""

    def __init__(self) -> None:
        self._values: dict[str, set[str]] = {}
        self._combinations: set[Labels] = set()

    def admit(self, labels: Labels) -> Labels:
        if labels in self._combinations:
            return labels
        known = [(name, value) for name, value in labels if self._admit_name(name)]
        capped = tuple(
            (name, value if self._has_room_for(name, value) else semconv.OTHER)
            for name, value in known
        )
        if capped not in self._combinations and len(self._combinations) >= MOST_COMBINATIONS:
            return tuple((name, semconv.OTHER) for name, _ in known)
        self._combinations.add(capped)
        for name, value in capped:
            if value != semconv.OTHER:
                self._values[name].add(value)
        return capped

    def _admit_name(self, name: str) -> bool:
        if name not in self._values and len(self._values) >= MOST_NAMES:
            warn_once("firsttoken leaves a label off its metrics, which have %s.", MOST_NAMES)
            return False
        self._values.setdefault(name, set())
        return True

    def _has_room_for(self, name: str, value: str) -> bool:
        return value in self._values[name] or len(self._values[name]) < MOST_VALUES
