"""OpenTelemetry's global providers: ours stay out of that place, or leave it to the program's.

The API lets each be set once, and has no public way to take that back. Its private names are all in
this file.
"""

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from opentelemetry.util._once import Once

from firsttoken.distro.handover import Handover
from firsttoken.guard import guarded
from firsttoken.patching import patches
from firsttoken.patching.imports import after_import
from firsttoken.peers import provider_setups
from firsttoken.telemetry import exits


class _Slot(NamedTuple):
    """The API's variable for the global provider of one signal."""

    module: Any
    noun: str

    @property
    def variable(self) -> str:
        return f"_{self.noun.upper()}_PROVIDER"

    @property
    def setter(self) -> str:
        return f"_set_{self.noun}_provider"

    def get(self) -> object:
        return getattr(self.module, self.variable)

    def put(self, provider: object) -> None:
        setattr(self.module, self.variable, provider)

    def allow_setting_again(self) -> None:
        setattr(self.module, f"{self.variable}_SET_ONCE", Once())


_PLACES = (
    ("traces", "opentelemetry.trace", "tracer"),
    ("metrics", "opentelemetry.metrics._internal", "meter"),
    ("logs", "opentelemetry.logs._internal", "logger"),
    # Before OpenTelemetry 1.46.
    ("logs", "opentelemetry._logs._internal", "logger"),
    ("events", "opentelemetry._events", "event_logger"),
)


def _slots() -> dict[str, _Slot]:
    """Those of the modules that the SDK's set-up has imported."""
    slots = ((signal, _Slot(sys.modules.get(name), noun)) for signal, name, noun in _PLACES)
    return {signal: slot for signal, slot in slots if hasattr(slot.module, slot.setter)}


@contextlib.contextmanager
def noted_in(made: dict[str, Any], *, make_global: bool) -> Iterator[None]:
    """Note each provider that is set inside. If it becomes global, the program can replace it."""
    slots = _slots()
    handovers: dict[str, Handover] = {}

    def note(signal: str, wrapped: Any, _: Any, args: Any, kwargs: Any) -> None:
        made[signal] = args[0]
        if make_global:
            handovers[signal] = Handover(args[0])
            wrapped(*args, **kwargs)

    try:
        with contextlib.ExitStack() as undoing:
            for signal, slot in slots.items():
                wrapper = functools.partial(note, signal)
                undoing.callback(patches.wrap(slot.module, slot.setter, wrapper))
            yield
    finally:
        for signal, handover in handovers.items():
            _give_way(signal, slots[signal], handover)


def _give_way(signal: str, slot: _Slot, handover: Handover) -> None:
    ours = handover.provider
    is_hidden = False

    def on_set(wrapped: Any, _: Any, args: Any, kwargs: Any) -> None:
        if not (is_hidden or slot.get() is ours):
            wrapped(*args, **kwargs)
        elif args[0] is not ours:
            slot.allow_setting_again()
            wrapped(*args, **kwargs)
            _hand_over(handover, args[0])

    def hide_ours(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
        """Another thread meanwhile gets the API's placeholder, which forwards to what is set."""
        nonlocal is_hidden
        if slot.get() is not ours:
            return wrapped(*args, **kwargs)
        is_hidden = True
        slot.put(None)
        try:
            return wrapped(*args, **kwargs)
        finally:
            if slot.get() is None:
                slot.put(ours)
            is_hidden = False

    @guarded("making way for another tool's providers")
    def patch_set_up(name: str, module: Any) -> None:
        class_name, _, function = name.rpartition(".")
        owner = getattr(module, class_name, None) if class_name else module
        if hasattr(owner, function):
            patches.wrap(owner, function, hide_ours)

    patches.wrap(slot.module, slot.setter, on_set)
    for module, functions in provider_setups.PLACES.items():
        for name in (name for name, its_signal in functions.items() if its_signal == signal):
            after_import(module, functools.partial(patch_set_up, name))


@guarded("handing over to the program's provider")
def _hand_over(handover: Handover, provider: object) -> None:
    handover.to(provider)
    if exits.providers_in_use():
        exits.report_before_shutdown_of(None, None)
