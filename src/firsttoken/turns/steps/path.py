"""Finds the path: the chain of work that a moment really waited for. This is arithmetic only.

It goes backwards in time. Where a track waited for other work, the path moves to the work that
ended the wait. At a track's start, it moves to the work that created it. Where nothing shows what
ended a wait, the path stays with the code that waited, which is true if less precise.
"""

import bisect
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from firsttoken.turns.steps.tracks import (
    REACH_OF_A_SAMPLE,
    Awaits,
    Hold,
    Kind,
    Place,
    Stretch,
    Track,
    Whose,
)

#: A busy event loop takes up to this long to pass the end of one task on to the one that waits.
_WAKING_SECONDS = 0.03
_MOST_NESTED_DETOURS = 16
_FIRST_SEEN = operator.attrgetter("first_seen")


class Piece(NamedTuple):
    """A part of the path. With no place, nothing is known of where the work was."""

    track: Track
    start: float
    end: float
    place: Place | None = None
    stretch: Stretch | None = None
    is_queued: bool = False
    #: The stretch is that of another request, which held the track's event loop.
    is_held_up: bool = False


class _Cursor(NamedTuple):
    track: Track
    #: The path is known from here on.
    until: float
    #: Samples that were taken from this moment on show what came after `until`.
    horizon: float


def is_long(hold: Hold) -> bool:
    """One sample of a busy loop finds some task in it, which is no sign that the task held it."""
    first, last = hold.stretches[0], hold.stretches[-1]
    return last.last_seen - first.start >= _WAKING_SECONDS


