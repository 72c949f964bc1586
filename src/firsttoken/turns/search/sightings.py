"""A write that began like an answer, and what the later writes have shown of it."""

import math
from typing import TYPE_CHECKING

from firsttoken.turns.search.place_names import Place, is_named_as_answer

if TYPE_CHECKING:
    from firsttoken.turns.model_calls import ModelCall


class Sighting:
    """A write that may have held the first word, and how the writes after it went on."""

    def __init__(
        self, at: float, call: "ModelCall | None", place: Place = (), shown: int = 0
    ) -> None:
        self.at, self.call, self.place = at, call, place
        #: The longest silence between the writes since this one.
        self.longest_gap: float | None = None
        #: How many characters of the text have been seen, and how many were in this write.
        self.shown = self.began_with = shown
        #: The later writes that held the next piece, and those that held all of it so far.
        self.pieces = self.repeats = 0
        #: It held all that the model had said by then.
        self.was_up_to_date = False
        #: A later piece has come in the same place.
        self.goes_on_in_place = False
        #: Other text has come in the same place since.
        self.is_interrupted = False
        #: Where later writes repeat all the text so far. None if a text has begun anew there.
        self.place_of_updates: Place | None = place
        #: The writes since this one with other text in the same place.
        self.other_writes = 0
        #: It has shown so much of the text that no other answer would pass for it.
        self.is_telling = False

    def follow_to_another_place(self, reach_by_place: dict[Place, int]) -> None:
        """One kind of write may create a message with its first word, and another update it."""
        place = max(reach_by_place, key=reach_by_place.__getitem__)
        has_left = self.place not in reach_by_place and reach_by_place[place] >= self.shown
        if has_left and self.place_of_updates is not None and not self.is_streamed:
            self.place_of_updates = place

    @property
    def followers(self) -> int:
        return self.pieces + self.repeats

    @property
    def may_be_chance(self) -> bool:
        """It may have been a status that begins like the answer, or an avatar of one letter."""
        is_apart = self.is_interrupted or self.place_of_updates != self.place
        return not self.was_up_to_date or (self.began_with == 1 and is_apart)

    @property
    def was_reasoning(self) -> bool:
        """Only later did it turn out that the model's text had not begun yet."""
        return self.call is not None and (self.call.first_text or math.inf) > self.at

    @property
    def is_streamed(self) -> bool:
        return self.pieces > 0 or self.repeats > 1

    @property
    def is_named(self) -> bool:
        return is_named_as_answer(self.place)

    @property
    def is_spoken(self) -> bool:
        """A program streams only what is for the user, and so is a remark before a tool call."""
        return self.is_streamed or (self.call is not None and self.call.has_tool_calls)
