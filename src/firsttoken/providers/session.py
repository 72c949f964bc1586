"""What the hooks of one instrumentor share, from `instrument` to `uninstrument`."""

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from firsttoken.config import Settings

if TYPE_CHECKING:
    from firsttoken.calls.call import Call
    from firsttoken.telemetry.pipeline import Pipeline


class Session:
    """Its imports wait until they are needed: it is loaded at start-up, and they are not small."""

    def __init__(self, sdk: str, settings: Settings, arguments: Mapping[str, Any]) -> None:
        self._sdk, self._settings = sdk, settings
        self._providers = arguments.get("tracer_provider"), arguments.get("meter_provider")
        self.has_ended = False

    @functools.cached_property
    def get_pipeline(self) -> Callable[[], "Pipeline"]:
        from firsttoken.telemetry.pipeline import Pipeline

        return functools.cache(functools.partial(Pipeline, self._settings, *self._providers))

    @functools.cached_property
    def get_pipeline_of_turns(self) -> Callable[[], "Pipeline"]:
        from firsttoken.telemetry.pipeline import Pipeline

        make = functools.partial(Pipeline, self._settings, *self._providers, is_for_calls=False)
        return functools.cache(make)

    @functools.cached_property
    def start_call(self) -> Callable[..., "Call | None"]:
        """Starts the clock, given a request, a reader, and perhaps a reply and options."""
        from firsttoken.tracing.start import start_call

        return functools.partial(start_call, self.get_pipeline, self._sdk)

    def start_call_until_ended(self, *arguments: Any) -> "Call | None":
        """For what can go on starting calls after `uninstrument`, as an open socket does."""
        return None if self.has_ended else self.start_call(*arguments)
