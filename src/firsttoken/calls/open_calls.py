"""The calls that have not ended yet, and the objects of the SDKs that stand for their streams.

Single dictionary operations are atomic, so nothing here needs a lock that a finaliser could meet.
"""

import weakref
from typing import TYPE_CHECKING

from firsttoken.calls.phases import ENDED

if TYPE_CHECKING:
    from firsttoken.calls.call import Call

#: Each open call, by its `id`. A call is here only while something is sure to end it, so one that
#: a job's timeout cuts off as it is set up is not left behind.
by_id: dict[int, "Call"] = {}
#: The open call that each holder belongs to, by the holder's `id`.
call_of_holder: dict[int, "Call"] = {}


class Holder(weakref.ref):  # type: ignore[type-arg]
    """A weak reference to a holder, with its key in `call_of_holder`."""

    __slots__ = ("counts_while_sending", "key")
    key: int
    counts_while_sending: bool


def add(call: "Call") -> None:
    """Something is now sure to end this call: a failure of its sending, or its holder."""
    by_id[id(call)] = call
    if call.phase is ENDED:
        by_id.pop(id(call), None)


def remove_until_held(call: "Call") -> None:
    """Until the program has the stream, an exception could leave nobody to end the call."""
    if call.phase.is_sending or not call.holders:
        by_id.pop(id(call), None)


def forget_holders(call: "Call") -> None:
    while call.holders:
        call_of_holder.pop(call.holders.pop().key, None)
