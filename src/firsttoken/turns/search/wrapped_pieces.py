"""Notices an answer that is streamed in a wrapping that hides it from the search.

That may be Python's `repr` of each chunk, or an event that is named "progress". It gives no first
word, but it shows that a later copy of the whole answer may not be the first word either.
"""

import itertools
import math
from collections.abc import Iterable

from firsttoken.turns.search.answers import Answer, Beginning
from firsttoken.turns.search.budget import PRICE_OF_AN_ITEM, Budget

#: So many writes have to hold the model's pieces in order, with so many characters in all.
_ENOUGH_WRITES, _ENOUGH_CHARACTERS = 3, 12
_MOST_VALUES = 8


class WrappedPieces:
    def __init__(self, answer: Answer, beginning: Beginning) -> None:
        self._answer, self._beginning = answer, beginning
        self._writes = self._characters = 0
        self.noticed_at = math.inf

    def look_in(self, now: float, values: Iterable[str], budget: Budget) -> None:
        """`values` are the texts of one write."""
        beginning, before = self._beginning, self._characters
        if self.noticed_at < math.inf or not (wanted := beginning.text[before : before + 1]):
            return
        likely = [value for value in itertools.islice(values, _MOST_VALUES) if wanted in value]
        if not likely:
            return
        budget.spend(PRICE_OF_AN_ITEM * (1 + len(likely)))
        written = beginning.simplify("".join(likely))
        pieces = self._answer.pieces_after(before, beginning)
        self._characters += sum(map(len, itertools.takewhile(written.__contains__, pieces)))
        self._writes += self._characters > before
        is_enough = self._writes >= _ENOUGH_WRITES and self._characters >= _ENOUGH_CHARACTERS
        if is_enough and self._characters > self._answer.shared_with_reasoning(beginning):
            self.noticed_at = now
