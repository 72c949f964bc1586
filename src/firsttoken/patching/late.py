"""Hooks for an SDK that loads its modules only as the program uses them."""

from collections.abc import Callable
from types import ModuleType

from firsttoken.guard import warn_once
from firsttoken.patching.hooks import Hook
from firsttoken.patching.patches import Undo, Wrapper


class LateHook(Hook):
    """Waits for its module, as an optional hook does, but warns if its target is not there."""

    def __init__(self, module: str, name: str, wrapper: Wrapper) -> None:
        super().__init__(module, name, wrapper, optional=True)

    def locate(self, module: ModuleType) -> Callable[[], Undo] | None:
        if (apply := super().locate(module)) is None:
            warn_once(
                "firsttoken may miss streams: there is no %s.%s. "
                "Upgrade firsttoken, or use a version of that SDK that it supports.",
                *(self.module, self.name),
                key=self.module,
            )
        return apply
