"""Every Nth chunk of a stream, thinned evenly so that any length fits in bounded memory."""

#: A chunk's number, its time of arrival, the size of its output, and the provider's token count.
Sample = tuple[int, float, int | None, int | None]


class ChunkSamples:
    """Holds chunks `stride`, 2 * `stride`, ... and doubles the stride whenever it is full."""

    __slots__ = ("_capacity", "_kept", "_stride", "next_number")

    def __init__(self, stride: int, capacity: int) -> None:
        self._stride = stride
        self._capacity = capacity
        self._kept: list[Sample] = []
        self.next_number = stride

    def add(self, sample: Sample) -> None:
        self._kept.append(sample)
        if len(self._kept) > self._capacity:
            del self._kept[::2]
            self._stride *= 2
        self.next_number = (len(self._kept) + 1) * self._stride

    def thinned(self, most: int) -> list[Sample]:
        """At most `most` samples, equally far apart over the whole stream."""
        if most < 1:
            return []
        step = len(self._kept) // (most + 1) + 1
        return self._kept[step - 1 :: step]
