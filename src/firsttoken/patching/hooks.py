"""Where an instrumentor hooks into an SDK, and what its hooks share."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

from opentelemetry.instrumentation.utils import is_instrumentation_enabled

from firsttoken.config import Settings
from firsttoken.guard import guarded
from firsttoken.patching import patches
from firsttoken.patching.patches import Undo, When, Wrapper

if TYPE_CHECKING:
    from firsttoken.patching.call import Call, Reader
    from firsttoken.telemetry.facts import Reply, Request


class Hook:
    """A wrapper for `name`, a function or a `Class.method`, in `module`.

    If a required hook has nowhere to go, the SDK is left untouched. An optional one goes in if and
    when its module is imported. With `inside`, the wrapper goes around the function that a
    decorator of `name` keeps in that variable. With `when`, a method's other calls go round it.
    """

    def __init__(
        self,
        module: str,
        name: str,
        wrapper: Wrapper,
        *,
        optional: bool = False,
        inside: str = "",
        when: When | None = None,
    ) -> None:
        self.module = module
        self.name = name
        self.wrapper = wrapper
        self.optional = optional
        self.inside = inside
        self.when = when

    def locate(self, module: ModuleType) -> Callable[[], Undo] | None:
        """What applies the hook, or None if its target is not there."""
        class_name, _, attribute = self.name.rpartition(".")
        owner = vars(module).get(class_name) if class_name else module
        target = inspect.getattr_static(owner, attribute, None) if owner is not None else None
        if not callable(target):
            return None
        if not self.inside:
            return functools.partial(patches.wrap, owner, attribute, self.wrapper, self.when)
        cell = patches.closure_cell(target, self.inside)
        return None if cell is None else functools.partial(patches.wrap_cell, cell, self.wrapper)


class Session:
    """One instrumentor's time between `instrument` and `uninstrument`, as its hooks see it."""

    def __init__(self, sdk: str, settings: Settings, arguments: Mapping[str, Any]) -> None:
        self.sdk = sdk
        self._settings = settings
        self._providers = arguments.get("tracer_provider"), arguments.get("meter_provider")
        self._new_call: Callable[[Request, Reader, Reply | None], Call] | None = None

    @guarded("starting a call")
    def start_call(self, request: Request, read: Reader, reply: Reply | None = None) -> Call | None:
        """Start the clock on a streaming call; None if it is not to be watched."""
        if not is_instrumentation_enabled():
            return None
        if self._new_call is None:
            # Not at the top: this module is loaded at start-up, and these are most of the package.
            from firsttoken.patching.call import Call
            from firsttoken.telemetry.pipeline import Pipeline

            pipeline = Pipeline(self._settings, *self._providers)
            self._new_call = functools.partial(Call, pipeline, self.sdk)
        return self._new_call(request, read, reply)
