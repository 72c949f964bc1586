"""Hooks for an SDK that loads its modules only as the program uses them."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from firsttoken.guard import warn_once
from firsttoken.patching.hooks import Hook, Session
from firsttoken.patching.instrumentor import Instrumentor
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


class NamespaceInstrumentor(Instrumentor):
    """For a namespace package, whose import runs no hook. Each hook waits for its own module."""

    _patched_for: Session | None = None

    def _instrument(self, **arguments: Any) -> None:
        super()._instrument(**arguments)
        if self._session is not None:
            self._patch(self._session, ModuleType(self._module))

    def _patch(self, session: Session, sdk: ModuleType) -> None:
        # In releases where it is an ordinary package, its import leads here a second time.
        if session is self._session and session is not self._patched_for:
            self._patched_for = session
            super()._patch(session, sdk)
