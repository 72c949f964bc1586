"""The samples of one turn's work. The program's threads start them, and tell them of new work."""

import functools
import math
import os
import sys
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from firsttoken.guard import guarded, report_fault
from firsttoken.timing import clock
from firsttoken.turns.steps import probes, routes, sources, stacks, workers
from firsttoken.turns.steps.groups import Group, running_task, track_of
from firsttoken.turns.steps.probes import Round
from firsttoken.turns.steps.sampler import sampler
from firsttoken.turns.steps.tracks import Kind, Track

if TYPE_CHECKING:
    from firsttoken.turns.model_calls import ModelCall
    from firsttoken.turns.turn import Turn

LONGEST_TRIAL_SECONDS = 30.0
#: After its response, a question's work may take this long to come to its first model call.
_LONGEST_WAIT_FOR_A_CALL = 120.0
#: Between these numbers of turns, a further one is sampled only while the budget of CPU lasts.
_ALWAYS_AT_ONCE, _MOST_AT_ONCE = 64, 256
_MOST_CALLS = _MOST_WRITERS = 256
_CHECK_SECONDS = 0.1


class Recording(Group):
    is_for_nobody = False
    #: The task or thread in which the server runs the question's handler.
    handler: Track | None = None
    _route: routes.Route | None = None
    _checked_at = 0.0

    def __init__(self, turn: "Turn") -> None:
        super().__init__()
        self._turn, self._arrival = weakref.ref(turn), turn.arrival
        #: By the `id` of each model call, the work that made it.
        self.callers: dict[int, Track] = {}
        #: Other groups' tracks that have called for this turn, and since when they were free to.
        self.workers: dict[Track, float] = {}
        #: Each change of the work that writes to the user, while the first word is looked for.
        self.writers: list[tuple[float, Track | None]] = []
        self._handlers: list[Track] = []

    def add_handler(self, track: Track) -> None:
        self.handler = self.handler or track
        self._handlers.append(track)

    # In the sampler's thread

    def sample(self, this: Round) -> None:
        if (turn := self._turn()) is None:
            self.release()
            return
        while self._handlers and not turn.is_being_handled:
            self.end_track(self._handlers.pop(), this.previous, this.boundary)
        search = turn.search
        if search is not None and search.is_settled:
            self.close()
        elif this.now - self._checked_at < _CHECK_SECONDS or self._goes_on(turn, this.now):
            super().sample(this)
        else:
            self.close()

    def _goes_on(self, turn: "Turn", now: float) -> bool:
        self._checked_at = now
        # A route that is read from here while the framework is still noting it could be half right,
        # and the origin would keep it. So only the limit on a first request asks for it.
        is_past_trial = now - self._arrival >= LONGEST_TRIAL_SECONDS
        if self._route is None and is_past_trial:
            self.note_route(turn)
        if turn.has_ended or (turn.search is not None and turn.search.has_answered):
            return False
        if self.has_calls:
            return True
        if self._route is None or not self._route.has_had_a_turn:
            return not is_past_trial
        return not turn.has_responded or now - self._arrival < _LONGEST_WAIT_FOR_A_CALL

    def may_be_queued(self, now: float) -> bool:
        turn = self._turn()
        if turn is None or self.closed_at is not None or not self._goes_on(turn, now):
            return False
        return turn.question is not None or (not turn.has_responded and now - self._arrival < 1)

    # In the program's threads

    def note_route(self, turn: "Turn") -> None:
        origin = turn.origin
        method, template = origin.method, origin.find_route()
        was_sampled = routes.named(method, template).is_sampled
        self._route = routes.note_request(method, origin.address[0], template)
        _note_endpoint(turn)
        if not was_sampled:
            self.release()
        elif not self._route.may_hand_over:
            workers.awaited_by.discard(self)

    @guarded("sampling a turn's work")
    def response_ended(self, turn: "Turn") -> None:
        if self._route is None:
            self.note_route(turn)
        if turn.question is None and not self.has_calls:
            workers.awaited_by.discard(self)
            if turn.origin.method in ("GET", "HEAD"):
                self.release()

    @guarded("sampling a turn's work")
    def call_started(self, turn: "Turn", call: "ModelCall") -> None:
        if self.closed_at is not None or len(self.callers) >= _MOST_CALLS:
            return
        self.has_calls, task = True, running_task()
        if self._route is None:
            _note_endpoint(turn)
        track = track_of(task)
        if track is None or track.group is not self:
            track = self._track_of_other_work(turn, task, call)
        elif not self.workers:
            workers.awaited_by.discard(self)
        self.callers[id(call)], track.call = track, weakref.ref(call)

    def _track_of_other_work(self, turn: "Turn", task: Any, call: "ModelCall") -> Track:
        if not turn.is_handed_over:  # An eager task, or one that was made without `create_task`.
            return self.add_running(task)
        track = workers.track_of_running(task)
        workers.awaited_by.add(self)
        is_long_lived = track.kind is not Kind.JOB and (track.created or 0.0) < self._arrival
        free_since = workers.note_call(track, call, self) if is_long_lived else None
        self.workers.setdefault(track, free_since or -math.inf)
        return track

    def is_about_to_write(self) -> None:
        track, writers = track_of(running_task()), self.writers
        if (not writers or writers[-1][1] is not track) and self.closed_at is None:
            writers.append((clock.now(), track))
            del writers[:-_MOST_WRITERS]

    def close(self) -> None:
        workers.awaited_by.discard(self)
        super().close()

    def release(self) -> None:
        """The tracks refer back to this, which would then wait for the garbage collector."""
        self.close()
        self.ended, self.writers, self._handlers = [], [], []
        self.callers, self.workers, self.handler = {}, {}, None


