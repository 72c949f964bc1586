"""A span or a meter that stands for two: the program's, and that of our private provider."""

from collections.abc import Callable
from typing import Any

from opentelemetry.trace import Span, SpanContext


def _on_both(name: str) -> Any:
    def method(self: "TwinSpan", /, *args: Any, **kwargs: Any) -> None:
        try:
            getattr(self.private, name)(*args, **kwargs)
        finally:
            getattr(self.programs, name)(*args, **kwargs)

    return method


class TwinSpan(Span):
    """The two have the same ids. What the program's processors add to theirs stays out of ours."""

    def __init__(self, programs: Span, private: Span) -> None:
        self.programs, self.private = programs, private

    set_attribute = _on_both("set_attribute")
    set_attributes = _on_both("set_attributes")
    add_event = _on_both("add_event")
    add_link = _on_both("add_link")
    update_name = _on_both("update_name")
    set_status = _on_both("set_status")
    record_exception = _on_both("record_exception")
    end = _on_both("end")

    def get_span_context(self) -> SpanContext:
        return self.programs.get_span_context()

    def is_recording(self) -> bool:
        return self.private.is_recording()

    def __getattr__(self, name: str) -> Any:
        """The SDK's spans can be read too: their name, attributes, events and limits."""
        if name in ("programs", "private") or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.programs if hasattr(self.programs, name) else self.private, name)


class TwinMeter:
    """Makes the kinds of instrument that we use. The private ones rest unless `is_needed()`."""

    def __init__(self, programs: Any, private: Any, is_needed: Callable[[], bool]) -> None:
        self._programs, self._private, self._is_needed = programs, private, is_needed

    def __getattr__(self, factory: str) -> Any:
        def create(name: str, *args: Any, **kwargs: Any) -> _TwinInstrument:
            programs = getattr(self._programs, factory)(name, *args, **kwargs)
            if "observable" in factory:
                args = [self._while_needed(callback) for callback in args[0]], *args[1:]
            private = getattr(self._private, factory)(name, *args, **kwargs)
            return _TwinInstrument(programs, private, self._is_needed)

        return create

    def _while_needed(self, callback: Any) -> Any:
        return lambda options: callback(options) if self._is_needed() else ()


class _TwinInstrument:
    def __init__(self, programs: Any, private: Any, is_needed: Callable[[], bool]) -> None:
        self._programs, self._private, self._is_needed = programs, private, is_needed

    def record(self, *args: Any, **kwargs: Any) -> None:
        if self._is_needed():
            self._private.record(*args, **kwargs)
        self._programs.record(*args, **kwargs)

    def add(self, *args: Any, **kwargs: Any) -> None:
        if self._is_needed():
            self._private.add(*args, **kwargs)
        self._programs.add(*args, **kwargs)
