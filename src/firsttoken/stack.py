"""Looks at who is calling. That is slow, so an ordinary stream never does it."""

import sys
from collections.abc import Iterator
from types import FrameType


def callers() -> Iterator[FrameType]:
    """The frames of this thread, innermost first; in a task, only the task's own."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and module_of(frame) not in ("asyncio.events", "asyncio.runners"):
        yield frame
        frame = frame.f_back


def module_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__") or ""


def variable(frame: FrameType, name: str) -> object:
    """A local variable's value, or None. Reading `f_locals` copies them all, so ask first."""
    code = frame.f_code
    if name in code.co_varnames or name in code.co_cellvars or name in code.co_freevars:
        return frame.f_locals.get(name)
    return None


def is_within(module: str, package: str) -> bool:
    return f"{module}.".startswith(f"{package}.")


def is_calling(package: str) -> bool:
    return any(is_within(module_of(frame), package) for frame in callers())
