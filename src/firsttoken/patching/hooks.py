"""Says where in an SDK a wrapper goes."""

import functools
import inspect
import pkgutil
from collections.abc import Callable
from types import ModuleType

from firsttoken.guard import warn_once
from firsttoken.patching import patches
from firsttoken.patching.patches import KeywordTest, Undo, Wrapper


class Hook:
    """A wrapper for `name`, a function or a `Class.method`, in `module`."""

    transport = ""

    def __init__(
        self,
        module: str,
        name: str,
        wrapper: Wrapper,
        *,
        optional: bool = False,
        inside: str = "",
        only_if: KeywordTest | None = None,
        transport: str = "",
    ) -> None:
        self.module = module
        self.name = name
        self.wrapper = wrapper
        #: If a required hook has nowhere to go, the SDK is left untouched. An optional one goes in
        #: if and when its module is imported.
        self.optional = optional
        #: The variable in which a decorator of `name` keeps the function that is to be wrapped.
        self.inside = inside
        #: A call whose keyword arguments fail this test skips the wrapper, and so costs less.
        self.only_if = only_if
        #: What the doctor calls the API that it covers, if that is not the SDK's usual one.
        self.transport = transport

    def locate(self, module: ModuleType) -> Callable[[], Undo] | None:
        """What applies the hook, or None if its target is not there."""
        class_name, _, attribute = self.name.rpartition(".")
        owner = vars(module).get(class_name) if class_name else module
        target = inspect.getattr_static(owner, attribute, None) if owner is not None else None
        if not callable(target):
            return None
        if not self.inside:
            return functools.partial(patches.wrap, owner, attribute, self.wrapper, self.only_if)
        cell = patches.closure_cell(target, self.inside)
        return None if cell is None else functools.partial(patches.wrap_cell, cell, self.wrapper)


class LateHook(Hook):
    """For an SDK that loads its modules on first use. It warns then if its target is missing."""

    def __init__(
        self, module: str, name: str, wrapper: Wrapper, only_if: KeywordTest | None = None
    ) -> None:
        super().__init__(module, name, wrapper, optional=True, only_if=only_if)

    def locate(self, module: ModuleType) -> Callable[[], Undo] | None:
        if (apply := super().locate(module)) is None:
            warn_once(
                "firsttoken may miss streams: there is no %s.%s. "
                "Upgrade firsttoken, or use a version of that SDK that it supports.",
                *(self.module, self.name),
                key=self.module,
            )
        return apply


class RebindingHook(Hook):
    """For a class whose instances keep `_client.method` as `_method`, bound as they are made.

    An instance that is older than our wrapper of the method would otherwise never reach it.
    """

    def __init__(self, module: str, class_name: str, client: str, method: str) -> None:
        """`client` is the class that has the method, as `module:name`."""
        self.module, self.name, self.optional = module, class_name, False
        self._client, self._method = client, method

    def locate(self, module: ModuleType) -> Callable[[], Undo] | None:
        owner = vars(module).get(self.name)
        return None if owner is None else functools.partial(self._apply, owner)

    def _apply(self, owner: type) -> Undo:
        wrapped = vars(pkgutil.resolve_name(self._client))[self._method]
        return patches.replace(owner, f"_{self._method}", patches.Rebound(self._method, wrapped))
