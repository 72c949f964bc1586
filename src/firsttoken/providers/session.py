"""What the hooks of one instrumentor share, from `instrument` to `uninstrument`."""

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from firsttoken.config import Settings

if TYPE_CHECKING:
    from firsttoken.calls.call import Call


class Session:
    def __init__(self, sdk: str, settings: Settings, arguments: Mapping[str, Any]) -> None:
        self._sdk, self._settings = sdk, settings
        self._providers = arguments.get("tracer_provider"), arguments.get("meter_provider")

    @functools.cached_property
    def start_call(self) -> Callable[..., "Call | None"]:
        """Starts the clock, given a request, a reader and perhaps a reply of the dialect's own."""
        # Not at the top: this module is loaded at start-up, and these are most of the package.
        from firsttoken.calls.call import start_call
        from firsttoken.telemetry.pipeline import Pipeline

        get_pipeline = functools.cache(
            functools.partial(Pipeline, self._settings, *self._providers)
        )
        return functools.partial(start_call, get_pipeline, self._sdk)
