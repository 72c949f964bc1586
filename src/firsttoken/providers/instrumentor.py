"""The base of every instrumentor: patches an SDK when the program imports it, never before."""

import functools
import importlib
import sys
from collections.abc import Collection, Iterable
from types import ModuleType
from typing import Any, ClassVar

from opentelemetry.instrumentation.instrumentor import BaseInstrumentor

from firsttoken import config
from firsttoken.guard import forget_warnings, guarded, warn_once
from firsttoken.patching import on_demand
from firsttoken.patching.frames import hide_from_warnings
from firsttoken.patching.hooks import Hook
from firsttoken.patching.imports import after_import
from firsttoken.patching.patches import Undo
from firsttoken.providers.session import Session

_MODULES_WITH_WRAPPERS = tuple(
    f"firsttoken.{name}"
    for name in (
        *("patching.patches", "tracing.sending", "starts.", "streams.", "http.", "sockets."),
        *("providers.bedrock", "providers.google_genai"),
    )
)
_active: set["Instrumentor"] = set()


class Instrumentor(BaseInstrumentor):
    """`instrument` takes `tracer_provider`, `meter_provider` and the settings as arguments."""

    #: The module whose import the instrumentor waits for, and any others that will do.
    _module: ClassVar[str]
    _other_modules: ClassVar[tuple[str, ...]] = ()
    #: Its distribution, where that has another name than the module.
    _distribution: ClassVar[str] = ""

    # There is no `__init__`: the base class makes one instance and would run it on every call.
    _session: Session | None = None
    _patched_for: Session | None = None
    _is_started_by_a_loader = False
    _applied: list[tuple[Hook, Undo]]
    _optional: list[Hook]

    def instrument(self, **arguments: Any) -> Any:
        """The program's own call replaces the one that a launcher has made for it."""
        is_loader = bool(arguments.get("skip_dep_check"))
        if self.is_instrumented_by_opentelemetry and self._is_started_by_a_loader:
            if is_loader:
                return None
            self.uninstrument()
        if not self.is_instrumented_by_opentelemetry:
            self._is_started_by_a_loader = is_loader
        return super().instrument(**arguments)

    def _hooks(self, session: Session) -> Iterable[Hook]:
        """Called once the SDK is imported, so this is where to import the file that hooks it."""
        raise NotImplementedError

    def instrumentation_dependencies(self) -> Collection[str]:
        # The loader logs an error for a dependency that is absent, and an absent SDK is normal.
        return ()

    @guarded("instrumenting")
    def _instrument(self, **arguments: Any) -> None:
        forget_warnings()
        self._applied, self._optional = [], []
        if config.sdk_disabled():
            return
        _active.add(self)
        session = self._session = Session(self._module, config.load_settings(arguments), arguments)
        for module in (self._module, *self._other_modules):
            after_import(module, functools.partial(self._patch, session))

    @guarded("uninstrumenting")
    def _uninstrument(self, **_: Any) -> None:
        from firsttoken.calls import open_calls

        if self._session is not None:
            self._session.has_ended = True
        self._session = None
        _active.discard(self)
        while self._applied:
            self._applied.pop()[1]()
        if not _active and not open_calls.by_id:
            on_demand.undo_all()

    @guarded("patching an SDK")
    def _patch(self, session: Session, sdk: ModuleType) -> None:
        from firsttoken.peers import tools

        if session is not self._session:
            return  # wrapt cannot cancel an import hook.
        if session is self._patched_for:
            # This module may have been half imported as the hooks went in, by importing another.
            for hook in (hook for hook in self._optional if hook.module == sdk.__name__):
                self._patch_optional(session, hook, sdk)
            return
        self._patched_for = session
        tools.prepare()
        hooks = list(self._hooks(session))
        for name, ours in sys.modules.copy().items():
            if name.startswith(_MODULES_WITH_WRAPPERS):
                hide_from_warnings(ours)
        required = []
        for hook in (hook for hook in hooks if not hook.optional):
            module = _import(hook.module)
            apply = hook.locate(module) if module else None
            if apply is None:
                self._warn_unsupported(sdk, hook)
                return
            required.append((hook, apply))
        self._applied.extend((hook, apply()) for hook, apply in required)
        self._optional = [hook for hook in hooks if hook.optional]
        for hook in self._optional:
            patch = functools.partial(self._patch_optional, session, hook)
            after_import(hook.module, patch)

    @guarded("patching an SDK")
    def _patch_optional(self, session: Session, hook: Hook, module: ModuleType) -> None:
        is_new = all(hook is not applied for applied, _ in self._applied)
        if session is self._session and is_new and (apply := hook.locate(module)):
            self._applied.append((hook, apply()))

    def _warn_unsupported(self, sdk: ModuleType, missing: Hook) -> None:
        from importlib import metadata

        name = self._distribution or self._module
        try:
            version = vars(sdk).get("__version__") or metadata.version(name)
        except metadata.PackageNotFoundError:
            version = "(unknown version)"
        warn_once(
            "firsttoken leaves %s %s uninstrumented: it has no %s.%s. "
            "Upgrade firsttoken, or use a version of %s that it supports.",
            *(name, version, missing.module, missing.name, name),
        )


def _import(name: str) -> ModuleType | None:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None
