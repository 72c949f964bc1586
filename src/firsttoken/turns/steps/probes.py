"""Takes one sample of a task, a thread or an event loop. Nothing here keeps a frame or a task."""

import _thread
import functools
import sys
import time
import weakref
from types import FrameType
from typing import Any

from firsttoken.guard import raise_if_interruption
from firsttoken.turns.steps import places, stacks, tracks
from firsttoken.turns.steps.path import is_long
from firsttoken.turns.steps.tracks import REACH_OF_A_SAMPLE, Awaits, Hold, Stretch, Track, Whose

_MOST_HOLDS = 64
_MOST_STRETCHES = 2_048
#: A sample that comes this much later than it was due may have waited for the GIL.
_LATE_SECONDS = 0.02
_WAITING_PACKAGES = ("asyncio", "anyio", "_asyncio")

#: The tracks of the tasks that are sampled, by the task's `id`, and of threads by theirs.
of_task: dict[int, Track] = {}
of_thread: dict[int, Track] = {}
thread_id = _thread.get_ident
_loops: "weakref.WeakKeyDictionary[Any, LoopProbe]" = weakref.WeakKeyDictionary()


class Round:
    """One sample of everything."""

    #: Some work was in a place for only one sample, so there is more to see by looking sooner.
    saw_brief_stay = False
    _frames: dict[int, FrameType] | None = None

    def __init__(self, now: float, due: float, previous: float, process_cpu: float) -> None:
        """`process_cpu` is what the other threads have used since the `previous` round."""
        self.now, self.previous, self.process_cpu = now, previous, process_cpu
        # Code that keeps the GIL lets us look only as it ends. It was there when we were due.
        was_kept_out = now - due > _LATE_SECONDS and process_cpu > 0.2 * (now - previous)
        self.boundary = (previous + due) / 2
        if not was_kept_out:
            self.boundary = max((previous + now) / 2, now - REACH_OF_A_SAMPLE)

    @property
    def frames(self) -> dict[int, FrameType]:
        if self._frames is None:
            self._frames = stacks.innermost_frames()
        return self._frames

    def start_for(self, track: Track) -> float:
        """When the track is taken to have reached the place in which this round has found it."""
        is_new = not track.stretches and track.began >= self.previous
        if is_new and self.now - track.began <= max(REACH_OF_A_SAMPLE, self.now - self.boundary):
            return min(track.began, self.now)
        return min(max(self.boundary, track.began), self.now)


class _ThreadClock:
    """Made in the thread that it times: asking for an ended thread's clock can crash."""

    def __init__(self) -> None:
        self.thread = _thread.get_ident()
        find = getattr(time, "pthread_getcpuclockid", None)
        self._id = None if find is None else find(self.thread)
        self._read = time.thread_time()
        self._instruction: tuple[int, int] | None = None

    def has_advanced(self) -> bool:
        try:
            return self._id is not None and time.clock_gettime(self._id) > self._read
        except OSError:  # The thread has ended.
            raise_if_interruption()
            return True

    def used(self, this: Round) -> tuple[float, bool]:
        """Its CPU time since the last reading, and whether it may have used more than that."""
        if self._id is not None:
            before, self._read = self._read, time.clock_gettime(self._id)
            return self._read - before, False
        frame = this.frames.get(self.thread)
        before_at, at = self._instruction, frame and (id(frame.f_code), frame.f_lasti)
        self._instruction = at
        if at != before_at:
            return max(this.process_cpu, 1e-9), False
        return 0.0, this.process_cpu > 0.1 * (this.now - this.previous)


def _stay(stretch: Stretch, now: float) -> None:
    stretch.last_seen, stretch.keeps_moving = now, False
    stretch.samples += 1


def _stays_in_its_call(track: Track, now: float) -> bool:
    """Time in a model call is no step, so there is no need to follow the SDK from line to line."""
    call = track.call and track.call()
    if call is None or call.end is not None or call.first_text is not None or not track.stretches:
        return False
    last = track.stretches[-1]
    if last.first_seen < call.start or last.blocks_loop or last.place is None:
        return False
    last.last_seen, last.awaits = now, Awaits.OUTSIDE
    return True


