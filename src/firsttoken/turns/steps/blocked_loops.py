"""Names the code that blocks an event loop while streams are read on it, in a turn or not."""

import sys
import weakref
from typing import Any

from firsttoken.calls.event_loops import LoopMonitor
from firsttoken.guard import guarded
from firsttoken.turns.steps import places, stacks
from firsttoken.turns.steps.probes import LoopProbe, Round
from firsttoken.turns.steps.sampler import sampler

#: A loop that has been blocked is looked at more often for this long, to catch short blocks too.
_SUSPICION_SECONDS = 10.0

_watches: "weakref.WeakKeyDictionary[LoopMonitor, _Watch]" = weakref.WeakKeyDictionary()


class _Watch:
    def __init__(self, monitor: LoopMonitor, loop: Any) -> None:
        self._monitor, self._loop = weakref.ref(monitor), weakref.ref(loop)
        self.probe = LoopProbe.of(loop)

    @property
    def is_needed(self) -> bool:
        monitor, loop = self._monitor(), self._loop()
        return bool(monitor and monitor.timelines and loop and loop.is_running())

    def is_suspect(self, now: float) -> bool:
        monitor = self._monitor()
        return monitor is not None and monitor.was_held_since(now - _SUSPICION_SECONDS)

    def look(self, this: Round) -> None:
        monitor = self._monitor()
        if monitor is None or not (late := monitor.lateness(this.now)):
            return
        place = places.look_at(self.probe.frames(self.probe.running_task(), this)).place
        if place is not None and monitor.lateness(this.now):
            monitor.blockers.append((this.now, place.function, min(late, this.now - this.previous)))


@guarded("watching an event loop")
def watch(monitor: LoopMonitor) -> None:
    """Runs on the loop, as a stream begins to be read there."""
    asyncio: Any = sys.modules.get("asyncio")
    if not (loop := asyncio and asyncio._get_running_loop()):
        return
    known = _watches.get(monitor)
    if known is None or known.probe is not LoopProbe.of(loop):
        if stacks.why_frames_cannot_be_read():
            return
        known = _watches[monitor] = _Watch(monitor, loop)
    sampler.keep_watch(known)
