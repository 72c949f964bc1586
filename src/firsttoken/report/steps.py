"""A step of a turn's wait as its event tells it, and in words. Its names are users' text."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from firsttoken import semconv
from firsttoken.report import vocabulary

#: In a table of turns, `steps` is a JSON list. Each item holds the nanoseconds from the turn's
#: start to a step's, and then these attributes of the step, as text.
ATTRIBUTES = (
    semconv.DURATION,
    semconv.CODE_FUNCTION_NAME,
    semconv.CODE_FILE_PATH,
    semconv.CODE_LINE_NUMBER,
    semconv.LIBRARY,
    semconv.STATE,
    semconv.BLOCKS_LOOP,
)
#: A shorter stretch may have no step, and is not worth a line.
SHORTEST = 0.02

_LONGEST_NAME = 200


class Place(NamedTuple):
    """Where the program was, and what it was doing there. What is not known is empty."""

    function: str
    file: str
    line: str
    library: str
    state: str
    blocks_loop: bool

    @property
    def source(self) -> str:
        return f"{self.file}:{self.line}" if self.file and self.line else self.file

    @property
    def name(self) -> str:
        """A script may do all its work outside any function, so each line there is told apart."""
        return self.source if self.function.endswith("<module>") and self.file else self.function

    @property
    def doing(self) -> str:
        library = f"in {self.library}" * bool(self.library)
        if self.state == semconv.STATE_HELD_UP:
            return " ".join(filter(None, ("another request held the event loop here", library)))
        return f"{self.state} {library}".strip()

    @property
    def holds_up_others(self) -> bool:
        return self.blocks_loop and self.state != semconv.STATE_HELD_UP

    def __str__(self) -> str:
        where = self.name if self.source in ("", self.name) else f"{self.name} ({self.source})"
        return f"{where}, {self.doing}" if self.doing else where

    def record(self) -> dict[str, Any]:
        return {
            "function": self.function,
            "file": self.file or None,
            "line": int(self.line) if self.line.isdecimal() else None,
            "library": self.library or None,
            "state": self.state or None,
            "blocks_loop": self.blocks_loop,
        }


@dataclass(frozen=True)
class Step:
    #: Seconds from the turn's start.
    start: float
    seconds: float
    place: Place


def step_of(start: float, attributes: Mapping[str, str]) -> Step | None:
    """None for an event that lacks a function or a sound duration."""
    seconds, *names, blocks_loop = (attributes.get(key, "") for key in ATTRIBUTES)
    function, file, line, library, state = (name[:_LONGEST_NAME] for name in names)
    try:
        length = float(seconds)
    except ValueError:
        length = math.nan
    if not function or not 0 <= length < vocabulary.ABSURD:
        return None
    return Step(start, length, Place(function, file, line, library, state, blocks_loop == "true"))


def steps_in(column: str) -> list[Step]:
    """From one value of the column `steps`."""
    found = (
        step_of(int(start_ns) / 1e9, dict(zip(ATTRIBUTES, texts, strict=True)))
        for start_ns, *texts in json.loads(column or "[]")
    )
    return list(filter(None, found))


def largest_function(steps: Iterable[Step]) -> tuple[str, float] | None:
    """The function that these steps spent the most time in, and that time."""
    totals: dict[str, float] = {}
    for step in steps:
        totals[step.place.name] = totals.get(step.place.name, 0) + step.seconds
    return max(totals.items(), key=lambda pair: pair[1], default=None)
