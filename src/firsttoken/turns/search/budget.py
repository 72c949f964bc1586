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


class Budget:
    def __init__(self, microseconds: float) -> None:
        self._left = microseconds
        self.renew()

    def renew(self) -> None:
        """A stream has begun. It may use most of what is left, as a later one may be the answer."""
        self._reserve = max(0.0, self._left / 3)

    def spend(self, microseconds: float) -> None:
        self._left -= microseconds

    @property
    def has_run_out(self) -> bool:
        return self._left <= self._reserve

    @property
    def is_empty(self) -> bool:
        """A write that has been begun is finished from the reserve, as far as that goes."""
        return self._left <= 0
