"""Notices when the event loop on which streams are read is blocked.

A blocked loop hides when a chunk came, so that time must not be put down to the provider. While a
stream is open on a loop, a timer runs there, and it is late by as long as the loop was blocked.
"""

import contextvars
import functools
import itertools
import math
import sys
import weakref
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from firsttoken.guard import report_fault
from firsttoken.timing import clock
from firsttoken.timing.timeline import Timeline

if TYPE_CHECKING:
    from firsttoken.calls.call import Call

_TICK_SECONDS = 0.025
# A timer that is less late than this may only have waited for the operating system.
_SHORTEST_BLOCK_SECONDS = 0.05
# A chunk that the SDK gives this soon after a block was there as the block ended.
_DELIVERY_SECONDS = 0.025
# A chunk takes up to this many turns of a loop to get from its socket to its reader.
_TURNS_TO_DELIVER = 3

#: Has a loop run a function after one tick.
CallLater = Callable[[Any, Callable[[], None]], None]

#: Given a loop's monitor, has another thread note there which functions block the loop.
find_blockers: "Callable[[LoopMonitor], object] | None" = None

_monitors: "weakref.WeakKeyDictionary[Any, LoopMonitor]" = weakref.WeakKeyDictionary()


class LoopMonitor:
    def __init__(self) -> None:
        self.timelines: set[Timeline] = set()
        #: When the loop should next be heard from; None while nothing is expected of it.
        self._due: float | None = None
        self._blocks: deque[tuple[float, float]] = deque(maxlen=_TURNS_TO_DELIVER)
        #: When calls lately began or ended on it.
        self.comings_and_goings: deque[float] = deque(maxlen=64)
        self._held_at = -math.inf
        #: Samples of the loop while it was late: when, which function, and for how long.
        self.blockers: deque[tuple[float, str, float]] = deque(maxlen=256)

    def lateness(self, now: float) -> float:
        due = self._due
        return 0.0 if due is None or now - due < _SHORTEST_BLOCK_SECONDS / 5 else now - due

    def was_held_since(self, since: float) -> bool:
        """Whether one piece of code may have blocked it, and not a crowd of short ones."""
        return self._held_at > since

    def _longest_silence(self, start: float, end: float) -> float:
        """A loop that is only crowded goes on serving its streams while the timer waits."""
        heard = (*self.comings_and_goings, *(each.last_output for each in self.timelines.copy()))
        marks = sorted((start, end, *(at for at in heard if at > start)))
        return max(later - earlier for earlier, later in itertools.pairwise(marks))

    def blockers_within(self, seconds: float, now: float) -> list[tuple[str, float]]:
        """The functions that held it in so long a time of blocks that have only just ended."""
        since = now - seconds - _TICK_SECONDS - _DELIVERY_SECONDS
        return [(name, held) for at, name, held in tuple(self.blockers) if at > since]

    def is_blocked(self, now: float) -> bool:
        due = self._due
        return due is not None and now - due >= _SHORTEST_BLOCK_SECONDS

    def time_blocked(self, since: float, now: float) -> float:
        """How much of a wait that ends now was spent in the blocks that have only just ended."""
        blocks = list(self._blocks)
        if self._due is not None and self.is_blocked(now):
            blocks.append((self._due, now))
        seconds, until = 0.0, now - _DELIVERY_SECONDS
        for start, end in reversed(blocks):
            if end < until or end <= since:
                break
            seconds += end - max(start, since)
            until = start - _TICK_SECONDS - _DELIVERY_SECONDS
        return seconds

    def start_timer(self, call_later: CallLater, loop: object) -> None:
        if self._due is None:
            self._due = clock.now() + _TICK_SECONDS
            call_later(loop, functools.partial(self._on_timer, call_later, loop))

    def _on_timer(self, call_later: CallLater, loop: object) -> None:
        try:
            self.before_io_wait(0)
            if self.timelines:
                self.start_timer(call_later, loop)
        except Exception:
            self._due = None
            report_fault("watching an event loop")

    # Trio calls these two around each wait for I/O, so it needs no timer.

    def after_io_wait(self, timeout: float) -> None:
        self._due = clock.now()

    def before_io_wait(self, timeout: float) -> None:
        if self._due is not None and self.is_blocked(now := clock.now()):
            self._blocks.append((self._due, now))
            if self._longest_silence(self._due, now) >= _SHORTEST_BLOCK_SECONDS:
                self._held_at = now
            for timeline in self.timelines.copy():
                timeline.look_closely_at_next_chunk()
        self._due = None


def monitor_of_running_task() -> LoopMonitor | None:
    asyncio: Any = sys.modules.get("asyncio")
    if asyncio and (loop := asyncio._get_running_loop()):
        monitor = _monitors.get(loop) or _monitors.setdefault(loop, LoopMonitor())
        monitor.start_timer(_call_later_in_asyncio, loop)
        return monitor
    trio: Any = sys.modules.get("trio")
    try:
        run = trio and trio.lowlevel.current_trio_token()
    except RuntimeError:
        return None
    if run and run not in _monitors:
        trio.lowlevel.add_instrument(_monitors.setdefault(run, LoopMonitor()))
    return _monitors.get(run) if run else None


def monitor_of_gevent() -> LoopMonitor | None:
    """With gevent's sockets, a stream that looks sync is read on the event loop of its thread."""
    if not sys.modules["gevent.monkey"].is_module_patched("socket"):
        return None
    hub = sys.modules["gevent.hub"].get_hub()
    monitor = _monitors.get(hub) or _monitors.setdefault(hub, LoopMonitor())
    monitor.start_timer(_call_later_in_gevent, hub)
    return monitor


def watch_event_loop(
    call: "Call", find: Callable[[], LoopMonitor | None] = monitor_of_running_task
) -> None:
    """The call is being sent or read on an event loop, perhaps another one than before."""
    try:
        if (loop := find()) is not call.timeline.loop and not call.has_ended:
            move_to_loop(call.timeline, loop)
    except Exception:
        call.fault("watching an event loop")


def move_to_loop(timeline: Timeline, loop: LoopMonitor | None) -> None:
    if isinstance(before := timeline.loop, LoopMonitor):
        before.timelines.discard(timeline)
        before.comings_and_goings.append(timeline.last_output)
    if loop is not None:
        loop.comings_and_goings.append(timeline.start)
        loop.timelines.add(timeline)
        if find_blockers is not None and timeline.blockers is not None:
            find_blockers(loop)
    timeline.loop = loop


def _call_later_in_asyncio(loop: Any, callback: Callable[[], None]) -> None:
    # In an empty context, or the timer would keep the caller's variables alive.
    loop.call_later(_TICK_SECONDS, callback, context=contextvars.Context())


def _call_later_in_gevent(hub: Any, callback: Callable[[], None]) -> None:
    timer = hub.loop.timer(_TICK_SECONDS, ref=False)  # It must not keep the program from exiting.

    def run() -> None:
        timer.close()
        callback()

    timer.start(run, update=True)