def _note_endpoint(turn: "Turn") -> None:
    endpoint = getattr(turn.origin, "scope", {}).get("endpoint")
    sources.note_endpoint(getattr(endpoint, "__module__", None))


def begin(turn: "Turn", other_handler: Any = None) -> None:
    """The running task or thread handles this question, as may another task. This never raises."""
    origin = turn.origin
    try:
        route = routes.expected(origin.method, origin.address[0])
        if route is None or route.is_sampled:
            _begin(turn, route, other_handler)
    except Exception:
        report_fault("sampling a turn's work")


def _begin(turn: "Turn", route: routes.Route | None, other_handler: Any) -> None:
    origin = turn.origin
    if not origin.get_pipeline().settings.steps or stacks.why_frames_cannot_be_read():
        return
    is_routed = origin.is_socket or origin.route is not None
    if is_routed and not (route := routes.named(origin.method, origin.find_route())).is_sampled:
        return
    at_once = len(sampler.subjects)
    if at_once >= _MOST_AT_ONCE or (at_once >= _ALWAYS_AT_ONCE and not sampler.pace.has_room):
        return
    if (task := running_task()) is None and _is_in_another_kind_of_task():
        return
    recording = turn.recording = Recording(turn)
    recording.add_handler(recording.add_running(task, turn.arrival))
    if other_handler is not None and other_handler is not task and not other_handler.done():
        recording.add_handler(recording.add_running(other_handler, turn.arrival))
    if route is None or route.may_hand_over:
        workers.expect_one_for(recording)
    if is_routed:
        recording.note_route(turn)


def _is_in_another_kind_of_task() -> bool:
    """The thread's frames would then be those of any request."""
    asyncio: Any = sys.modules.get("asyncio")
    if asyncio and asyncio._get_running_loop():
        return True
    try:
        return bool("trio" in sys.modules and sys.modules["trio"].lowlevel.current_trio_token())
    except (RuntimeError, AttributeError):
        return False


# New work


def _new_track(kind: Kind, turn: "Turn | None") -> Track | None:
    group: Group | None = None if turn is None else turn.recording
    if group is None or group.closed_at is not None:
        # The work of a request that is being served is its own, and so is nobody's worker.
        if not workers.awaited_by or (turn is not None and not turn.has_responded):
            return None
        parent = track_of(running_task())
        group = workers.group_for_work_of(parent)
    else:
        parent = track_of(running_task())
    if group is None:
        return None
    now = clock.now()
    return Track(kind, group, parent if parent and parent.group is group else None, now, now)


@guarded("sampling a turn's work")
def track_for_task(turn: "Turn | None") -> Track | None:
    return _new_track(Kind.TASK, turn)


@guarded("sampling a turn's work")
def task_created(track: Track, task: Any) -> None:
    if not hasattr(task, "get_coro"):
        return
    if (eager := track_of(task)) is not None:
        if eager.created is None:
            eager.parent, eager.created = track.parent, track.created
    elif not task.done():
        track.group.add_task(track, task)


@guarded("sampling a turn's work")
def tracked(kind: Kind, turn: "Turn | None", function: Any) -> Callable[..., Any] | None:
    """What to run in a new thread or job in place of the function, if that is to be sampled."""
    track = _new_track(kind, turn)
    return None if track is None else functools.partial(run_on_track, track, function)


def run_on_track(track: Track, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    _thread_began(track)
    try:
        return function(*args, **kwargs)
    finally:
        _thread_ended(track)


@guarded("sampling a turn's work")
def _thread_began(track: Track) -> None:
    track.began = clock.now()
    track.group.add_this_thread(track)


@guarded("sampling a turn's work")
def _thread_ended(track: Track) -> None:
    now, track.was_cancelled = clock.now(), False
    track.group.end_track(track, now, now)


def forget_all() -> None:
    for subject in sampler.subjects.copy():
        subject.close()
    workers.forget_all()
    probes.forget_all()
    routes.forget_all()


def _leave_all_to_the_parent() -> None:
    forget_all()
    sampler.__init__()  # type: ignore[misc]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_all_to_the_parent)
