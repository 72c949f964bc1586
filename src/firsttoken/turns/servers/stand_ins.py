"""What a program gets in place of a server's own objects. What is behind them stays in reach."""

from collections.abc import Callable
from typing import Any

import wrapt


class StandIn:
    """For `send`, `receive` and `start_response`. A subclass adds `__call__`.

    Each request makes two of these, and wrapt's proxy would cost several times as much.
    """

    def __init__(self, real: Any, watcher: Any) -> None:
        self._real, self._watcher = real, watcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("_real"), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._real.__class__  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return repr(self._real)


class ServedApplication(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """For the application that a server keeps, which its hooks and plug-ins read and change."""

    def __init__(self, application: Any, serve: Callable[..., Any]) -> None:
        super().__init__(application)
        self._self_serve = serve

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._self_serve(self.__wrapped__, *args, **kwargs)