def _add(track: Track, stretch: Stretch, frames: list[FrameType], this: Round) -> None:
    stretches = track.stretches
    if stretches and stretches[-1].keeps_moving and stretches[-1].place != stretch.place:
        this.saw_brief_stay = this.saw_brief_stay or not track.group.has_calls
    if len(stretches) >= _MOST_STRETCHES:
        stretches = track.stretches = stretches[_MOST_STRETCHES // 2 :]
    tracks.append(stretches, stretch)
    place, entry = stretch.place, track.entry
    may_have_queued = track.kind is tracks.Kind.JOB or track.group.is_for_nobody
    if may_have_queued and place is not None and (entry is None or entry.whose < place.whose):
        track.entry = places.entry_of(frames, place.whose) or entry


class ThreadProbe:
    future = None

    def __init__(self, track: Track, clock: _ThreadClock | None = None) -> None:
        self._clock = clock or _ThreadClock()
        self.key = self._clock.thread
        of_thread[self.key] = track

    def again_for(self, track: Track) -> "ThreadProbe | None":
        return None if self.key in of_thread else ThreadProbe(track, self._clock)

    def sample(self, track: Track, this: Round) -> None:
        try:
            cpu, may_have_run = self._clock.used(this)
        except OSError:  # The thread has ended.
            raise_if_interruption()
            track.group.end_track(track, this.previous, this.now)
            return
        if not cpu and not may_have_run and track.stretches:
            _stay(track.stretches[-1], this.now)
            return
        if _stays_in_its_call(track, this.now):
            return
        frames = stacks.frames_of_thread(this.frames.get(self.key))
        sight = places.look_at(frames)
        if track.probe is self:  # Otherwise the thread has gone on to other work meanwhile.
            start = this.start_for(track)
            stretch = Stretch(sight.place, start, this.now, this.now, *sight[1:])
            stretch.cpu, stretch.may_have_run = min(cpu, this.now - this.previous), may_have_run
            _add(track, stretch, frames, this)

    def has_moved(self) -> bool:
        return self._clock.has_advanced()

    def let_go(self, track: Track) -> None:
        if of_thread.get(self.key) is track:
            of_thread.pop(self.key, None)


class LoopProbe:
    """Finds the task that is running, whoever's it is."""

    def __init__(self, loop: Any) -> None:
        self._loop = weakref.ref(loop)
        self._clock = _ThreadClock()
        self._greenlet: Any = None
        self.holds: list[Hold] = []
        self._holder_id: int | None = None
        self.sampled_at = 0.0
        #: What the latest round found running: a task's `id`, and where it was.
        self.running: tuple[int, Stretch] | None = None

    @staticmethod
    def of(loop: Any) -> "LoopProbe":
        """Call this in the loop's own thread."""
        probe = _loops.get(loop)
        if probe is None or probe._clock.thread != _thread.get_ident():
            probe = _loops[loop] = LoopProbe(loop)
        probe.note_greenlet()
        return probe

    def note_greenlet(self) -> None:
        if self._greenlet is None and (greenlet := stacks.root_greenlet()) is not None:
            self._greenlet = weakref.ref(greenlet)

    def running_task(self) -> Any:
        loop = self._loop()
        return None if loop is None else sys.modules["asyncio"].current_task(loop)

    def frames(self, task: Any, this: Round) -> list[FrameType]:
        greenlet = None if self._greenlet is None else self._greenlet()
        return stacks.frames_on_loop(this.frames.get(self._clock.thread), task, greenlet)

    def sample(self, this: Round) -> None:
        if self.sampled_at == this.now:
            return
        was_sampled = self.sampled_at == this.previous
        self.sampled_at, self.running = this.now, None
        try:
            cpu, may_have_run = self._clock.used(this)
        except OSError:  # The thread has ended.
            raise_if_interruption()
            return
        if (task := self.running_task()) is None:
            self._holder_id = None
            return
        goes_on = was_sampled and self._holder_id == id(task)
        if goes_on and not cpu and not may_have_run:
            _stay(self.holds[-1].stretches[-1], this.now)
            self.running = id(task), self.holds[-1].stretches[-1]
            return
        place, _, reads_stream = places.look_at(self.frames(task, this))
        if self.running_task() is not task:  # The frames may be those of what ran next.
            self._holder_id = None
            return
        now, cpu = this.now, min(cpu, this.now - this.previous)
        stretch = Stretch(place, this.boundary, now, now, Awaits.OUTSIDE, reads_stream, True)
        stretch.cpu, stretch.may_have_run = cpu, may_have_run
        self.running = id(task), stretch
        if goes_on and len(self.holds[-1].stretches) < _MOST_STRETCHES:
            tracks.append(self.holds[-1].stretches, stretch)
            return
        self._holder_id, hold = id(task), Hold(of_task.get(id(task)), [stretch])
        if self.holds and not is_long(self.holds[-1]):
            self.holds[-1] = hold
        else:
            self.holds.append(hold)
            del self.holds[:-_MOST_HOLDS]


class TaskProbe:
    def __init__(self, track: Track, task: Any, loop: LoopProbe) -> None:
        self._task = weakref.ref(task, functools.partial(track.group.task_was_freed, track))
        self.loop, self.key = loop, id(task)
        #: The future that it was waiting for at the last sample.
        self.future: weakref.ref[Any] | None = None
        self._is_held_by: Stretch | None = None
        track.holds = loop.holds
        of_task[self.key] = track

    def again_for(self, track: Track) -> "TaskProbe | None":
        task = self._task()
        return None if task is None or self.key in of_task else TaskProbe(track, task, self.loop)

    @property
    def task(self) -> Any:
        return self._task()

    def note_end(self, track: Track, now: float) -> bool:
        if (task := self._task()) is not None:
            if not task.done():
                # It may be gone by the next look, so what it has been told counts until then.
                track.was_cancelled = _is_being_cancelled(task) or None
                return False
            track.was_cancelled = task.cancelled()
        last_alive = track.stretches[-1].last_seen if track.stretches else track.began
        track.group.end_track(track, last_alive, now)
        return True

    def sample(self, track: Track, this: Round) -> None:
        loop, task = self.loop, self._task()
        loop.sample(this)
        future = getattr(task, "_fut_waiter", None)
        self.future, is_waiting = None, future is not None and not _is_done(future)
        if self.note_end(track, this.now) or _stays_in_its_call(track, this.now):
            return
        if loop.running is not None and loop.running[0] == self.key:
            self._sample_running(track, loop.running[1], task, this)
        elif is_waiting:
            self._sample_suspended(track, task, future, this)
        elif track.stretches and track.stretches[-1].waits_for_its_loop:
            _stay(track.stretches[-1], this.now)
        else:
            self._is_held_by = None
            _add(track, Stretch(None, this.start_for(track), this.now, this.now), [], this)

    def _sample_running(self, track: Track, seen: Stretch, task: Any, this: Round) -> None:
        if seen is self._is_held_by:
            _stay(track.stretches[-1], this.now)
            return
        self._is_held_by, start = seen, this.start_for(track)
        stretch = Stretch(seen.place, start, this.now, this.now, seen.awaits, seen.reads_stream)
        stretch.blocks_loop, stretch.cpu, stretch.may_have_run = True, seen.cpu, seen.may_have_run
        is_named = track.entry is not None and track.entry.whose is Whose.PROGRAM
        needs_frames = track.group.is_for_nobody and not is_named
        _add(track, stretch, self.loop.frames(task, this) if needs_frames else [], this)

    def _sample_suspended(self, track: Track, task: Any, future: Any, this: Round) -> None:
        frames = stacks.frames_of_suspended(task)
        awaits_a_task = hasattr(future, "get_coro") or hasattr(future, "_children")
        sight = places.look_at(frames, awaits_a_task=awaits_a_task)
        if _is_done(future) or task._fut_waiter is not future:
            return  # It has gone on while we looked.
        self._is_held_by, start = None, this.start_for(track)
        _add(track, Stretch(sight.place, start, this.now, this.now, *sight[1:]), frames, this)
        self.future = weakref.ref(future) if _state_of(future) else None
        for each in tuple(track.group.live) if sight.awaits.is_an_end else (track,):
            if not each.is_awaited and isinstance(probe := each.probe, TaskProbe):
                each.is_awaited = _is_awaited(probe.task)

    def has_moved(self) -> bool:
        future = None if self.future is None else self.future()
        return future is None or _is_done(future)

    def let_go(self, track: Track) -> None:
        if of_task.get(self.key) is track:
            of_task.pop(self.key, None)


def _state_of(future: Any) -> str | None:
    """None unless it is asyncio's. Others, such as Granian's, may not be safe to call from here."""
    return getattr(future, "_state", None)


def _is_done(future: Any) -> bool:
    return _state_of(future) in ("FINISHED", "CANCELLED")


def _is_being_cancelled(task: Any) -> bool:
    if _state_of(getattr(task, "_fut_waiter", None)) == "CANCELLED":
        return True
    return hasattr(task, "cancelling") and task.cancelling() > 0


def _is_awaited(task: Any) -> bool:
    """A task in the background has no callback, or one of the program's own."""
    for callback, _ in getattr(task, "_callbacks", None) or ():
        function = callback.func if type(callback) is functools.partial else callback
        module = getattr(function, "__module__", None) or type(function).__module__
        is_a_wakeup = hasattr(getattr(function, "__self__", None), "get_coro")
        if is_a_wakeup or module.partition(".")[0] in _WAITING_PACKAGES:
            return True
    return False


def forget_all() -> None:
    of_task.clear()
    of_thread.clear()
    _loops.clear()
