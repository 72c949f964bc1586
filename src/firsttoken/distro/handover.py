"""Moves the users of our global provider to the one that the program sets in its place.

Instrumentors, and modules as they are imported, get their tracers and instruments before the
program sets anything. Without us those would be the API's placeholders, which follow the provider
that is set later. So each object that our provider has given out is made again by the program's,
and then forwards to its successor. Until then it is the SDK's own object, and costs nothing more.
"""

import functools
import weakref
from typing import Any

from firsttoken.guard import guarded

_FACTORIES = (
    *("get_tracer", "get_meter", "get_logger", "get_event_logger"),
    *("create_counter", "create_up_down_counter", "create_histogram", "create_gauge"),
    *("create_observable_counter", "create_observable_up_down_counter", "create_observable_gauge"),
)
_USES = ("start_span", "add", "record", "set", "emit", "enabled")

#: The factory's name, and its arguments.
_Recipe = tuple[str, tuple[Any, ...], dict[str, Any]]


class Handover:
    """Remembers what a provider makes, and through further handovers what those things make."""

    def __init__(self, provider: Any) -> None:
        # Weak, because an old SDK makes a new tracer each time that it is asked for one.
        self._source = weakref.ref(provider)
        self._made: dict[int, tuple[Handover, _Recipe]] = {}
        self._successor: Any = None
        for name in _FACTORIES:
            if factory := getattr(provider, name, None):
                setattr(provider, name, self._remembering(name, factory))

    @property
    def provider(self) -> Any:
        return self._source()

    def _remembering(self, name: str, factory: Any) -> Any:
        @functools.wraps(factory)
        def make(*args: Any, **kwargs: Any) -> Any:
            if self._successor is not None:
                return getattr(self._successor, name)(*args, **kwargs)
            made = factory(*args, **kwargs)
            if id(made) not in self._made:
                self._made[id(made)] = Handover(made), (name, args, kwargs)
                weakref.finalize(made, self._made.pop, id(made), None).atexit = False
            return made

        return make

    @guarded("handing over to the program's provider")
    def to(self, successor: Any) -> None:
        source = self._source()
        if source is None or source is successor:
            return
        self._successor = successor
        for name in _USES:
            if hasattr(source, name) and hasattr(successor, name):
                setattr(source, name, functools.partial(_call, successor, name))
        if hasattr(source, "callback"):  # An observable instrument now reports to the successor.
            source.callback = lambda _: ()
        if hasattr(source, "get_meter"):
            # As on the API's placeholder. It tells us not to make our instruments a second time.
            vars(source)["_real_meter_provider"] = successor
        for handover, (name, args, kwargs) in self._made.copy().values():
            handover.to(getattr(successor, name)(*args, **kwargs))


def _call(successor: object, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(successor, name)(*args, **kwargs)
