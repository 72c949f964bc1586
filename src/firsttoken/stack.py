"""Looks at who is calling. That is slow, so an ordinary stream never does it."""

import sys
from collections.abc import Iterator
from types import FrameType

_EVENT_LOOP = ("asyncio.events", "asyncio.runners")


def callers() -> Iterator[FrameType]:
    """The frames of this thread, innermost first; in a task, only the task's own."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and module_of(frame) not in _EVENT_LOOP:
        yield frame
        frame = frame.f_back


def calling_modules() -> tuple[str, ...]:
    """The modules of `callers`, each once, found more quickly."""
    names: dict[str, None] = {}
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and (name := frame.f_globals.get("__name__")) not in _EVENT_LOOP:
        names[name or ""], frame = None, frame.f_back
    return tuple(names)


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
    return any(is_within(module, package) for module in calling_modules())
