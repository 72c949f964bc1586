"""The requests and turns that are not over, for the patrol, the gauges and the program's exit."""

import os
import time
import weakref
from typing import TYPE_CHECKING

from firsttoken.calls.listeners import current_listener
from firsttoken.guard import guarded
from firsttoken.telemetry import exits, finalizers
from firsttoken.timing import clock
from firsttoken.turns import patrol
from firsttoken.turns.asking import askers, questions
from firsttoken.turns.origins import Origin
from firsttoken.turns.search import held_writes

if TYPE_CHECKING:
    from firsttoken.turns.turn import Turn

_MOST_KNOWN_ROUTES = 1_000
_CLOSE_WATCH_SECONDS = 0.1
#: The servers are asked about hang-ups this often, and a millisecond less often for each turn.
_HANG_UP_SECONDS, _HANG_UP_SECONDS_A_TURN = 0.1, 0.001

#: The requests whose response is not over. A server may drop one without a word, so these are weak.
requests: "set[weakref.ref[Turn]]" = set()
_with_streams: "set[weakref.ref[Turn]]" = set()
#: Those of them whose program would not be told of a hang-up.
_not_listening: "set[weakref.ref[Turn]]" = set()
#: Those of them that have outlived their response, or that look at other connections.
_closely_watched: "set[Turn]" = set()
#: The methods and routes that have had a turn.
_asking_routes: set[tuple[str, str]] = set()
_next_look_at_all = 0.0


def note_asking_route(origin: Origin) -> None:
    if (route := origin.find_route()) and len(_asking_routes) < _MOST_KNOWN_ROUTES:
        _asking_routes.add((origin.method, route))


def asks(origin: Origin) -> bool:
    """Whether requests like this one have had a turn."""
    return bool(_asking_routes) and (origin.method, origin.find_route()) in _asking_routes


def watch(turn: "Turn") -> None:
    _with_streams.add(weakref.ref(turn, _with_streams.discard))
    if turn.has_responded or (turn.search is not None and turn.search.looks_elsewhere):
        _closely_watched.add(turn)
        patrol.come_within(_CLOSE_WATCH_SECONDS)
    if not turn.origin.is_listened_to:
        _not_listening.add(weakref.ref(turn, _not_listening.discard))
        patrol.come_within(_HANG_UP_SECONDS)


def forget(turn: "Turn") -> None:
    _with_streams.discard(weakref.ref(turn))
    _not_listening.discard(weakref.ref(turn))
    _closely_watched.discard(turn)


def _alive(turns: "set[weakref.ref[Turn]]") -> "list[Turn]":
    return [turn for held in turns.copy() if (turn := held()) is not None]


def waiting() -> "list[Turn]":
    """The turns whose users wait for their first word now, on routes that have had a turn."""
    held = questions.held_since(clock.now() - questions.LONGEST_HELD_SECONDS)
    turns = {*_alive(requests), *_alive(_with_streams), *held}
    return [turn for turn in turns if asks(turn.origin) and turn.is_waiting]


def _look_around() -> None:
    global _next_look_at_all
    turns = _closely_watched.copy()
    pause = _HANG_UP_SECONDS + _HANG_UP_SECONDS_A_TURN * len(_not_listening)
    if time.monotonic() >= _next_look_at_all:
        turns.update(_alive(_not_listening))
        _next_look_at_all = time.monotonic() + pause
    for turn in turns:
        _look_after(turn)
    if held_writes.tidy() or _closely_watched:
        patrol.come_within(_CLOSE_WATCH_SECONDS)
    elif _not_listening:
        patrol.come_within(_next_look_at_all - time.monotonic())


@guarded("looking after a turn")
def _look_after(turn: "Turn") -> None:
    _closely_watched.discard(turn)
    if not turn.has_ended:
        turn.look_around(clock.now())
    if turn.has_ended:
        forget(turn)
    elif turn.has_responded or (turn.search is not None and turn.search.looks_elsewhere):
        _closely_watched.add(turn)


def end_all() -> None:
    for turn in _alive(_with_streams):
        turn.end()
    finalizers.run_pending()


def _leave_all_to_the_parent() -> None:
    for turns in (requests, _with_streams, _not_listening, _closely_watched):
        turns.clear()
    current_listener.set(None)
    askers.served_last.set(None)


patrol.chores.append(_look_around)
exits.steps.append(end_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_all_to_the_parent)
