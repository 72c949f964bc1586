"""Divides a path into model calls and steps. This is arithmetic only."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from firsttoken import semconv
from firsttoken.turns.steps.path import Piece
from firsttoken.turns.steps.tracks import Awaits, Kind, Place, Track

MOST_STEPS = 32
SHORTEST_STEP_SECONDS = 0.02
#: A call that the path leaves or joins this close to one of its ends was on it to that end.
_SAMPLING_ERROR_SECONDS = 0.04
#: A thread that can run gets a processor within this long, even on a busy machine.
_LONGEST_TURN_TO_RUN = 0.1
#: Code that runs shares the interpreter and the processors, so it may get no more than this.
_LEAST_SHARE_OF_RUNNING = 0.15

Interval = tuple[float, float]


class CallOnTrack(NamedTuple):
    start: float
    end: float
    is_streamed: bool
    #: The work that started it.
    track: Track


@dataclass(slots=True)
class Step:
    start: float
    duration: float
    place: Place
    #: None where the system does not tell whether a thread runs.
    state: str | None
    blocks_loop: bool


def time_on_path(call: CallOnTrack, path: Sequence[Piece]) -> Interval | None:
    shared = [
        piece
        for piece in path
        if piece.start < call.end and piece.end > call.start and _waits_for(piece, call)
    ]
    if not shared:
        return None
    start, end = shared[0].start, shared[-1].end
    return (
        call.start if start < call.start + _SAMPLING_ERROR_SECONDS else start,
        call.end if end > call.end - _SAMPLING_ERROR_SECONDS else end,
    )


def _waits_for(piece: Piece, call: CallOnTrack) -> bool:
    track, stretch = piece.track, piece.stretch
    if track is call.track:
        return True
    if stretch is None or piece.is_held_up:
        return False
    ends_with_it = abs(piece.end - call.end) < _SAMPLING_ERROR_SECONDS
    is_a_join = stretch.awaits is Awaits.END and call.track.kind is not Kind.TASK
    if is_a_join and ends_with_it:
        return True  # Of a chain of threads that end at once, the path may have missed the last.
    if not call.is_streamed or not stretch.reads_stream:
        return False
    # A framework may read each chunk in a new task or job. Another stream may be read beside it.
    return ends_with_it or (piece.end < call.end and _are_kin(track, call.track))


def _are_kin(reader: Track, starter: Track) -> bool:
    """The starter may have handed the stream to its child, or have ended and left it to others."""
    has_ended = starter.last_alive is not None and starter.last_alive <= reader.began
    return reader.descends_from(starter) or has_ended


def joined(intervals: Sequence[Interval]) -> list[Interval]:
    """In order, and with those that overlap made one."""
    found: list[Interval] = []
    for start, end in sorted(intervals):
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(end, found[-1][1])
        elif end > start:
            found.append((start, end))
    return found


def steps_of(path: Sequence[Piece], in_calls: Sequence[Interval]) -> list[Step]:
    """The named parts of the path outside the `joined` intervals, in order."""
    pieces = [part for piece in path if piece.place for part in _outside(piece, in_calls)]
    steps: list[Step] = []
    for _, run in itertools.groupby(pieces, _function_and_role):
        steps += _steps_of_one_function(list(run))
    # A function that one sample found may have taken no time at all.
    seconds: dict[str, float] = {}
    samples: dict[str, int] = {}
    for piece in pieces:
        function, length = _function_and_role(piece)[0], piece.end - piece.start
        seconds[function] = seconds.get(function, 0.0) + length
        stretch = None if length > _SAMPLING_ERROR_SECONDS else piece.stretch
        samples[function] = samples.get(function, 0) + (2 if stretch is None else stretch.samples)
    return [
        step
        for step in steps
        if seconds[step.place.function] >= SHORTEST_STEP_SECONDS
        and samples[step.place.function] >= 2
        and step.duration >= SHORTEST_STEP_SECONDS / 4
    ]


def longest(steps: Sequence[Step], most: int = MOST_STEPS) -> list[Step]:
    """In their order."""
    kept = sorted(steps, key=lambda step: -step.duration)[:most]
    return sorted(kept, key=lambda step: step.start)


def _outside(piece: Piece, intervals: Sequence[Interval]) -> Iterator[Piece]:
    at = piece.start
    for start, end in intervals:
        if start < piece.end and end > at:
            if start > at:
                yield piece._replace(start=at, end=start)
            at = end
    if at < piece.end:
        yield piece if at == piece.start else piece._replace(start=at)


def _function_and_role(piece: Piece) -> tuple[str, bool, bool, bool]:
    blocks_loop = piece.stretch is not None and piece.stretch.blocks_loop
    function = piece.place.function if piece.place else ""
    return function, piece.is_queued, piece.is_held_up, blocks_loop


def _steps_of_one_function(pieces: Sequence[Piece]) -> Iterator[Step]:
    """Pieces in a row are one step while their state lasts, and their library if that is long."""
    joint: list[Piece] = []
    joint_state = None
    for piece, state in zip(pieces, _states(pieces), strict=True):
        if joint and (state != joint_state or not _goes_on(joint, piece)):
            yield _step(joint, joint_state)
            joint = []
        joint.append(piece)
        joint_state = state
    yield _step(joint, joint_state)


def _goes_on(joint: Sequence[Piece], piece: Piece) -> bool:
    if piece.start - joint[-1].end > 1e-6:
        return False
    if piece.end - piece.start < _LONGEST_TURN_TO_RUN:
        return True
    long = (each for each in joint if each.end - each.start >= _LONGEST_TURN_TO_RUN)
    return next(long, piece).place == piece.place


def _step(pieces: Sequence[Piece], state: str | None) -> Step:
    seconds: dict[Place, float] = {}
    for piece in pieces:
        if piece.place is not None:
            seconds[piece.place] = seconds.get(piece.place, 0.0) + piece.end - piece.start
    first = pieces[0]
    place = max(seconds, key=seconds.__getitem__)
    return Step(
        first.start, pieces[-1].end - first.start, place, state, _function_and_role(first)[3]
    )


def _states(pieces: Sequence[Piece]) -> list[str | None]:
    """A short piece says little by itself, so those of one function are judged together."""
    if pieces[0].is_queued or pieces[0].is_held_up:
        state = semconv.STATE_QUEUED if pieces[0].is_queued else semconv.STATE_HELD_UP
        return [state] * len(pieces)
    stretches = [piece.stretch for piece in pieces if piece.stretch is not None]
    is_waiting = [
        each.cpu is None
        or (not each.keeps_moving and each.last_seen - each.first_seen >= _LONGEST_TURN_TO_RUN)
        for each in stretches
    ]
    rest = [each for each, waits in zip(stretches, is_waiting, strict=True) if not waits]
    seconds = sum(each.last_seen - each.start for each in rest)
    state_of_rest: str | None = semconv.STATE_WAITING
    is_a_fringe = any(is_waiting) and seconds < _SAMPLING_ERROR_SECONDS
    if not is_a_fringe:
        if sum(each.cpu or 0.0 for each in rest) >= _LEAST_SHARE_OF_RUNNING * seconds:
            state_of_rest = semconv.STATE_RUNNING
        elif any(each.may_have_run for each in rest):
            state_of_rest = None
    return [semconv.STATE_WAITING if waits else state_of_rest for waits in is_waiting]