class PathFinder:
    def __init__(
        self,
        arrival: float,
        handler: Track | None,
        group: object,
        tracks: Sequence[Track],
        workers: Mapping[Track, float],
    ) -> None:
        """`workers` are other groups' tracks that called for the turn, and when they were free."""
        self._arrival, self._handler, self._group = arrival, handler, group
        self._tracks, self._workers = tracks, workers
        self._pieces: list[Piece] = []
        self._followed: set[Stretch] = set()
        #: For each track that was awaited, the place of the code that awaited it.
        self._awaited_at: dict[Track, Place | None] = {}
        self._reader: Track | None = None
        self._entry: Place | None = None

    def find(
        self, track: Track, since: float, until: float, reader: Track | None = None
    ) -> list[Piece]:
        """The path to what `track` did at `until`, in order. `reader` was reading the answer."""
        self._pieces, self._reader, self._entry = [], reader, None
        self._follow(_Cursor(track, until, until), since, 0)
        return self._pieces[::-1]

    def _follow(self, start: _Cursor, floor: float, depth: int) -> None:
        cursor: _Cursor | None = start
        while cursor is not None and cursor.until > floor:
            track = cursor.track
            if (entry := track.entry) and entry.whose >= (self._entry or entry).whose:
                self._entry = entry
            stretch = _stretch_before(track, cursor.horizon)
            if stretch is None or self._was_not_ours_yet(cursor, stretch):
                cursor = self._before_the_start(cursor, stretch, floor)
            else:
                cursor = self._before_the_stretch(cursor, stretch, floor, depth)

    def _add(self, piece: Piece, floor: float) -> None:
        if piece.end > piece.start and piece.end > floor:
            self._pieces.append(piece if piece.start >= floor else piece._replace(start=floor))

    # Within a track

    def _before_the_stretch(
        self, cursor: _Cursor, stretch: Stretch, floor: float, depth: int
    ) -> _Cursor:
        track, until, horizon = cursor
        begin = min(max(stretch.start, self._workers.get(track, -math.inf)), until)
        holds = _holds_before(cursor, stretch) if stretch.cpu is None else []
        free_until = max(holds[-1].stretches[0].start, begin) if holds else until
        waker = self._waker(cursor, stretch, min(free_until, stretch.last_seen), holds)
        if waker is None:
            self._add_holds(track, holds, max(begin, floor), until)
            end = min(free_until, stretch.last_seen + REACH_OF_A_SAMPLE)
            self._add(Piece(track, max(begin, end), free_until), floor)
            self._add(Piece(track, begin, end, self._place_of(track, stretch), stretch), floor)
            return _Cursor(track, begin, stretch.first_seen)

        self._followed.add(stretch)
        if stretch.awaits.is_an_end:
            self._awaited_at[waker] = self._place_of(track, stretch)
        if waker.ended_by is not None and waker.ended_by < until:
            self._add_holds(track, holds, max(waker.ended_by, floor), until)
            until = waker.ended_by
        there = _Cursor(waker, until, horizon)
        # Such work may have been waited for, but not before this wait began.
        if waker.was_cancelled or waker.group is not track.group:
            if depth < _MOST_NESTED_DETOURS:
                self._follow(there, max(begin, floor), depth + 1)
            return _Cursor(track, min(begin, until), stretch.first_seen)
        return there

    def _place_of(self, track: Track, stretch: Stretch) -> Place | None:
        """Work with no code of the program's, as `to_thread(time.sleep)`, goes to who awaits it."""
        place, outer = stretch.place, self._awaited_at.get(track)
        if (
            outer is None
            or stretch.waits_for_its_loop
            or (place is not None and place.whose >= outer.whose)
        ):
            return place
        if outer.whose is Whose.LIBRARY:
            return outer
        package = None if place is None else place.function.partition(".")[0]
        return outer._replace(library=package or outer.library)

    def _add_holds(self, track: Track, holds: Sequence[Hold], floor: float, until: float) -> None:
        for hold in holds:
            is_foreign = hold.holder is None or hold.holder.group is not track.group
            for each in reversed(hold.stretches):
                end = min(until, each.last_seen + REACH_OF_A_SAMPLE)
                self._add(Piece(track, each.start, end, each.place, each, False, is_foreign), floor)
                until = min(until, each.start)

    # What ended a wait

    def _waker(
        self, cursor: _Cursor, wait: Stretch, waited_until: float, holds: Sequence[Hold]
    ) -> Track | None:
        if wait.awaits is Awaits.OUTSIDE or wait in self._followed:
            return None
        waiter, since = cursor.track, max(waited_until - _WAKING_SECONDS, wait.start)
        holders = [hold.holder for hold in holds]

        def likelihood(found: tuple[Track, Stretch | None, float]) -> tuple[object, ...]:
            track, last, at = found
            if last is not None and last.waits_for_its_loop:
                last = _stretch_before(track, last.first_seen)
            return (
                track is self._reader,
                not track.was_cancelled,
                last is None or last.awaits is not Awaits.MESSAGE,
                track in holders,
                wait.awaits.is_an_end and track.parent is waiter,
                track.was_cancelled is False,
                at,
                at if last is None else last.last_seen,
            )

        others = [track for track in self._tracks if track is not waiter]
        if wait.awaits is Awaits.MESSAGE:
            found = list(self._that_moved(others, since, cursor.horizon))
        else:
            others = [track for track in others if _could_be_awaited(track, waiter)]
            found = list(_that_ended(others, since, cursor.horizon))
            if not found and wait.awaits is Awaits.END:
                found = _last_to_end(others, cursor, wait)
        best = max(found, key=likelihood, default=None)
        return None if best is None else best[0]

    def _that_moved(
        self, tracks: Sequence[Track], since: float, horizon: float
    ) -> Iterator[tuple[Track, Stretch | None, float]]:
        """Each with the stretch that it left, and the time by which it had left it."""
        for track in tracks:
            if (last := _stretch_before(track, horizon)) is None or last in self._followed:
                continue
            if last.first_seen >= since and (left := _stretch_before(track, last.first_seen)):
                yield track, left, last.first_seen
            elif last.last_seen >= horizon:
                # A stream that is read beside the path moves all the time, and so proves nothing.
                if last.keeps_moving and last.reads_stream and self._reader is not None:
                    yield track, last, since
            else:
                later = (each.first_seen for each in track.stretches if each.first_seen >= horizon)
                if (at := next(later, track.ended_by)) is not None and at >= since:
                    yield track, last, min(at, horizon)

    # Before a track

    def _is_a_worker(self, track: Track) -> bool:
        """Whether it was there before the question, and serves others too."""
        return track.group is not self._group and (track.created or 0.0) < self._arrival

    def _was_not_ours_yet(self, cursor: _Cursor, stretch: Stretch) -> bool:
        track = cursor.track
        if not self._is_a_worker(track):
            return False
        is_idle = stretch.awaits is Awaits.MESSAGE and stretch.start <= self._hand_off(cursor.until)
        return is_idle or cursor.until <= self._workers.get(track, math.inf)

    def _before_the_start(
        self, cursor: _Cursor, stretch: Stretch | None, floor: float
    ) -> _Cursor | None:
        track, until = cursor.track, cursor.until
        if self._is_a_worker(track):
            busy_until = until if stretch is not None else self._workers.get(track, -math.inf)
            return self._before_the_hand_off(track, min(busy_until, until), until, floor)
        self._add(Piece(track, track.began, until), floor)
        if track is self._handler or track.created is None:
            return None
        created = min(track.created, until)
        if track.kind is Kind.JOB:
            place = track.entry or self._awaited_at.get(track) or self._entry
            self._add(Piece(track, created, min(track.began, until), place, is_queued=True), floor)
        parent = track.parent
        if track.group is not self._group and (parent is None or self._is_a_worker(parent)):
            return self._before_the_hand_off(track, created, created, floor)
        if parent is None:  # A callback created it, as `run_coroutine_threadsafe` has one do.
            others = [each for each in self._tracks if each.began < created]
            moved = self._that_moved(others, created - _WAKING_SECONDS, created)
            parent = max(moved, key=lambda found: found[0].began, default=(self._handler,))[0]
        return None if parent is None else _Cursor(parent, created, created)

    def _before_the_hand_off(
        self, worker: Track, queued_until: float, until: float, floor: float
    ) -> _Cursor | None:
        hand_off = self._hand_off(until)
        self._add(Piece(worker, max(hand_off, queued_until), until), floor)
        self._add(Piece(worker, hand_off, queued_until, self._entry, is_queued=True), floor)
        self._workers = {}  # The path does not come back to them.
        return None if self._handler is None else _Cursor(self._handler, hand_off, hand_off)

    def _hand_off(self, before: float) -> float:
        """When the handler had ended, or had begun to wait for the worker."""
        if (handler := self._handler) is None:
            return self._arrival
        if handler.ended_by is not None and handler.ended_by <= before:
            return handler.ended_by
        last = _stretch_before(handler, before)
        return self._arrival if last is None else last.start


