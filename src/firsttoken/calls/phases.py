"""The phases of a call, and the phase to which each event moves it. Only `Call` makes a move."""

from dataclasses import dataclass

#: The SDK is making the request, and has not returned to the program.
SENDING = "sending"
#: The same, but the SDK or its middleware has begun to read the stream itself.
READ_AHEAD = "read ahead"
#: The program has the stream, and has not asked for a chunk.
UNREAD = "unread"
#: The program has asked for a chunk. The timeline knows whether it is waiting for one now.
READING = "reading"
#: A call inside this one reports the same stream, so this one will add nothing.
SUPERSEDED = "superseded"
ENDED = "ended"


@dataclass(frozen=True, slots=True)
class Moves:
    """The next phase, for each thing that can happen."""

    sdk_returns: str
    chunk_is_asked_for: str
    inner_call_takes_over: str
    stream_ends: str


MOVES = {
    SENDING: Moves(UNREAD, READ_AHEAD, SUPERSEDED, ENDED),
    READ_AHEAD: Moves(READING, READ_AHEAD, SUPERSEDED, ENDED),
    UNREAD: Moves(UNREAD, READING, SUPERSEDED, ENDED),
    READING: Moves(READING, READING, SUPERSEDED, ENDED),
    SUPERSEDED: Moves(SUPERSEDED, SUPERSEDED, SUPERSEDED, ENDED),
    ENDED: Moves(ENDED, ENDED, ENDED, ENDED),
}

INSIDE_THE_SDK = (SENDING, READ_AHEAD)
BEFORE_THE_FIRST_READ = (SENDING, UNREAD)
