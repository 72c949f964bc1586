"""Keeps an observed stream from counting a second time what an instrumented call reports."""

import gc
from types import AsyncGeneratorType, FrameType, GeneratorType

from firsttoken.calls.open_calls import call_of_holder


def draws_on_open_call(stream: object) -> bool:
    """Looks at the stream, its attributes, and all that the generators among them hold."""
    parts = [stream, *getattr(stream, "__dict__", {}).values()]
    opened: set[int] = set()
    for part in parts:
        if type(part) in (GeneratorType, AsyncGeneratorType, FrameType) and id(part) not in opened:
            opened.add(id(part))
            # What a `for` loop runs over is in no variable.
            parts.extend(gc.get_referents(part))
    calls = filter(None, (call_of_holder.get(id(part)) for part in parts))
    # A `Generation` has no reader, and a plain HTTP stream gives way to `observe`.
    return any(
        call.read is not None and (call.options.gives_way or not call.phase.is_tentative)
        for call in calls
    )
