"""The fingerprints of the prompts that this process has sent lately, within a bound on memory.

They are kept in two generations, and the older is dropped whole. So a prompt is forgotten together
with its pieces. If its pieces outlived it, it would look as if they had been put in a new order.
"""

from bisect import bisect_left

from firsttoken.prompts.pieces import FINGERPRINT_BYTES, Pieces

#: Providers keep an unused prompt for five to ten minutes, and so do two generations.
GENERATION_SECONDS = 300.0
_GENERATION_BYTES = 7_000_000
# The most that CPython takes for each of these, with the spare room in its tables.
_BYTES_PER_MODEL, _BYTES_PER_PROMPT, _BYTES_PER_BLOCK, _BYTES_PER_HASH = 2_000, 200, 450, 150


class Sent:
    """What one generation holds of the prompts to one model."""

    __slots__ = ("blocks", "hashes", "prompts")

    def __init__(self) -> None:
        #: The pieces of each block, by the hash of the whole block.
        self.blocks: dict[int, Pieces] = {}
        self.hashes: set[int] = set()
        #: Each prompt as the fingerprints of its pieces. They are sorted, so that the one with the
        #: longest start in common with a new prompt is next to where that one belongs.
        self.prompts: list[bytes] = []

    def longest_start(self, prompt: bytes, at_least: int) -> int:
        """The most pieces that the prompt has in common with the start of one of these."""
        at = bisect_left(self.prompts, prompt)
        for other in self.prompts[max(at - 1, 0) : at + 1]:
            at_least = _common_start(prompt, other, at_least)
        return at_least

    def only_adds_to_one(self, prompt: bytes, common: int) -> bool:
        """Whether the prompt's first `common` pieces are the whole of an earlier prompt."""
        start = prompt[: common * FINGERPRINT_BYTES]
        at = bisect_left(self.prompts, start)
        return self.prompts[at : at + 1] == [start]


def _common_start(prompt: bytes, other: bytes, at_least: int) -> int:
    size = FINGERPRINT_BYTES
    if not prompt.startswith(other[: (at_least + 1) * size]):
        return at_least
    low, high = at_least, min(len(prompt), len(other)) // size
    # Most prompts differ only in their last few pieces, so the search starts there.
    middle = max(high - 8, low + 1)
    while low < high:
        if prompt.startswith(other[low * size : middle * size], low * size):
            low = middle
        else:
            high = middle - 1
        middle = (low + high + 1) // 2
    return low


_NOTHING = Sent()


class Memory:
    def __init__(self) -> None:
        self._newer: dict[object, Sent] = {}
        self._older: dict[object, Sent] = {}
        self._newer_bytes = 0
        self._newer_since = float("-inf")

    def recall(self, model: object, now: float) -> tuple[Sent, Sent]:
        """The newer and the older generation's prompts to this model."""
        if (age := now - self._newer_since) >= GENERATION_SECONDS:
            if age >= 2 * GENERATION_SECONDS:
                self._newer = {}
                self._start_generation(now)
            else:
                self._start_generation(self._newer_since + GENERATION_SECONDS)
        return self._newer.get(model, _NOTHING), self._older.get(model, _NOTHING)

    def make_room(self, prompt: bytes, new_blocks: list[Pieces], now: float) -> bool:
        """Start a generation if the newer one may have no room for this. True if it did so."""
        most = self._newer_bytes + _BYTES_PER_MODEL + _BYTES_PER_PROMPT + len(prompt)
        for pieces in new_blocks:
            most += _bytes_of(pieces) + len(pieces.offsets) * _BYTES_PER_HASH
        if most > _GENERATION_BYTES:
            self._start_generation(now)
        return most > _GENERATION_BYTES

    def keep(self, model: object, prompt: bytes, new_blocks: dict[int, Pieces]) -> None:
        """`new_blocks` are those of the prompt that the newer generation does not have."""
        if (sent := self._newer.get(model)) is None:
            sent = self._newer[model] = Sent()
            self._newer_bytes += _BYTES_PER_MODEL
        hashes_before = len(sent.hashes)
        for pieces in new_blocks.values():
            sent.hashes.update(pieces.hashes())
            self._newer_bytes += _bytes_of(pieces)
        sent.blocks.update(new_blocks)
        self._newer_bytes += (len(sent.hashes) - hashes_before) * _BYTES_PER_HASH
        prompts = sent.prompts
        at = bisect_left(prompts, prompt)
        if at and prompt.startswith(prompts[at - 1]):  # A conversation has grown.
            self._newer_bytes += len(prompt) - len(prompts[at - 1])
            prompts[at - 1] = prompt
        elif at == len(prompts) or not prompts[at].startswith(prompt):
            self._newer_bytes += len(prompt) + _BYTES_PER_PROMPT
            prompts.insert(at, prompt)

    def _start_generation(self, now: float) -> None:
        self._older, self._newer = self._newer, {}
        self._newer_bytes, self._newer_since = 0, now


def _bytes_of(pieces: Pieces) -> int:
    return _BYTES_PER_BLOCK + len(pieces.offsets) * (FINGERPRINT_BYTES + pieces.offsets.itemsize)
