"""Finds the request that a server is handling now, and adds what only other code knows of it."""

import operator
from typing import Any

from opentelemetry.trace import SpanKind

from firsttoken.calls.listeners import current_listener
from firsttoken.patching import on_demand, patches
from firsttoken.turns.origins import Origin


def served_origin() -> Origin | None:
    """A server can start a request in the context of an earlier one, which has then ended."""
    listener: Any = current_listener.get()
    if listener is None or listener.has_ended or type(listener.origin) is Origin:
        return None
    return listener.origin  # type: ignore[no-any-return]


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
