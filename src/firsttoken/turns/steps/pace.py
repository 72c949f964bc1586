"""How often the sampler looks, so that it stays within its share of a processor."""

QUICK_SECONDS, USUAL_SECONDS, THRIFTY_SECONDS = 0.01, 0.03, 0.04
_SHARE_FOR_A_TURN, _SHARE_FOR_ALL = 0.0035, 0.02
#: So many seconds of CPU may be spent ahead, as on the first look at a burst of requests.
_ADVANCE_FOR_A_TURN, _ADVANCE_FOR_ALL = 0.001, 0.01
#: What is owed beyond the advance is saved up in one pause, which this bounds.
_MOST_ARREARS = 0.005


class Pace:
    def __init__(self) -> None:
        self._credit_of_turns, self._credit_of_all = _ADVANCE_FOR_A_TURN, _ADVANCE_FOR_ALL

    def spend(self, cpu: float) -> None:
        self._credit_of_turns = max(self._credit_of_turns - cpu, -_ADVANCE_FOR_A_TURN)
        self._credit_of_all = max(self._credit_of_all - cpu, -_ADVANCE_FOR_ALL - _MOST_ARREARS)

    def earn(self, seconds: float, turns: int) -> None:
        """So many turns have waited for so long."""
        of_turns = self._credit_of_turns + seconds * turns * _SHARE_FOR_A_TURN
        self._credit_of_turns = min(of_turns, _ADVANCE_FOR_A_TURN)
        self._credit_of_all = min(self._credit_of_all + seconds * _SHARE_FOR_ALL, _ADVANCE_FOR_ALL)

    @property
    def has_room(self) -> bool:
        """Whether another turn can be sampled."""
        return self._credit_of_all > 0

    def pause(self, *, is_eventful: bool) -> float:
        if self._credit_of_all < 0:
            return max(THRIFTY_SECONDS, (-self._credit_of_all - _ADVANCE_FOR_ALL) / _SHARE_FOR_ALL)
        if self._credit_of_turns < 0:
            return THRIFTY_SECONDS
        return QUICK_SECONDS if is_eventful else USUAL_SECONDS
