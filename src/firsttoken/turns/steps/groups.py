"""The tracks that are sampled together: those of one turn, or of work that is for nobody yet."""

import sys
from typing import Any

from firsttoken.timing import clock
from firsttoken.turns.steps import probes
from firsttoken.turns.steps.probes import LoopProbe, Round, TaskProbe, ThreadProbe
from firsttoken.turns.steps.sampler import sampler
from firsttoken.turns.steps.tracks import Kind, Stretch, Track

_MOST_LIVE_TRACKS = 512
_MOST_TRACKS = 1_024
_MOST_LOOPS = 8


def running_task() -> Any:
    asyncio: Any = sys.modules.get("asyncio")
    loop = asyncio and asyncio._get_running_loop()
    return asyncio.current_task(loop) if loop else None


def track_of(task: Any) -> Track | None:
    """That of this task, or with no task, of this thread."""
    if task is None:
        return probes.of_thread.get(probes.thread_id())
    track = probes.of_task.get(id(task))
    return track if getattr(track and track.probe, "task", None) is task else None


class Group:
    is_for_nobody = True
    has_calls = False
    closed_at: float | None = None
    _loops: tuple[LoopProbe, ...] = ()

    def __init__(self) -> None:
        self.live: set[Track] = set()
        #: Those that have ended, if a sample found them.
        self.ended: list[Track] = []

    @property
    def has_something_to_show(self) -> bool:
        return bool(self.live)

    def add_task(self, track: Track, task: Any) -> None:
        self._add(track, TaskProbe, task, LoopProbe.of(task.get_loop()))

    def add_this_thread(self, track: Track) -> None:
        self._add(track, ThreadProbe)

    def add_running(self, task: Any, created: float | None = None) -> Track:
        """The task that runs now, or else this thread, works for this group from now on."""
        now = clock.now()
        if (before := track_of(task)) is not None:
            before.group.end_track(before, now, now)
        track = Track(Kind.THREAD if task is None else Kind.TASK, self, None, created, now)
        if task is None:
            self.add_this_thread(track)
        else:
            self.add_task(track, task)
        return track

    def _add(self, track: Track, probe: Any, *arguments: Any) -> None:
        if self.closed_at is None and len(self.live) < _MOST_LIVE_TRACKS:
            self.adopt(track, probe(track, *arguments))

    def adopt(self, track: Track, probe: Any) -> None:
        if type(probe) is TaskProbe and probe.loop not in self._loops:
            self._loops = (*self._loops[-_MOST_LOOPS:], probe.loop)
        track.probe = probe
        self.live.add(track)
        sampler.look_at(self)

    def end_track(self, track: Track, last_alive: float | None, ended_by: float | None) -> None:
        """Without these times, it is only no longer sampled."""
        probe, track.probe = track.probe, None
        if probe is not None:
            track.last_alive, track.ended_by = last_alive, ended_by
            if track.stretches:
                self.ended.append(track)
                del self.ended[:-_MOST_TRACKS]
            self.live.discard(track)
            probe.let_go(track)

    def task_was_freed(self, track: Track, _: object) -> None:
        """This is the last chance to tell the winner of a race from those that were cancelled."""
        if track.stretches:
            self.note_ended_tasks()
        else:
            self.end_track(track, track.began, clock.now())

    def note_ended_tasks(self) -> None:
        now = clock.now()
        for track in tuple(self.live):
            if type(probe := track.probe) is TaskProbe:
                probe.note_end(track, now)

    def sample(self, this: Round) -> None:
        now = this.now
        for loop in self._loops:
            if loop.sampled_at != now:
                loop.sample(this)
        for track in tuple(self.live):
            if (probe := track.probe) is None:
                continue
            # Most samples find a task waiting for the same future, so that case is written out.
            future = probe.future and probe.future()
            if future is not None and future._state == "PENDING":
                stretch = track.stretches[-1]
                stretch.last_seen = now
                if stretch.keeps_moving:
                    stretch.keeps_moving, stretch.samples = False, 2
            elif track.began <= now:
                probe.sample(track, this)

    def close(self) -> None:
        now = clock.now()
        self.closed_at = self.closed_at or now
        self.note_ended_tasks()
        for track in tuple(self.live):
            # No sample will come to show that it has left its place, as the path needs to know.
            if track.stretches and (probe := track.probe) is not None and probe.has_moved():
                track.stretches.append(Stretch(None, now, now, now))
            self.end_track(track, None, None)

    def tracks(self) -> list[Track]:
        return list(dict.fromkeys((*tuple(self.live), *self.ended)))
