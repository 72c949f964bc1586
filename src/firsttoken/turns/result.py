"""The figures of a turn that has ended, in seconds from its arrival."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from firsttoken import semconv
from firsttoken.facts import Labels
from firsttoken.turns.model_calls import ModelCall
from firsttoken.turns.search.sightings import Sighting
from firsttoken.turns.search.word_search import WordSearch
from firsttoken.turns.steps.division import Step
from firsttoken.turns.steps.recordings import Recording
from firsttoken.turns.steps.summary import divide_wait


@dataclass(frozen=True, kw_only=True)
class Ending:
    """What is known of a turn as it ends. Times are readings of the clock."""

    route: str | None
    arrival: float
    now: float
    responded_at: float
    calls: Sequence[ModelCall]
    has_lost_calls: bool
    #: Calls that were in no turn, and that this one's worker may have made for it.
    unclaimed_calls: Sequence[ModelCall]
    first_byte: float | None
    left_at: float | None
    error_type: str | None
    #: From then on, its calls may have been another question's.
    doubted_at: float
    recording: Recording | None


@dataclass
class TurnResult:
    """A figure that cannot be known stays None."""

    route: str | None
    outcome: str
    duration: float
    error_type: str | None = None
    unseen_reason: str | None = None
    #: How many model calls began before the first word.
    calls: int | None = None
    model: str | None = None
    #: Those of the stream that answered, or else of the last. None without a stream.
    labels: Labels | None = None
    time_to_first_word: float | None = None
    time_to_first_text: float | None = None
    time_to_first_byte: float | None = None
    time_to_leave: float | None = None
    longest_gap: float | None = None
    hung_up: bool | None = None
    time_after_hang_up: float | None = None
    parts: dict[str, float] = field(default_factory=dict)
    #: Their starts are readings of the clock.
    steps: Sequence[Step] = ()


def measure(ending: Ending, search: WordSearch) -> TurnResult:
    def since_arrival(moment: float | None) -> float | None:
        return None if moment is None else moment - ending.arrival

    calls = ending.calls
    was_cut_short = ending.left_at is not None or ending.error_type is not None
    word = search.first_word(ending.now, was_cut_short=was_cut_short)
    ends = [ending.arrival, ending.responded_at, *(c.running_until(ending.now) for c in calls)]
    duration = max(*ends, word.at if word else 0.0) - ending.arrival
    if ending.doubted_at <= (word.at if word else ending.now):
        return TurnResult(
            ending.route, semconv.TURN_UNSEEN, duration, unseen_reason=semconv.UNSEEN_AMBIGUOUS
        )
    speaker = word.call if word else next((c for c in reversed(calls) if c.has_text), None)
    outcome, error_type = _outcome(ending, word, speaker, search)
    result = TurnResult(ending.route, outcome, duration, error_type)
    if labelled := speaker or next(reversed(search.streams), None):
        result.labels = labelled.request.labels
    is_complete = word is not None or not ending.has_lost_calls
    if is_complete:
        result.calls = sum(word is None or call.start <= word.at for call in calls)
    result.time_to_first_byte = since_arrival(ending.first_byte)
    if word is not None:
        result.time_to_first_word, result.longest_gap = since_arrival(word.at), word.longest_gap
    if outcome == semconv.TURN_LEFT:
        result.time_to_leave = since_arrival(ending.left_at)
    if outcome == semconv.TURN_UNSEEN:
        result.unseen_reason = search.unseen_reason
    if speaker is not None and is_complete:
        result.time_to_first_text = since_arrival(speaker.first_text)
        if outcome in (semconv.TURN_ANSWERED, semconv.TURN_UNSEEN):
            result.model = speaker.request.model
            if not time_in_calls(ending.unclaimed_calls, ending.arrival, speaker.start):
                at = None if word is None else word.at
                _add_parts(result, ending, speaker, at)
    _add_hang_up(result, ending)
    return result


def _outcome(
    ending: Ending, word: Sighting | None, speaker: ModelCall | None, search: WordSearch
) -> tuple[str, str | None]:
    if word is not None:
        return semconv.TURN_ANSWERED, None
    calls = ending.calls
    if not search.may_have_shown_text:
        if ending.left_at is not None:
            return semconv.TURN_LEFT, None
        # A program often tells of a model's failure in a response that has begun with 200.
        last_error = calls[-1].error_type if calls and not calls[-1].has_text else None
        if error_type := ending.error_type or last_error:
            return semconv.OUTCOME_ERROR, error_type
    may_yet_speak = any(call.is_streamed and call.end is None for call in calls)
    return semconv.TURN_UNSEEN if speaker or may_yet_speak else semconv.TURN_NO_TEXT, None


def _add_hang_up(result: TurnResult, ending: Ending) -> None:
    left_at, calls = ending.left_at, ending.calls
    if left_at is not None and any(call.end is None or call.end >= left_at for call in calls):
        result.hung_up = True
        if all(call.end is not None for call in calls):
            result.time_after_hang_up = time_in_calls(calls, left_at, ending.now)


def time_in_calls(calls: Sequence[ModelCall], since: float, until: float) -> float:
    """For how much of this stretch at least one of the calls was running."""
    busy, covered = 0.0, since
    for call in sorted(calls, key=lambda call: call.start):
        end = min(call.running_until(until), until)
        busy += max(0.0, end - max(call.start, covered))
        covered = max(covered, end)
    return busy


def _add_parts(
    result: TurnResult, ending: Ending, answering: ModelCall, first_word: float | None
) -> None:
    arrival = ending.arrival
    if wait := divide_wait(ending.recording, arrival, ending.calls, answering, first_word):
        busy = wait.earlier_calls
    else:
        # Without the path, a call that ran on beside the answer is taken not to have been awaited.
        ended = [c for c in ending.calls if c.end is not None and c.end <= answering.start]
        busy = time_in_calls(ended, arrival, answering.start)
    result.parts = parts_of_wait(arrival, busy, answering, first_word)
    if wait and result.parts:
        result.steps = wait.steps


def parts_of_wait(
    arrival: float, busy: float, answering: ModelCall, first_word: float | None
) -> dict[str, float]:
    """The stretches from the arrival to the answering call's first text, and on to the word.

    `busy` is the time in earlier calls.
    """
    if answering.first_token is None or answering.first_text is None:
        return {}
    parts = {
        "earlier_calls": busy,
        "program": max(0.0, answering.start - arrival - busy),
        "first_token": answering.first_token - max(answering.start, arrival),
        "reasoning": answering.first_text - answering.first_token,
    }
    if first_word is not None:
        parts["delivery"] = first_word - answering.first_text
    return parts
