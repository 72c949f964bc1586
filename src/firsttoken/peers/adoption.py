"""Borrows a span that another tool owns, for the moment just before that tool ends it.

The owner's call to `end` is intercepted. If the stream's result is not known yet, the end is held
until it is, and then made with the time at which the owner asked for it.
"""

import functools
import os
import time
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

from opentelemetry.trace import Span

from firsttoken.guard import guarded, report_fault
from firsttoken.telemetry import exits, finalizers

if TYPE_CHECKING:
    from firsttoken.peers.chooser import AdoptingChooser

_adoptions: set["Adoption"] = set()


def underlying(span: Span) -> Span:
    """The SDK's own span, out of any proxy that its owner has put around it."""
    while (inner := getattr(span, "__wrapped__", None)) is not None:
        span = inner
    return span


def is_free(span: Span) -> bool:
    """Whether the span is recording, and no other stream has adopted it."""
    return span.is_recording() and "end" not in getattr(span, "__dict__", ("end",))


def offer_to_next(span: Span) -> None:
    """Ask the call that has adopted the span, if any, to make way for a later one."""
    adoption = getattr(getattr(span.end, "func", None), "__self__", None)
    if isinstance(adoption, Adoption) and adoption.end_ns is None:
        adoption.chooser.on_next_call()


class Adoption:
    def __init__(self, span: Span, chooser: "AdoptingChooser") -> None:
        self.chooser = chooser
        # Weak, to notice an owner that drops its span without ending it.
        self.span = weakref.ref(span, self._on_collected)
        #: When the owner ended the span, once it has.
        self.end_ns: int | None = None
        self._held: Span | None = None
        _adoptions.add(self)
        # Like a bound method, this keeps the span alive for the length of the call.
        vars(span)["end"] = functools.partial(self._end, span)

    def _end(self, span: Span, end_time: int | None = None) -> None:
        if self not in _adoptions:
            type(span).end(span, end_time)
        elif self.end_ns is None:
            self._held = span
            self.end_ns = end_time or time.time_ns()
            try:
                self.chooser.on_owner_end()
            except Exception:
                report_fault("finishing an adopted span")
                self.release()

    def _on_collected(self, _: object) -> None:
        # A finaliser may still end the span, and an event loop runs those a moment later.
        finalizers.run_later(self.give_up)

    @guarded("replacing another tool's span")
    def give_up(self) -> None:
        if self in _adoptions and self.end_ns is None:
            self.chooser.on_owner_gone()

    def release(self, write: Callable[[Span, int], object] | None = None) -> None:
        """Give the span back, and make the owner's end if it is due. Only the first call counts."""
        try:
            _adoptions.remove(self)
        except KeyError:
            return
        span, self._held = self._held or self.span(), None
        if span is None:
            return
        # Without the callback, which would hold this in a cycle and queue work for nothing.
        self.span = weakref.ref(span)
        vars(span).pop("end", None)
        if self.end_ns is not None:
            if write is not None:
                write(span, self.end_ns)
            try:
                span.end(self.end_ns)
            except Exception:
                report_fault("ending an adopted span")


def _give_up_all() -> None:
    for adoption in _adoptions.copy():
        adoption.give_up()


exits.steps.append(_give_up_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_adoptions.clear)
