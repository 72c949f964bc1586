"""Cuts a block's text into pieces, and keeps only their fingerprints and lengths.

The cuts depend on the text around them and not on its position, so the pieces that follow a change
are the same as they were before it.
"""

import re
from array import array
from itertools import accumulate
from typing import NamedTuple

from firsttoken.prompts.blocks import NotComparable

FINGERPRINT_BYTES = 8
MOST_PIECES = 25_000
_LONGEST_PIECE = 200
# A long sentence is cut before a comma, an L, a 7, or one in sixteen characters of other scripts.
# The pattern is matched against the lowest byte of each character.
_CUT_BEFORE = re.escape(bytes(range(ord(",") % 16, 256, 16)) + b"7")
_PIECE_OF_A_SENTENCE = re.compile(rb".{1,48}[^%b]{0,152}" % _CUT_BEFORE, re.DOTALL)


class Pieces(NamedTuple):
    """The first piece stands for the block's role and the last for its end. Both have no length."""

    fingerprints: bytes
    #: Where in the text each piece starts, and then where the last one ends.
    offsets: "array[int]"
    characters: int

    def hashes(self) -> list[int]:
        return memoryview(self.fingerprints).cast("q").tolist()


def cut(role: object, text: str) -> Pieces:
    pieces = text.replace(". ", ".\n").splitlines(keepends=True)
    if len(pieces) > MOST_PIECES:
        raise NotComparable
    lengths = list(map(len, pieces))
    if len(text) > _LONGEST_PIECE and max(lengths) > _LONGEST_PIECE:
        pieces = _with_long_ones_cut(pieces)
        lengths = list(map(len, pieces))
    fingerprints = array("q", [hash((role,)), *map(hash, pieces), 0])
    offsets = array("I", [0, 0, *accumulate(lengths), len(text)])
    return Pieces(fingerprints.tobytes(), offsets, len(text))


def _with_long_ones_cut(sentences: list[str]) -> list[str]:
    pieces = []
    for sentence in sentences:
        if len(sentence) <= _LONGEST_PIECE:
            pieces.append(sentence)
            continue
        lowest_bytes = sentence.encode("utf-32-le", "surrogatepass")[::4]
        start = 0
        for end in accumulate(map(len, _PIECE_OF_A_SENTENCE.findall(lowest_bytes))):
            pieces.append(sentence[start:end])
            start = end
    return pieces
