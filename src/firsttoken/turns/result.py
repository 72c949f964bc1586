"""The figures of a turn that has ended, in seconds from its arrival."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from firsttoken.turns.model_calls import ModelCall


@dataclass
class TurnResult:
    """A figure that cannot be known stays None."""

    route: str | None
    outcome: str
    duration: float
    error_type: str | None = None
    #: How many model calls began before the first word.
    calls: int | None = None
    model: str | None = None
    time_to_first_word: float | None = None
    time_to_first_text: float | None = None
    time_to_first_byte: float | None = None
    time_to_leave: float | None = None
    longest_gap: float | None = None
    parts: dict[str, float] = field(default_factory=dict)


def parts_of_wait(
    arrival: float, calls: Sequence[ModelCall], answering: ModelCall, first_word: float | None
) -> dict[str, float]:
    """The stretches from the arrival to the answering call's first text, and on to the word."""
    if answering.first_token is None or answering.first_text is None:
        return {}
    busy, covered = 0.0, arrival
    for call in sorted(calls, key=lambda call: call.start):
        end = min(call.running_until(answering.start), answering.start)
        busy += max(0.0, end - max(call.start, covered))
        covered = max(covered, end)
    parts = {
        "earlier_calls": busy,
        "program": max(0.0, answering.start - arrival - busy),
        "first_token": answering.first_token - max(answering.start, arrival),
        "reasoning": answering.first_text - answering.first_token,
    }
    if first_word is not None:
        parts["delivery"] = first_word - answering.first_text
    return parts
