"""What a recording says of its turn: the steps of its wait, and where it is stuck now."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from firsttoken.guard import guarded
from firsttoken.turns.model_calls import ModelCall
from firsttoken.turns.steps import division
from firsttoken.turns.steps.division import SHORTEST_STEP_SECONDS, CallOnTrack, Interval, Step
from firsttoken.turns.steps.path import PathFinder, Piece
from firsttoken.turns.steps.recordings import Recording
from firsttoken.turns.steps.sampler import sampler
from firsttoken.turns.steps.tracks import Awaits, Kind, Stretch, Track, Whose

_MOST_NESTED_WORK = 32
_WITH_QUEUES = ("asyncio", "anyio", "queue", "threading")


class Wait(NamedTuple):
    #: The time in model calls before the answering one.
    earlier_calls: float
    steps: list[Step]


@guarded("finding a turn's steps")
def divide_wait(
    recording: Recording | None,
    arrival: float,
    calls: Sequence[ModelCall],
    answering: ModelCall,
    first_word: float | None,
) -> Wait | None:
    """None if the work that made the answering call was not sampled."""
    if recording is None or (caller := recording.callers.get(id(answering))) is None:
        return None
    began = time.thread_time()
    for group in {track.group for track in recording.workers}:
        group.note_ended_tasks()
    recording.close()
    path = _finder(recording, arrival).find(caller, arrival, answering.start)
    on_path = (_time_on_path(recording, call, answering, path) for call in calls)
    in_calls = division.joined(
        [(max(start, arrival), min(end, answering.start)) for start, end in filter(None, on_path)]
    )
    first_text = answering.first_text
    if first_word and first_text and first_word - first_text >= SHORTEST_STEP_SECONDS:
        writer = next((who for at, who in reversed(recording.writers) if at <= first_word), None)
        path += _finder(recording, arrival).find(writer or caller, first_text, first_word, caller)
    steps = division.steps_of(path, in_calls)
    sampler.pace.spend(min(time.thread_time() - began, 0.001))
    return Wait(math.fsum(end - start for start, end in in_calls), steps)


def _finder(recording: Recording, arrival: float) -> PathFinder:
    return PathFinder(arrival, recording.handler, recording, _tracks(recording), recording.workers)


def _tracks(recording: Recording) -> list[Track]:
    groups = dict.fromkeys((recording, *(track.group for track in tuple(recording.workers))))
    return [track for group in groups for track in group.tracks()]


def _time_on_path(
    recording: Recording, call: ModelCall, answering: ModelCall, path: Sequence[Piece]
) -> Interval | None:
    if call.start >= answering.start:
        return None
    end = answering.start if call.end is None else call.end
    caller = recording.callers.get(id(call))
    if caller is None:
        return (call.start, end) if call.end is not None and end <= answering.start else None
    return division.time_on_path(CallOnTrack(call.start, end, call.is_streamed, caller), path)


def stuck_in(recording: Recording | None, since: float) -> str | None:
    """The function in which the turn has been since this moment, or for longer."""
    if recording is None or recording.closed_at is not None:
        return None
    live = [track for track in _tracks(recording) if track.probe is not None and track.stretches]
    tops = [track for track in live if track.parent not in live]
    workers = [t for t in tops if any(w.descends_from(t) for w in tuple(recording.workers))]
    if recording.handler in tops and not workers:
        tops = [recording.handler]
    found = _best([_waits_in(track, live, 0) for track in workers or tops])
    if found is None or found[0].place is None or found[1] > since:
        return None
    return found[0].place.function


def _waits_in(track: Track, live: Sequence[Track], depth: int) -> tuple[Stretch, float]:
    """The stretch of the innermost work that this track waits for, and since when it is there."""
    stretches = track.stretches
    last = first = next((each for each in reversed(stretches) if each.place), stretches[-1])
    function = last.place and last.place.function
    for each in reversed(stretches):
        if (each.place and each.place.function) != function and not each.waits_for_its_loop:
            break
        first = each
    own = last, first.start
    # A library's wait for a message, as in middleware's `call_next`, is one for its own task.
    is_direct = last.place is not None and last.place.library in (None, *_WITH_QUEUES)
    is_own_wait = last.awaits is Awaits.MESSAGE and _whose(last) is Whose.PROGRAM and is_direct
    if last.awaits is Awaits.OUTSIDE or is_own_wait or depth >= _MOST_NESTED_WORK:
        return own
    children = [each for each in live if each.parent is track]
    awaited = [each for each in children if each.is_awaited or each.kind is not Kind.TASK]
    inner = _best([_waits_in(each, live, depth + 1) for each in awaited])
    return inner if inner is not None and _whose(inner[0]) >= _whose(last) else own


def _whose(stretch: Stretch) -> int:
    return -1 if stretch.place is None else stretch.place.whose


def _best(found: Sequence[tuple[Stretch, float]]) -> tuple[Stretch, float] | None:
    def telling(each: tuple[Stretch, float]) -> tuple[int, bool, float]:
        return _whose(each[0]), each[0].awaits is not Awaits.MESSAGE, -each[1]

    return max(found, key=telling, default=None)
