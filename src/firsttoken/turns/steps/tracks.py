"""What the sampler has seen of each task, thread and pool job. Times are readings of the clock."""

import enum
from dataclasses import dataclass
from typing import Any, NamedTuple

#: What one sample shows is taken to hold for at most this long before it and after it.
REACH_OF_A_SAMPLE = 0.05


class Whose(enum.IntEnum):
    """Whose code a place is. The higher one tells the program's owner more."""

    LIBRARY = 0
    #: The installed package that serves the route.
    APPLICATION = 1
    PROGRAM = 2


class Place(NamedTuple):
    function: str
    file: str
    line: int | None
    #: The top-level package that the function is calling.
    library: str | None
    whose: Whose


class Awaits(enum.Enum):
    """What may end a wait."""

    #: A timer, a socket or a lock: nothing that other work of the turn's does.
    OUTSIDE = enum.auto()
    #: The end of a task, a thread or a job.
    END = enum.auto()
    #: A library's bare future, which may be a driver's, or stand for a task or a job.
    FUTURE = enum.auto()
    #: Something that other work puts in a queue, or an event that it sets.
    MESSAGE = enum.auto()

    @property
    def is_an_end(self) -> bool:
        return self is Awaits.END or self is Awaits.FUTURE


class Kind(enum.Enum):
    TASK = enum.auto()
    THREAD = enum.auto()
    JOB = enum.auto()


@dataclass(slots=True, eq=False)
class Stretch:
    """Samples in a row that found one piece of work in one place."""

    place: Place | None
    #: The best estimate, which lies between the sample before and `first_seen`.
    start: float
    first_seen: float
    last_seen: float
    awaits: Awaits = Awaits.OUTSIDE
    #: The code was reading a model's stream.
    reads_stream: bool = False
    blocks_loop: bool = False
    samples: int = 1
    #: Each sample found that the work had moved since the one before, though not from this place.
    keeps_moving: bool = True
    #: Its thread's time on a processor. None for a task that is suspended.
    cpu: float | None = None
    #: The system has no clock for one thread, and some thread of the process was running.
    may_have_run: bool = False

    @property
    def waits_for_its_loop(self) -> bool:
        """The task could have gone on, so no code of its own is to blame."""
        return self.place is None and self.cpu is None

    def absorb(self, later: "Stretch") -> None:
        self.last_seen = later.last_seen
        self.samples += later.samples
        self.may_have_run |= later.may_have_run
        if self.cpu is not None and later.cpu is not None:
            self.cpu += later.cpu


@dataclass(slots=True, eq=False)
class Hold:
    """One task, or one callback, kept an event loop from all other work."""

    #: None for work that is not sampled.
    holder: "Track | None"
    stretches: list[Stretch]


class Track:
    """One task, thread or job."""

    #: What the sampler needs to look at it. None once it has ended, or is no longer sampled.
    probe: Any = None
    #: On a task: the holds on its event loop, of which the latest may be going on.
    holds: "list[Hold] | tuple[()]" = ()
    #: It ended between these two moments, which are the same for a thread or a job.
    last_alive: float | None = None
    ended_by: float | None = None
    #: None if the task was gone before we could ask.
    was_cancelled: bool | None = None
    #: On a task: something of asyncio's, such as a `gather`, waits for its end.
    is_awaited = False
    #: A weak reference to the latest model call that it has made.
    call: Any = None
    #: The outermost function that was seen in it, and the package that called that.
    entry: Place | None = None

    def __init__(
        self, kind: Kind, group: Any, parent: "Track | None", created: float | None, began: float
    ) -> None:
        """`created` is None for work that was there before it was sampled."""
        self.kind, self.group, self.parent = kind, group, parent
        self.created, self.began = created, began
        self.stretches: list[Stretch] = []

    def descends_from(self, other: "Track | None") -> bool:
        """Whether this is the other, or was started by it, directly or through more work."""
        track: Track | None = self
        while track is not None and track is not other:
            track = track.parent
        return track is not None


def append(stretches: list[Stretch], new: Stretch) -> None:
    """Work that keeps moving in one place stays one stretch. Another thread may read the list."""
    if len(stretches) >= 2:
        earlier, last = stretches[-2:]
        both_move = earlier.keeps_moving and last.keeps_moving
        is_alike = earlier.awaits is last.awaits and earlier.blocks_loop == last.blocks_loop
        if both_move and is_alike and earlier.place == last.place:
            earlier.absorb(last)
            stretches[-1] = new
            return
    stretches.append(new)
