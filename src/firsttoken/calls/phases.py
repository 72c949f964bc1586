"""The phases of a call, and the phase to which each event moves it. This is a call's whole state.

Only `Call` makes a move. Whether the program is waiting for a chunk at this moment is no phase, but
a clock reading in the timeline, because it changes twice for each chunk.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, eq=False)
class Phase:
    name: str
    #: The SDK is making the request, and has not returned to the program.
    is_sending: bool = False
    #: Nobody has asked for a chunk yet.
    is_before_first_read: bool = False
    #: The call may yet turn out to be none of ours, so it has no span.
    is_tentative: bool = False


SENDING = Phase("sending", is_sending=True, is_before_first_read=True)
#: The SDK or its middleware has begun to read the stream before it gives it to the program.
READ_AHEAD = Phase("read ahead", is_sending=True)
#: The program has the stream, and has not asked for a chunk.
UNREAD = Phase("unread", is_before_first_read=True)
READING = Phase("reading")
MAYBE_SENDING = Phase(
    "maybe sending", is_sending=True, is_before_first_read=True, is_tentative=True
)
MAYBE_READ_AHEAD = Phase("maybe read ahead", is_sending=True, is_tentative=True)
MAYBE_UNREAD = Phase("maybe unread", is_before_first_read=True, is_tentative=True)
MAYBE_READING = Phase("maybe reading", is_tentative=True)
#: A call inside this one reports the same stream, so this one will add nothing.
SUPERSEDED = Phase("superseded")
ENDED = Phase("ended")


@dataclass(frozen=True, slots=True)
class Moves:
    """The next phase, for each thing that can happen."""

    handed_over: Phase
    asked: Phase
    recognised: Phase
    superseded: Phase = SUPERSEDED
    ended: Phase = ENDED


MOVES = {
    SENDING: Moves(UNREAD, READ_AHEAD, SENDING),
    READ_AHEAD: Moves(READING, READ_AHEAD, READ_AHEAD),
    UNREAD: Moves(UNREAD, READING, UNREAD),
    READING: Moves(READING, READING, READING),
    MAYBE_SENDING: Moves(MAYBE_UNREAD, MAYBE_READ_AHEAD, SENDING),
    MAYBE_READ_AHEAD: Moves(MAYBE_READING, MAYBE_READ_AHEAD, READ_AHEAD),
    MAYBE_UNREAD: Moves(MAYBE_UNREAD, MAYBE_READING, UNREAD),
    MAYBE_READING: Moves(MAYBE_READING, MAYBE_READING, READING),
    SUPERSEDED: Moves(SUPERSEDED, SUPERSEDED, SUPERSEDED),
    ENDED: Moves(ENDED, ENDED, ENDED, superseded=ENDED),
}
