"""The public ways to start a turn and to mark its first word, for what is not found by itself."""

import contextlib
import functools
import weakref
from collections.abc import Iterator
from typing import Any

from opentelemetry.instrumentation.utils import is_instrumentation_enabled
from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider

from firsttoken.calls.listeners import current_listener
from firsttoken.config import load_settings, sdk_disabled
from firsttoken.facts import error_type_of
from firsttoken.guard import guarded, warn_once
from firsttoken.telemetry.pipeline import Pipeline
from firsttoken.turns import open_turns
from firsttoken.turns.asking.askers import Asker, Prompt, served_last
from firsttoken.turns.asking.work import follow_work
from firsttoken.turns.origins import GetPipeline, Origin
from firsttoken.turns.servers import asgi, wsgi
from firsttoken.turns.servers.served import watch_server_spans
from firsttoken.turns.steps import recordings
from firsttoken.turns.turn import Turn

_LONGEST_ROUTE = 256


class _TurnByHand(Turn):
    """The program has said whose calls these are, until its block ends."""

    def turn_for(self, prompt: Prompt) -> Turn | None:
        return Asker.turn_for(self, prompt) if self.has_ended else self


def _pipeline_of(tracing: TracerProvider | None, metering: MeterProvider | None) -> GetPipeline:
    return functools.cache(
        lambda: Pipeline(load_settings({}), tracing, metering, is_for_calls=False)
    )


@contextlib.contextmanager
def start_turn(
    route: str,
    *,
    tracer_provider: TracerProvider | None = None,
    meter_provider: MeterProvider | None = None,
) -> Iterator[None]:
    """The block handles one request of a user's. `route` names its kind, as "/chat" or "slack"."""
    turn, before = _begin(route, tracer_provider, meter_provider), current_listener.get()
    if turn is None:
        yield
        return
    current_listener.set(turn)
    try:
        yield
    except GeneratorExit:  # The block is in a generator, which its reader has given up.
        turn.user_left()
        raise
    except BaseException as error:
        turn.fail(error_type_of(error))
        raise
    finally:
        if current_listener.get() is turn:  # A generator can end in another context.
            current_listener.set(before)
        turn.end()


@guarded("starting a turn")
def _begin(
    route: object, tracing: TracerProvider | None, metering: MeterProvider | None
) -> Turn | None:
    if sdk_disabled() or not is_instrumentation_enabled():
        return None
    origin = Origin(_pipeline_of(tracing, metering))
    if isinstance(route, str) and 0 < len(route) <= _LONGEST_ROUTE:
        origin.route = route
    else:
        warn_once("firsttoken ignores a route: expected 1 to %s characters.", _LONGEST_ROUTE)
    follow_work()
    turn = _TurnByHand(origin)
    open_turns.requests.add(weakref.ref(turn, open_turns.requests.discard))
    recordings.begin(turn)
    return turn


@guarded("recording a first word")
def record_first_word() -> None:
    """The answer's first word is leaving for the user now. Only a turn's first call counts."""
    served = served_last.get()
    listener: Any = current_listener.get()
    if served is not None and not served.has_ended and not isinstance(listener, _TurnByHand):
        listener = served
    if listener is not None:
        listener.mark_first_word()


class _Middleware:
    def __init__(
        self,
        app: Any,
        *,
        tracer_provider: TracerProvider | None = None,
        meter_provider: MeterProvider | None = None,
    ) -> None:
        self._app = app
        self._get_pipeline = _pipeline_of(tracer_provider, meter_provider)
        self._is_on = not sdk_disabled()
        if self._is_on:
            watch_server_spans()
            follow_work()


class ASGITurnMiddleware(_Middleware):
    """Times the turns of an ASGI application. Put it outside all other middleware."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> Any:
        if not self._is_on:
            return await self._app(scope, receive, send)
        return await asgi.serve(self._get_pipeline, self._app, scope, receive, send)


class WSGITurnMiddleware(_Middleware):
    """Times the turns of a WSGI application. Put it outside all other middleware."""

    def __call__(self, environ: Any, start_response: Any) -> Any:
        if not self._is_on:
            return self._app(environ, start_response)
        return wsgi.serve(self._get_pipeline, self._app, environ, start_response)
