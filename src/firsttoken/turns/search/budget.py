"""How much CPU the search may still spend on a turn.

It is counted in the work done, priced in microseconds of an ordinary processor. A clock would make
a turn's outcome depend on when the garbage collector happened to run.
"""

PRICE_OF_A_WRITE = 10.0
PRICE_OF_A_BYTE = 0.006
#: A JSON value, a line, a tag or a protobuf field.
PRICE_OF_AN_ITEM = 2.0
#: Following one text through a write, and through each of the write's values.
PRICE_OF_A_TRAIL = 5.0
PRICE_OF_A_VALUE = 0.5
#: What a byte of a write costs in all, at the worst.
_WORST_PRICE_OF_A_BYTE = 0.03
#: This much is kept for small writes, so that an answer is still found after many large ones.
_KEPT_FOR_SMALL_WRITES, _SMALL_WRITE_BYTES = 1_500, 2_048


class Budget:
    def __init__(self, microseconds: float) -> None:
        self._left = microseconds
        self.renew()

    def renew(self) -> None:
        """A stream has begun. It may use most of what is left, as a later one may be the answer."""
        self._reserve = max(0.0, self._left / 3)

    def allows(self, size: int) -> bool:
        """Whether a write of so many bytes may be read."""
        if size <= _SMALL_WRITE_BYTES:
            return not self.has_run_out
        return self._left - size * _WORST_PRICE_OF_A_BYTE > _KEPT_FOR_SMALL_WRITES

    def spend(self, microseconds: float) -> None:
        self._left -= microseconds

    @property
    def has_run_out(self) -> bool:
        return self._left <= self._reserve

    @property
    def is_empty(self) -> bool:
        """A write that has been begun is finished from the reserve, as far as that goes."""
        return self._left <= 0
