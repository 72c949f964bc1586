"""Samples work that is for nobody while a question may be in a queue: it may be that one's worker.

Whose worker it is shows only as it calls a model, and by then its steps are over.
"""

import collections
from typing import Any, Protocol

from firsttoken.timing import clock
from firsttoken.turns.steps.groups import Group, track_of
from firsttoken.turns.steps.probes import Round
from firsttoken.turns.steps.sampler import sampler
from firsttoken.turns.steps.tracks import Kind, Track

_MOST_GROUPS = 64
_MOST_KNOWN_WORKERS = 32
_CHECK_SECONDS = 0.1


class Question(Protocol):
    def may_be_queued(self, now: float) -> bool: ...


#: The recordings whose questions a worker may take up.
awaited_by: set[Question] = set()
_checked_at = 0.0


class KnownWorker:
    """A task or a thread that outlives the questions that it serves."""

    #: Its latest model call, and the `id` of the recording that this was for.
    last_call: Any = None
    last_served = 0

    def __init__(self, track: Track) -> None:
        self.kind, self.probe = track.kind, track.probe

    def sample_again(self) -> None:
        track = Track(self.kind, _Unclaimed(), None, None, clock.now())
        if (probe := self.probe.again_for(track)) is not None:
            self.probe = probe
            track.group.adopt(track, probe)


_known: collections.OrderedDict[tuple[Kind, int], KnownWorker] = collections.OrderedDict()


class _Unclaimed(Group):
    def sample(self, this: Round) -> None:
        if are_awaited(this.now):
            super().sample(this)
        else:
            self.close()


def are_awaited(now: float) -> bool:
    global _checked_at
    if now - _checked_at > _CHECK_SECONDS:
        _checked_at = now
        awaited_by.difference_update([q for q in awaited_by.copy() if not q.may_be_queued(now)])
    return bool(awaited_by)


def expect_one_for(question: Question) -> None:
    awaited_by.add(question)
    for worker in tuple(_known.values()):
        worker.sample_again()


def group_for_work_of(parent: Track | None) -> Group | None:
    if not are_awaited(clock.now()):
        return None
    if parent is not None and parent.created is not None:
        return parent.group  # type: ignore[no-any-return]
    unclaimed = sum(type(each) is _Unclaimed for each in tuple(sampler.subjects))
    return _Unclaimed() if unclaimed < _MOST_GROUPS else None


def track_of_running(task: Any) -> Track:
    return track_of(task) or _Unclaimed().add_running(task)


def note_call(track: Track, call: Any, recording: object) -> float | None:
    """A worker that was there before the question calls a model for it.

    Returns when the worker's last call for another question ended, if that is known.
    """
    if track.probe is None:
        return None
    key = track.kind, track.probe.key
    worker = _known.pop(key, None)
    if worker is None or getattr(worker.probe, "task", True) is None:
        worker = KnownWorker(track)
    _known[key] = worker
    while len(_known) > _MOST_KNOWN_WORKERS:
        _known.popitem(last=False)
    before = None if worker.last_served == id(recording) else worker.last_call
    worker.last_call, worker.last_served = call, id(recording)
    return None if before is None else before.end


def forget_all() -> None:
    awaited_by.clear()
    _known.clear()
