"""Finds the request that a server is handling now, and adds what only other code knows of it."""

import operator
from typing import Any

from opentelemetry.trace import SpanKind

from firsttoken.calls.listeners import current_listener
from firsttoken.guard import guarded
from firsttoken.patching import on_demand, patches
from firsttoken.turns.origins import Origin


def served_origin() -> Origin | None:
    """A server can start a request in the context of an earlier one, which has then ended."""
    origin: Origin | None = getattr(current_listener.get(), "origin", None)
    return origin if origin is not None and origin.is_open and type(origin) is not Origin else None


def watch_server_spans() -> None:
    """The request's server span starts after we are passed, and may end before a model is called.

    A span processor would see it too, but some providers drop their own when one is added.
    """
    from opentelemetry.sdk.trace import Tracer

    on_demand.patch_once(Tracer, _patch_tracer)


def _patch_tracer(tracer: type) -> list[patches.Undo]:
    return [patches.wrap(tracer, "start_span", _on_span, operator.methodcaller("get", "kind"))]


def _on_span(wrapped: Any, tracer: Any, args: Any, kwargs: Any) -> Any:
    span = wrapped(*args, **kwargs)
    if kwargs.get("kind") is SpanKind.SERVER and (origin := served_origin()) is not None:
        origin.note_server_span(span)
    return span


def on_django_route(wrapped: Any, handler: Any, args: Any, kwargs: Any) -> Any:
    match = wrapped(*args, **kwargs)
    if (origin := served_origin()) is not None:
        origin.route = getattr(match, "route", None) or "/"
    return match


def on_channels_route(wrapped: Any, router: Any, args: Any, kwargs: Any) -> Any:
    """Channels notes the values in a socket's path, but not the pattern that they matched."""
    if (origin := served_origin()) is not None and origin.is_socket and args:
        _add_matching_pattern(origin, router, args[0])
    return wrapped(*args, **kwargs)


@guarded("finding a route")
def _add_matching_pattern(origin: Origin, router: Any, scope: Any) -> None:
    is_nested = "path_remaining" in scope
    path = scope["path"].removeprefix(scope.get("root_path", ""))
    path = (scope["path_remaining"] if is_nested else path).lstrip("/")
    if route := next((route for route in router.routes if route.pattern.match(path)), None):
        origin.route = ((origin.route or "") if is_nested else "") + str(route.pattern)