def _stretch_before(track: Track, horizon: float) -> Stretch | None:
    stretches = track.stretches
    index = bisect.bisect_left(stretches, horizon, key=_FIRST_SEEN)
    return stretches[index - 1] if index else None


def _that_ended(
    tracks: Sequence[Track], since: float, horizon: float
) -> Iterator[tuple[Track, Stretch | None, float]]:
    for track in tracks:
        alive, ended_by = track.last_alive, track.ended_by
        if alive is not None and ended_by is not None and alive < horizon and ended_by >= since:
            yield track, next(reversed(track.stretches), None), min(ended_by, horizon)


def _last_to_end(
    tracks: Sequence[Track], cursor: _Cursor, wait: Stretch
) -> list[tuple[Track, Stretch | None, float]]:
    """A crowded loop can be slow to wake a task. With none of its work left, it was no timeout."""
    children = [t for t in tracks if t.parent is cursor.track and t.began < wait.last_seen]
    if any(t.last_alive is None or t.last_alive >= cursor.horizon for t in children):
        return []
    ended = _that_ended(children, wait.first_seen, cursor.horizon)
    return sorted(ended, key=lambda found: found[2])[-1:]


def _could_be_awaited(track: Track, waiter: Track) -> bool:
    if track.kind is Kind.TASK and waiter.kind is Kind.TASK:
        return track.is_awaited and not waiter.descends_from(track)
    # A task can await a thread only through a future, and a driver's own thread does not end.
    if track.kind is Kind.THREAD and waiter.kind is Kind.TASK:
        return track.parent is waiter
    return track.parent is None or waiter.descends_from(track.parent)


def _holds_before(cursor: _Cursor, wait: Stretch) -> list[Hold]:
    """The holds, latest first, that kept the track's loop without a break until it went on."""
    found: list[Hold] = []
    is_any_to_blame = wait.waits_for_its_loop
    reaches = min(cursor.until, wait.last_seen) - _WAKING_SECONDS / 2
    for hold in reversed(tuple(cursor.track.holds)):
        first, last = hold.stretches[0], hold.stretches[-1]
        if last.last_seen < wait.start or (last.last_seen < reaches and not is_any_to_blame):
            break
        is_before = first.first_seen < cursor.horizon and first.start < cursor.until
        if is_before and hold.holder is not cursor.track and is_long(hold):
            found.append(hold)
            reaches = first.start - _WAKING_SECONDS
    return found
